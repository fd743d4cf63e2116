"""Interpolates a joint trajectory into short moves, as a joint controller does."""

from collections.abc import Sequence

import numpy as np

from bio_vision.cameras.mount import Move, Pose


class TrajectoryInterpolator:
    """Yields one step at a time, so the mount keeps the timing and stops if the sender dies."""

    def __init__(self) -> None:
        self._times_s = [0.0]
        self._poses: list[Pose] = []
        self._elapsed_s = 0.0

    def get_start_pose(self, measured_pose: Pose) -> Pose:
        """Return the start of a new trajectory: the current setpoint, else `measured_pose`.

        Restarting from the measured pose would make a lagging mount stutter.
        """
        return self._interpolate_pose(self._elapsed_s) if self._poses else measured_pose

    def set_trajectory(self, start: Pose, poses: Sequence[Pose], times_s: Sequence[float]) -> None:
        self._poses, self._times_s, self._elapsed_s = [start, *poses], [0.0, *times_s], 0.0

    def advance(self, period_s: float) -> Move | None:
        """Return the move for the next `period_s`, or None after the trajectory's end."""
        if self._elapsed_s > self._times_s[-1]:
            self._poses = []
        if not self._poses:
            return None
        start = self._interpolate_pose(self._elapsed_s)
        self._elapsed_s += period_s
        return Move(self._interpolate_pose(self._elapsed_s), period_s, start)

    def _interpolate_pose(self, time_s: float) -> Pose:
        axes = np.transpose(self._poses)
        return Pose(*(float(np.interp(time_s, self._times_s, axis)) for axis in axes))
