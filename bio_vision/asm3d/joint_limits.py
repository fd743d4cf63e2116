"""The range of an orbit mount's two joints."""

import math
from dataclasses import dataclass

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.sim.cube.orbit import wrap_angle

TOLERANCE_RAD = 1e-6


@dataclass(frozen=True)
class JointLimits:
    """The (minimum, maximum) of each joint in degrees, in the joint's own coordinates."""

    azimuth_deg: tuple[float, float] = (-math.inf, math.inf)
    elevation_deg: tuple[float, float] = (-90, 90)

    def clip_pose(self, pose_rad: Array) -> Array:
        """Clip (..., 2) joint positions to the limits."""
        return np.clip(pose_rad, *np.radians([self.azimuth_deg, self.elevation_deg]).T)

    def project_pose(self, pose_rad: Array) -> Array:
        """Return the joint positions with the nearest viewing direction to each (..., 2) pose.

        An azimuth outside the limits moves by whole turns, if that brings it inside or nearer.
        """
        clipped_rad = self.clip_pose(pose_rad)
        excess_turns = (pose_rad - clipped_rad) / math.tau * [1, 0]
        fewer_rad, more_rad = (
            self.clip_pose(pose_rad - math.tau * np.sign(excess_turns) * turn_counts)
            for turn_counts in (np.floor(np.abs(excess_turns)), np.ceil(np.abs(excess_turns)))
        )
        fewer_error, more_error = np.abs(wrap_angle(np.array([fewer_rad, more_rad]) - pose_rad))
        return np.where(more_error < fewer_error, more_rad, fewer_rad)

    def is_reachable(self, pose_rad: Array) -> Array:
        """Return whether the mount can look from the direction of each (..., 2) pose."""
        return np.abs(wrap_angle(self.project_pose(pose_rad) - pose_rad)).max(-1) < TOLERANCE_RAD


NO_LIMITS = JointLimits()
