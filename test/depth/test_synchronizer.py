from bio_vision.depth.synchronizer import QUEUE_SIZE, DepthSynchronizer


def pop_ready(synchronizer, is_final=True):
    return list(synchronizer.pop_ready(lambda _: is_final))


def test_tracks_get_the_nearest_depth_in_either_arrival_order():
    synchronizer = DepthSynchronizer()
    for stamp in (1.0, 1.03, 1.06):
        synchronizer.add_depth(stamp, f"depth {stamp}")
    synchronizer.add_tracks(1.035, "early")
    synchronizer.add_tracks(1.09, "late")
    assert pop_ready(synchronizer) == [("early", "depth 1.03")]
    synchronizer.add_depth(1.09, "depth 1.09")
    assert pop_ready(synchronizer) == [("late", "depth 1.09")]


def test_wait_for_transform_or_depth_times_out():
    synchronizer = DepthSynchronizer()
    synchronizer.add_depth(1.0, "depth")
    synchronizer.add_tracks(1.0, "first")
    assert pop_ready(synchronizer, is_final=False) == []
    synchronizer.add_tracks(1.3, "second")
    assert pop_ready(synchronizer, is_final=False) == [("first", "depth")]
    synchronizer.add_tracks(0.0, "looped")
    assert pop_ready(synchronizer) == [("second", None), ("looped", None)]


def test_constant_stamps_do_not_block_the_queue():
    synchronizer = DepthSynchronizer()
    for index in range(QUEUE_SIZE):
        synchronizer.add_tracks(0, index)
    assert pop_ready(synchronizer) == [(0, None)]
    synchronizer.add_depth(0, "old")
    synchronizer.add_depth(0, "new")
    assert pop_ready(synchronizer)[-1] == (QUEUE_SIZE - 1, "new")
