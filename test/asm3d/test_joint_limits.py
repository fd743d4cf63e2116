import numpy as np
import pytest

from bio_vision.asm3d.joint_limits import NO_LIMITS, JointLimits
from bio_vision.asm3d.model.face_searcher import FaceSearcher
from bio_vision.asm3d.model.network import Network
from bio_vision.asm3d.model.race import Race
from bio_vision.asm3d.recipe import Recipe


@pytest.mark.parametrize(
    ("limits", "pose_deg", "expected_deg"),
    [
        (NO_LIMITS, (700, 80), (700, 80)),
        (JointLimits((-170, 170)), (200, 0), (-160, 0)),
        (JointLimits((-170, 170)), (-560, 0), (160, 0)),
        (JointLimits((-90, 90), (10, 40)), (120, 60), (90, 40)),
        (JointLimits((-90, 90), (10, 40)), (250, 0), (-90, 10)),
    ],
)
def test_goal_becomes_the_nearest_direction_within_the_limits(limits, pose_deg, expected_deg):
    assert np.degrees(limits.project_pose(np.radians(pose_deg))) == pytest.approx(expected_deg)


def test_face_search_keeps_moving_within_the_limits():
    network = Network(Recipe(step_deg=90, max_views=6), ("one", "other"), 1)
    searcher = FaceSearcher(network, Race(0.9999), JointLimits((-20, 40)))
    blank_view, azimuths_deg, goal_rad = np.zeros((75, 100, 3), np.uint8), [], np.zeros(2)
    while (goal_rad := searcher.update(blank_view, goal_rad).goal_rad) is not None:
        azimuths_deg.append(round(np.degrees(goal_rad[0])))
    assert len(azimuths_deg) == 5
    assert set(azimuths_deg) <= {-15, 0, 15, 30}
