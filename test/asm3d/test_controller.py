import numpy as np
import pytest

from bio_vision.asm3d.controller import SearchController
from bio_vision.asm3d.model.face_searcher import FaceSearcher
from bio_vision.asm3d.model.network import Network
from bio_vision.asm3d.model.race import Race
from bio_vision.asm3d.recipe import Recipe
from bio_vision.asm3d.settings import ControllerSettings

ZERO_SPEED, BLANK_VIEW = np.zeros(2), np.zeros((75, 100, 3), np.uint8)


@pytest.fixture
def controller():
    network = Network(Recipe(step_deg=90, max_views=2), ("one", "other"), 1)
    return SearchController(ControllerSettings(), FaceSearcher(network, Race(0.9999)), now=0)


@pytest.fixture
def move(controller):
    controller.on_joints(np.array([-3.0, 0]), ZERO_SPEED, stamp=1)
    return controller.on_view(BLANK_VIEW, now=2)[1]


def test_no_view_is_taken_before_the_joints_have_reported(controller):
    assert not controller.can_use_view(100)


def test_only_a_view_taken_after_the_move_has_ended_is_used(controller, move):
    assert move.duration_s == pytest.approx(1)
    controller.on_joints(np.array([-3.0, 0]), ZERO_SPEED, stamp=4)  # Still at the start.
    assert not controller.can_use_view(4.5)
    controller.on_joints(move.goal_rad, np.array([1.0, 0]), stamp=5)  # Passing the goal.
    assert not controller.can_use_view(5.5)
    controller.on_joints(move.goal_rad, ZERO_SPEED, stamp=6)
    assert [controller.can_use_view(stamp) for stamp in (5.9, 6.01, 6.1)] == [False, False, True]


def test_wrapped_joint_angle_within_tolerance_counts_as_arrived(controller, move):
    controller.on_joints(move.goal_rad + np.radians([362, 0]), ZERO_SPEED, stamp=4)
    assert controller.can_use_view(5)
    assert controller.on_view(BLANK_VIEW, now=5)[1] is None


def test_a_mount_that_never_arrives_is_overdue(controller, move):
    assert [controller.is_overdue(now) for now in (13, 14)] == [False, True]
