import math

import numpy as np
import pytest

from bio_vision.depth.transforms import MAX_FRAME_COUNT, TransformBuffer

FORWARD_POINT = np.array([0, 0, 2.0])


def make_pose(x=0, y=0, z=0, yaw_deg=0):
    half_angle_rad = math.radians(yaw_deg) / 2
    return x, y, z, 0, 0, math.sin(half_angle_rad), math.cos(half_angle_rad)


@pytest.fixture
def buffer():
    """A robot that drives 2 m and turns 160 degrees in 1 s, with a forward camera 1 m high."""
    transforms = TransformBuffer()
    transforms.set_transform("base", "optical", 0, (0, 0, 1, -0.5, 0.5, -0.5, 0.5), is_static=True)
    transforms.set_transform("odom", "base", 100, make_pose(yaw_deg=10))
    transforms.set_transform("/odom", "/base", 101, make_pose(x=2, yaw_deg=170))
    return transforms


def test_transform_is_interpolated_between_samples(buffer):
    transform = buffer.lookup_transform("optical", 100.5)
    assert (transform.frame, transform.is_final) == ("odom", True)
    assert transform(FORWARD_POINT) == pytest.approx([1, 2, 1])


def test_any_frame_of_the_tree_can_be_the_target(buffer):
    buffer.set_transform("odom", "dock", 0, make_pose(x=1, yaw_deg=90), is_static=True)
    assert buffer.lookup_transform("optical", 100.5, "dock")(FORWARD_POINT) == pytest.approx(
        [2, 0, 1]
    )
    assert buffer.lookup_transform("optical", 100.5, "base")(FORWARD_POINT) == pytest.approx(
        [2, 0, 1]
    )
    assert buffer.lookup_transform("optical", 100.5, "map") is None


def test_extrapolated_link_is_not_final_and_stale_link_is_unused(buffer):
    assert not buffer.lookup_transform("optical", 101.1).is_final
    assert buffer.lookup_transform("optical", 103).frame == "base"
    assert buffer.lookup_transform("optical", 103, "odom") is None
    assert TransformBuffer().lookup_transform("optical", 0)(FORWARD_POINT) == pytest.approx(
        FORWARD_POINT
    )


def test_looping_bag_clears_the_history(buffer):
    buffer.set_transform("odom", "base", 50, make_pose(x=5))
    assert buffer.lookup_transform("optical", 50)(FORWARD_POINT) == pytest.approx([7, 0, 1])


def test_late_sample_is_inserted_and_duplicate_is_ignored(buffer):
    buffer.set_transform("odom", "base", 100.5, make_pose(y=3))
    buffer.set_transform("odom", "base", 100.5, make_pose(y=9))
    transform = buffer.lookup_transform("optical", 100.5, "/odom")
    assert transform.frame == "odom"
    assert transform(FORWARD_POINT) == pytest.approx([2, 3, 1])


def test_invalid_transforms_and_cycles_are_ignored(buffer):
    buffer.set_transform("odom", "base", 102, (0,) * 7)
    buffer.set_transform("odom", "base", 103, make_pose(x=math.nan))
    buffer.set_transform("base", "base", 100.4, make_pose(x=9))
    buffer.set_transform("", "base", 100.6, make_pose(x=9))
    buffer.set_transform("optical", "odom", 0, make_pose(), is_static=True)
    assert buffer.lookup_transform("optical", 100.5)(FORWARD_POINT) == pytest.approx([1, 2, 1])


def test_oldest_dynamic_frames_are_evicted_and_static_ones_stay(buffer):
    for index in range(MAX_FRAME_COUNT):
        buffer.set_transform("odom", f"tag_{index}", 100, make_pose())
    assert buffer.lookup_transform("tag_0", 100).frame == "tag_0"
    assert buffer.lookup_transform("optical", 100).frame == "base"
