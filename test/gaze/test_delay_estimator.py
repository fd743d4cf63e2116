from types import SimpleNamespace

import numpy as np
import pytest

from bio_vision.cameras.mount import Pose
from bio_vision.gaze.delay_estimator import DelayEstimator
from bio_vision.gaze.pose_history import PoseHistory


def get_pan_rad(stamp):
    return 0.3 * np.sin(2 * stamp)


def estimate_delay(get_camera_yaw_rad):
    """A static object is observed with 0.001 rad of noise, while the mount pans."""
    estimator, history, rng = DelayEstimator(), PoseHistory(), np.random.default_rng(0)
    for stamp in np.arange(200) / 20:
        history.add_pose(Pose(get_pan_rad(stamp)), stamp)
        offset_rad = rng.normal((-get_camera_yaw_rad(stamp), 0), 0.001)
        sighting = SimpleNamespace(
            track_id=1, time_since_update_s=0, offset_rad=offset_rad, velocity_rad_s=np.zeros(2)
        )
        estimator.update([sighting], stamp, history)
    return estimator.delay_s


@pytest.mark.parametrize("delay_s", [0, 0.1, 0.44])
def test_delay_is_estimated_from_noisy_tracks(delay_s):
    estimate_s = estimate_delay(lambda stamp: get_pan_rad(stamp - delay_s))
    assert estimate_s == pytest.approx(delay_s, abs=0.021)


def test_base_that_turns_against_the_mount_is_not_taken_for_a_delay():
    assert estimate_delay(lambda stamp: 0.3 * get_pan_rad(stamp - 0.3)) == 0
