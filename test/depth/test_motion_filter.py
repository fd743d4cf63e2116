import numpy as np
import pytest

from bio_vision.depth.motion_filter import MotionFilter

VELOCITY = np.array([0.8, -0.3, 0])


def get_true_position(stamp):
    return (2, 0, 1) + VELOCITY * stamp


@pytest.fixture
def motion_filter():
    motion_filter, rng = MotionFilter(), np.random.default_rng(0)
    for stamp in np.arange(31) / 10:
        motion_filter.update(stamp, get_true_position(stamp) + rng.normal(0, 0.01, 3), 2)
    return motion_filter


def test_occluder_depth_is_rejected_and_the_position_predicted(motion_filter):
    for stamp in (3.1, 3.2, 3.3):
        position, velocity = motion_filter.update(stamp, get_true_position(stamp) - (1, 0, 0), 1)
    assert position == pytest.approx(get_true_position(3.3), abs=0.05)
    assert velocity == pytest.approx(VELOCITY, abs=0.1)


def test_estimate_expires_without_measurements(motion_filter):
    assert motion_filter.update(4, None, 0)[0] == pytest.approx(get_true_position(4), abs=0.1)
    assert motion_filter.update(5, None, 0) is None


@pytest.mark.parametrize("stamp", [0, 10])
def test_filter_restarts_after_a_jump_in_time(motion_filter, stamp):
    position, velocity = motion_filter.update(stamp, np.array([9.0, 9, 9]), 15)
    assert (position.tolist(), velocity.tolist()) == ([9, 9, 9], [0, 0, 0])
