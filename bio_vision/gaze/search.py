"""The scan pattern with which the gaze searches for a requested target that is lost."""

import numpy as np

from bio_vision.core.arrays import Array

SCAN_OFFSETS = (0.0, 0.4, 0.8, 0.0, -0.4)
"""In fields of view along the target's last direction. Most include its last position, since it
may have stopped behind an occluder.
"""
SCAN_DWELL_S = 2.0


def compute_search_offset(velocity_rad_s: Array, fov_rad: Array, elapsed_s: float) -> Array:
    """Return the pan and tilt, in radians, to add to the lost target's predicted bearing.

    Args:
        velocity_rad_s: The target's last pan and tilt velocity. At zero, the scan is horizontal.
        fov_rad: The horizontal and vertical field of view.
        elapsed_s: The time since the target was lost.
    """
    speed_rad_s = np.hypot(*velocity_rad_s)
    direction = velocity_rad_s / speed_rad_s if speed_rad_s else np.array([1.0, 0.0])
    return direction * fov_rad * SCAN_OFFSETS[int(elapsed_s / SCAN_DWELL_S) % len(SCAN_OFFSETS)]
