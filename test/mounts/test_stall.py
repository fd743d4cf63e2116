import numpy as np
import pytest

from bio_vision.cameras.mount import Pose
from bio_vision.mounts.stall import StallDetector


def get_warnings(goal, speed_rad_s):
    detector, warnings = StallDetector(), []
    detector.add_command(goal, 0)
    for stamp_s in np.arange(0, 10, 0.1):
        warnings.append(detector.check_pose(Pose(speed_rad_s * stamp_s), stamp_s))
    return warnings


@pytest.mark.parametrize("goal", [Pose(0.3), Pose(0, -0.3), Pose(zoom=2)])
def test_stationary_mount_is_reported_after_the_timeout_until_the_command_expires(goal):
    warnings = get_warnings(goal, 0)
    assert not any(warnings[:19]) and not any(warnings[41:])
    assert "does not move" in warnings[21]


@pytest.mark.parametrize(("goal", "speed_rad_s"), [(Pose(0.3), 0.01), (Pose(0.01), 0)])
def test_slow_mount_and_negligible_command_are_not_reported(goal, speed_rad_s):
    assert not any(get_warnings(goal, speed_rad_s))
