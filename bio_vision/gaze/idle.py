"""The camera's behavior without a target: stay, go home or patrol."""

import numpy as np

from bio_vision.cameras.mount import Pose
from bio_vision.core.arrays import Array
from bio_vision.gaze.settings import GazeSettings

PATROL_STEP_RATIO = 0.7
"""A fraction of the field of view, so that neighboring stops overlap."""
PATROL_DWELL_S = 4.0


class IdlePolicy:
    def __init__(self, settings: GazeSettings) -> None:
        self._settings = settings
        self._home_rad = np.radians([settings.home_pan, settings.home_tilt])
        self._goal_pan_rad, self._direction = self._home_rad[0], 1
        self._next_step_s: float | None = None

    def reset_patrol(self) -> None:
        self._next_step_s = None

    def compute_bearing(self, pose: Pose, fov_rad: float, now_s: float) -> Array:
        """Return the goal's pan and tilt in radians. `fov_rad` is the horizontal field of view."""
        if self._settings.idle == "stay":
            return np.array(pose[:2])
        if self._settings.idle == "home":
            return self._home_rad
        step_rad = PATROL_STEP_RATIO * fov_rad
        interval_s = PATROL_DWELL_S + np.degrees(step_rad) / self._settings.max_speed
        if self._next_step_s is None:
            self._goal_pan_rad, self._next_step_s = pose.pan_rad, now_s + PATROL_DWELL_S
        elif now_s >= self._next_step_s:
            # Reverse if the goal was not reached. This detects both the configured limits and the
            # mount's own, which it does not report.
            if self._direction * (self._goal_pan_rad - pose.pan_rad) > step_rad / 10:
                self._direction *= -1
            self._goal_pan_rad = pose.pan_rad + self._direction * step_rad
            self._next_step_s = now_s + interval_s
        return np.array([self._goal_pan_rad, self._home_rad[1]])
