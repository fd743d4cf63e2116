"""Detects a mount that does not move when it is commanded to."""

import math

import numpy as np

from bio_vision.cameras.mount import Pose

STALL_TIMEOUT_S = 2.0
MIN_GOAL_ERROR = np.array([math.radians(2), math.radians(2), 0.2])
"""Pan, tilt and zoom. A closer goal may be below the mount's resolution."""
MIN_PROGRESS = MIN_GOAL_ERROR / 10


class StallDetector:
    def __init__(self) -> None:
        self._goal = Pose()
        self._commanded_at_s = -math.inf
        self._reference: tuple[Pose, float] | None = None
        """The pose and the time at which the mount stopped short of its goal."""

    def add_command(self, goal: Pose, stamp_s: float) -> None:
        self._goal, self._commanded_at_s = goal, stamp_s

    def check_pose(self, pose: Pose, stamp_s: float) -> str | None:
        """Return a warning if the mount has stopped short of its goal for STALL_TIMEOUT_S."""
        is_commanded = 0 <= stamp_s - self._commanded_at_s < 2 * STALL_TIMEOUT_S
        if not is_commanded or (np.abs(np.subtract(self._goal, pose)) < MIN_GOAL_ERROR).all():
            self._reference = None
            return None
        reference_pose, since_s = self._reference = self._reference or (pose, stamp_s)
        if (np.abs(np.subtract(pose, reference_pose)) > MIN_PROGRESS).any():
            self._reference = None
        elif stamp_s - since_s >= STALL_TIMEOUT_S:
            return (
                f"the mount does not move: it is at {_format_pose(pose)}, commanded to "
                f"{_format_pose(self._goal)}; check its controller, power and joint limits"
            )
        return None


def _format_pose(pose: Pose) -> str:
    pan_deg, tilt_deg = np.degrees(pose[:2])
    return f"(pan {pan_deg:.0f} deg, tilt {tilt_deg:.0f} deg, zoom {pose.zoom:.1f})"
