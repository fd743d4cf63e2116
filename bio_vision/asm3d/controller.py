"""Runs one search on a physical mount, whose moves take time and whose images are delayed."""

import math
from dataclasses import dataclass

import numpy as np

from bio_vision.asm3d.searcher import Decision, Searcher
from bio_vision.asm3d.settings import ControllerSettings
from bio_vision.core.arrays import Array, Image
from bio_vision.sim.cube.orbit import wrap_angle

MAX_SETTLED_SPEED_RAD_S = 0.05


@dataclass(frozen=True)
class Move:
    """A command for the mount: reach (azimuth, elevation) `goal_rad` in `duration_s`."""

    goal_rad: Array
    duration_s: float


class SearchController:
    """Alternates views and moves until the search ends.

    Pass every joint state to `on_joints`, and each image for which `can_use_view` is true to
    `on_view`. Every `stamp` and `now` is in seconds on the same clock.
    """

    def __init__(self, settings: ControllerSettings, searcher: Searcher, now: float) -> None:
        self._settings, self._searcher = settings, searcher
        self._goal_rad: Array | None = None
        self._pose_rad = np.zeros(2)
        self._arrival_s, self._settled_s, self._deadline_s = now, math.inf, math.inf

    def on_joints(self, pose_rad: Array, speed_rad_s: Array, stamp: float) -> None:
        """Record the measured (azimuth, elevation) and its rate of change."""
        # Some mounts report wrapped angles, so the pose is unwrapped around the goal.
        goal_rad = pose_rad if self._goal_rad is None else self._goal_rad
        error_rad = wrap_angle(pose_rad - goal_rad)
        self._pose_rad = goal_rad + error_rad
        is_at_goal = np.abs(error_rad).max() <= math.radians(self._settings.orbit_tolerance)
        is_at_rest = np.abs(speed_rad_s).max() <= MAX_SETTLED_SPEED_RAD_S
        if is_at_goal and is_at_rest and stamp >= self._arrival_s:
            self._settled_s = min(self._settled_s, stamp + self._settings.settle_s)
        else:
            self._settled_s = math.inf

    def can_use_view(self, stamp: float) -> bool:
        """Return whether an image with this stamp was taken after the mount had settled."""
        return stamp >= self._settled_s

    def is_overdue(self, now: float) -> bool:
        """Return whether the last move and its view have exceeded `move_timeout_s`."""
        return now > self._deadline_s

    def on_view(self, image: Image, now: float) -> tuple[Decision, Move | None]:
        """Process one BGR image. There is no move if the search has ended."""
        settings, decision = self._settings, self._searcher.update(image, self._pose_rad)
        if (goal_rad := decision.goal_rad) is None:
            return decision, None
        duration_s = math.degrees(np.abs(goal_rad - self._pose_rad).max()) / settings.orbit_speed
        self._goal_rad, self._arrival_s, self._settled_s = goal_rad, now + duration_s, math.inf
        self._deadline_s = self._arrival_s + settings.settle_s + settings.move_timeout_s
        return decision, Move(goal_rad, duration_s)
