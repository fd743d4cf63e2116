import numpy as np

from bio_vision.cameras.mount import Pose
from bio_vision.core.records import TrackTable
from bio_vision.gaze.controller import Gaze
from bio_vision.gaze.settings import GazeSettings

APART = [[10, 10, 30, 60], [70, 10, 90, 60]]
OVERLAPPING = [[10, 10, 30, 60], [12, 10, 32, 60]]
CLEAR_VIEW = {"view_index": 0, "view_quality": 1}


def follow_first_track(*frames):
    """Each frame overrides columns of a table of two people. Returns ids or states."""
    gaze, results = Gaze(GazeSettings(), ("person", "bicycle")), []
    gaze.follow_track(1)
    for index, columns in enumerate(frames):
        defaults = {"track_id": [1, 2], "boxes": APART, "is_confirmed": True}
        values = {"scores": np.array([[0.9, 0], [0.9, 0]]), **defaults, **columns}
        gaze.pose_history.add_pose(Pose(), index / 10)
        gaze.update(TrackTable.from_columns(image_size=(100, 100), **values), index / 10)
        results.append(gaze.target_report.track.id if gaze.target_report else gaze.target_state)
    return results


def test_target_is_lost_from_an_overlap_until_an_unoccluded_view():
    frames = CLEAR_VIEW, {"boxes": OVERLAPPING}, {}, CLEAR_VIEW | {"view_quality": 0.2}, CLEAR_VIEW
    assert follow_first_track(*frames, {}) == [1, "lost", "lost", "lost", 1, 1]


def test_lost_target_is_not_resumed_by_position_alone():
    frames = CLEAR_VIEW, {"is_confirmed": [False, True]}, {}, CLEAR_VIEW
    assert follow_first_track(*frames) == [1, "lost", "lost", 1]


def test_overlap_with_another_class_keeps_the_target():
    rider = {"boxes": OVERLAPPING, "scores": np.array([[0.9, 0], [0, 0.9]])}
    assert follow_first_track(CLEAR_VIEW, rider) == [1, 1]


def test_request_moves_to_the_id_under_which_its_new_track_is_reidentified():
    reidentified = {"track_id": [5, 2], "provisional_id": [1, 0]}
    assert follow_first_track({}, reidentified, {"track_id": [5, 2]}) == [1, 5, 5]
    assert follow_first_track({}, reidentified, reidentified | {"track_id": [6, 5]}) == [1, 5, 6]
    assert follow_first_track({}, {"track_id": [5, 2]}) == [1, "lost"]
