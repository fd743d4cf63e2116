"""Attention and the tracker together, on synthetic scenes."""

import cv2
import numpy as np
import pytest
from skimage.data import gravel

from bio_vision.core.errors import InputError
from bio_vision.vap.tracker.stage import MAX_TRACK_ID, ObjectFileTracker
from test.vap.scenes import (
    BLUE,
    CAR,
    CAR_SCORES,
    FLOOR,
    ORANGE,
    PERSON_SCORES,
    RATE_HZ,
    TIE_SCORES,
    Scene,
    collect_ids,
    compute_track_iou,
)


@pytest.mark.parametrize("score", [0.55, 0.92])
def test_motionless_person_is_reported(score):
    scene = Scene()
    frames = [scene.step((ORANGE, 130, 100, (score,))) for _ in range(10 * RATE_HZ)]
    assert all(frames[1:]) and len(collect_ids(frames)) == 1


def test_object_that_reverses_abruptly_keeps_its_id():
    scene, ball = Scene(), cv2.resize(BLUE, (30, 30))
    positions = [20 + 14 * abs(index % 16 - 8) for index in range(64)]
    frames = [scene.step((ball, x, 100, PERSON_SCORES)) for x in positions]
    assert len(collect_ids(frames)) == 1
    assert compute_track_iou(frames[-1][0], positions[-1], 100, 30, 30) > 0.5


def test_report_score_is_the_only_threshold():
    def is_reported(report_score):
        scene = Scene(latency_frames=0, report_score=report_score)
        return bool(scene.step((ORANGE, 130, 100, (0.3,))))

    assert is_reported(0.29) and not is_reported(0.31)


def test_small_person_in_a_4k_frame_is_reported():
    background = cv2.cvtColor(cv2.resize(gravel(), (3840, 2160)), cv2.COLOR_GRAY2BGR)
    scene = Scene(background=background, width=3840)
    frames = [scene.step((ORANGE, 2000, 1000, (0.92,))) for _ in range(10)]
    assert all(compute_track_iou(track, 2000, 1000) > 0.9 for [track] in frames[1:])


def test_child_in_front_of_an_adult_is_reported():
    scene, adult = Scene(), cv2.resize(ORANGE, (70, 180))
    frames = [scene.step((adult, 120, 30, (0.95,)), (BLUE, 135, 118, (0.7,))) for _ in range(45)]
    assert {len(tracks) for tracks in frames[1:]} == {2} and len(collect_ids(frames)) == 2


def test_one_ambiguous_detection_does_not_rename_a_moving_bird():
    scene, labels = Scene(), []
    for index in range(60):
        scores = (0.5, 0, 0.45) if index == 0 else (0.2, 0, 0.75)
        labels += [track.label for track in scene.step((ORANGE, 10 + 4 * index, 100, scores))]
    assert set(labels[15:]) == {"bird"}


@pytest.mark.parametrize("latency_frames", [5, 15, 30])
def test_late_detections_leave_no_track_on_the_background(latency_frames):
    scene, track_count = Scene(latency_frames), 0
    for index in range(120):
        x = 5 + 5 * index
        objects = [(ORANGE, x, 100, PERSON_SCORES)] if x < 320 else []
        for track in scene.step(*objects):
            track_count += 1
            assert compute_track_iou(track, x, 100) > 0.25
    assert track_count > 15


@pytest.mark.parametrize("latency_frames", [1, 8])
def test_moving_object_is_propagated_between_detections(latency_frames):
    scene = Scene(latency_frames)
    frames = [scene.step((ORANGE, 10 + 4 * i, 100, PERSON_SCORES)) for i in range(60)]
    assert len(collect_ids(frames)) == 1
    assert min(compute_track_iou(frames[i][0], 10 + 4 * i, 100) for i in range(20, 60)) > 0.7
    assert scene.call_count <= len(frames) / 5


def test_person_keeps_id_behind_a_pillar():
    scene = Scene()
    frames = [
        scene.step((ORANGE, 10 + 3 * i, 100, PERSON_SCORES), pillar=(130, 200)) for i in range(88)
    ]
    assert frames[20] and not frames[48]
    assert [track.id for track in frames[-1]] == [frames[20][0].id]


def test_two_people_who_cross_keep_their_ids():
    scene = Scene()
    frames = [
        scene.step((BLUE, 270 - 4 * i, 90, PERSON_SCORES), (ORANGE, 10 + 4 * i, 100, PERSON_SCORES))
        for i in range(64)
    ]
    before, after = (
        [track.id for track in sorted(frames[i], key=lambda track: track.box)] for i in (12, -1)
    )
    assert len(before) == 2 and after == before[::-1]


def test_static_object_does_not_follow_an_occluder():
    scene = Scene()
    frames = [
        scene.step((CAR, 130, 120, CAR_SCORES), (ORANGE, 5 + 4 * i, 100, PERSON_SCORES))
        for i in range(68)
    ]
    first, last = ([track for track in frames[i] if track.label == "car"] for i in (5, -1))
    assert [track.id for track in last] == [first[0].id]
    assert compute_track_iou(last[0], 130, 120, 70, 40) > 0.8


def test_contained_object_moves_with_its_container():
    scene, tie = Scene(), BLUE[30:62, 12:26]
    frames = [
        scene.step((ORANGE, 10 + 4 * i, 100, PERSON_SCORES), (tie, 21 + 4 * i, 115, TIE_SCORES))
        for i in range(60)
    ]
    ties = [[track for track in tracks if track.label == "tie"] for tracks in frames]
    assert len(collect_ids(ties)) == 1 and all(tie.seen for [tie] in ties[5:])
    assert min(compute_track_iou(ties[i][0], 21 + 4 * i, 115, 14, 32) for i in range(20, 60)) > 0.5


def test_moving_object_is_not_estimated_as_camera_motion():
    scene, motion_errors = Scene(), []
    for i in range(60):
        scene.step(
            (ORANGE, 10 + 4 * i, 100, PERSON_SCORES),
            (BLUE[30:62, 12:26], 21 + 4 * i, 115, TIE_SCORES),
        )
        motion_errors.append(np.abs(scene.proposals.camera_motion - np.eye(3)).max())
    assert max(motion_errors[2:]) < 1e-6


def test_stationary_person_stays_tracked_with_few_detector_calls():
    scene = Scene()
    frames = [scene.step((ORANGE, 10 + 4 * min(i, 30), 100, PERSON_SCORES)) for i in range(60)]
    call_count = scene.call_count
    frames += [scene.step((ORANGE, 130, 100, PERSON_SCORES)) for _ in range(30 * RATE_HZ)]
    assert all(frames[10:]) and len(collect_ids(frames)) == 1
    assert scene.call_count - call_count <= 4


def test_object_keeps_id_when_the_camera_pans_away_and_back():
    scene = Scene()
    pans = [0] * 10 + [*range(0, 360, 12), *range(360, 0, -12)] + [0] * 15
    frames = [scene.step((CAR, 100, 120, CAR_SCORES), pan=pan) for pan in pans]
    assert not frames[40]
    assert [track.id for track in frames[-1]] == [frames[5][0].id]


def test_lighting_changes_and_a_covered_lens_create_no_tracks():
    scene = Scene()
    assert not collect_ids(scene.step(gain=gain) for gain in np.repeat([1, 0.4, 1.3, 0, 1], 12))


def test_unclassified_motion_is_not_reported():
    scene = Scene()
    frames = [scene.step((ORANGE, 10 + 4 * i, 100, (0, 0, 0))) for i in range(40)]
    assert len(scene.table.boxes) and not collect_ids(frames)


@pytest.mark.parametrize("budget", [0.1, 0.3])
def test_the_budget_bounds_the_detectors_calls(budget):
    scene = Scene(cpu_budget=budget)
    for i in range(200):
        scene.step(
            (ORANGE, 10 + 4 * (i % 25), 100, PERSON_SCORES),
            (BLUE, 270 - 7 * (i % 17), 9, PERSON_SCORES),
        )
    assert 200 * budget / 4 < scene.call_count <= 200 * budget


def test_task_decides_an_ambiguous_class_but_not_a_clear_one():
    def get_label(scores, task):
        scene = Scene()
        scene.tracker.set_task(task, scene.attention.labels)
        frames = [scene.step((ORANGE, 10 + 4 * i, 100, scores)) for i in range(30)]
        return frames[-1][0].label

    assert get_label((0.4, 0, 0.6), "") == "bird"
    assert get_label((0.4, 0, 0.6), " Person,") == "person"
    assert get_label((0.02, 0, 0.97), "person") == "bird"
    with pytest.raises(InputError, match="the nearest is 'person'"):
        get_label(PERSON_SCORES, "persn")


def test_stamps_that_jump_back_start_new_tracks():
    scene = Scene()
    before = [scene.step((CAR, 130, 120, CAR_SCORES)) for _ in range(10)]
    scene.frame_index = 0
    after = [scene.step((CAR, 130, 120, CAR_SCORES)) for _ in range(10)]
    assert len(collect_ids(before)) == len(collect_ids(after)) == 1
    assert collect_ids(before) != collect_ids(after)


def test_a_track_gives_its_velocity_and_whether_it_was_seen():
    scene = Scene()
    frames = [
        scene.step((ORANGE, 10 + 3 * i, 100, PERSON_SCORES), pillar=(130, 200)) for i in range(50)
    ]
    [track] = frames[20]
    assert track.seen and track.velocity == pytest.approx((3 * RATE_HZ, 0), abs=6)
    assert not [tracks for tracks in frames if tracks][-1][0].seen


def test_an_ignored_region_gives_no_tracks_and_calls_no_detector():
    def run_scene(ignore):
        scene = Scene(ignore=ignore)
        frames = [
            scene.step((ORANGE, 10 + 2 * i, 100, PERSON_SCORES), (CAR, 230, 120, CAR_SCORES))
            for i in range(45)
        ]
        return {track.label for tracks in frames for track in tracks}, scene.call_count

    labels, call_count = run_scene("0, 0, 0.5, 1; 0 0 1 .1;")
    all_labels, unmasked_call_count = run_scene("")
    assert (labels, all_labels) == ({"car"}, {"car", "person"})
    assert call_count < unmasked_call_count


@pytest.mark.parametrize("text", ["0,0,1", "0,0,320,240", "0.5,0,0.2,1", "top", "0,0,nan,1"])
def test_invalid_ignore_region_is_rejected_by_name(text):
    with pytest.raises(InputError, match=f"ignore: '{text}'"):
        Scene(ignore=text)


def test_rain_makes_no_tracks():
    scene, rng = Scene(), np.random.default_rng(0)
    streak = np.full((24, 2, 3), 250, np.uint8)
    for _ in range(60):
        drops = rng.integers(0, (318, 216), (40, 2))
        assert not scene.step(*((streak, x, y, (0, 0, 0)) for x, y in drops))
        assert len(scene.table.boxes) < 30


def test_static_object_keeps_id_through_a_long_occlusion():
    scene = Scene()
    pillars = [None] * 10 + [(90, 240)] * 8 * RATE_HZ + [None] * 2 * RATE_HZ
    frames = [scene.step((CAR, 130, 120, CAR_SCORES), pillar=pillar) for pillar in pillars]
    assert not frames[8 * RATE_HZ]
    assert [track.id for track in frames[-1]] == [frames[5][0].id]


def test_ids_wrap_at_the_float32_limit():
    scene = Scene()
    scene.tracker = ObjectFileTracker(scene.settings, scene.attention.labels, first_id=MAX_TRACK_ID)
    cars = [(CAR, x, 120, CAR_SCORES) for x in (20, 130, 240)]
    assert collect_ids(scene.step(*cars) for _ in range(5)) == {MAX_TRACK_ID, 1, 2}


@pytest.mark.parametrize("seed", range(12))
def test_arbitrary_boxes_and_frames_keep_the_table_valid(seed):
    """Boxes without height or outside the image, blank walls, and stamps and sizes that jump."""
    rng, scene = np.random.default_rng(seed), Scene()
    stamp, size, table, closed_ids, open_ids = 0.0, (320, 240), None, set(), set()
    boxes = rng.uniform(-40, 300, (6, 2)).repeat(2, 0).reshape(6, 4)
    boxes[:, 2:] += rng.choice([0, 0.5, 30, 90, 900], (6, 2))
    for frame in range(50):
        stamp += rng.choice([0, 1e-6, 0.07, 2, -3], p=[0.1, 0.05, 0.78, 0.04, 0.03])
        size = size if rng.random() < 0.96 else tuple(rng.choice([1, 7, 100, 240], 2))
        image = FLOOR[: size[1], 3 * frame :][:, : size[0]] * np.uint8(rng.random() < 0.9)
        boxes += np.tile(rng.normal(0, 3, (6, 2)), 2)
        if rng.random() < 0.4:
            scores = rng.dirichlet([0.1] * 5, 6)[:, :4]
            scene.detector.add_detections(stamp, np.float32(boxes), np.float32(scores))
        proposals = scene.attention.update(image, stamp, table).proposals
        table = scene.tracker.update(proposals, stamp)

        assert all(
            np.isfinite(array).all() for array in vars(table).values() if array.dtype.kind == "f"
        )
        current_ids = set(table.track_id.tolist())
        assert len(current_ids) == len(table.track_id) and not current_ids & closed_ids
        closed_ids, open_ids = closed_ids | (open_ids - current_ids), current_ids
        for track in table.to_tracks(scene.attention.labels):
            left, top, width, height = track.box
            assert 0 <= left < left + width <= size[0] and 0 <= top < top + height <= size[1]
            assert 0 < track.score <= 1 + 1e-6
    assert closed_ids


def test_tracks_expire_without_measurements():
    scene = Scene()
    assert [scene.step((ORANGE, 10 + 4 * i, 100, PERSON_SCORES)) for i in range(30)][-1]
    frames = [scene.step() for _ in range(6 * RATE_HZ)]
    assert not any(frames[RATE_HZ:]) and not len(scene.table.track_id)


def test_the_box_of_an_entering_object_grows_between_detections():
    scene = Scene(latency_frames=100)  # Only the result below arrives.
    scene.step((CAR, 60, 100, ()), pan=100)
    scene.detector.add_detections(1 / RATE_HZ, np.float32([[0, 100, 30, 140]]), np.eye(4)[[1]])
    for x in range(60, 99, 3):
        tracks = scene.step((CAR, x, 100, ()), pan=100)
    (track,) = tracks
    assert compute_track_iou(track, 0, 100, width=66, height=40) > 0.8
