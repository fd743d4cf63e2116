"""The geometry of a camera that orbits an object.

The object is at the origin with z up, and the camera looks at it without roll. A pose is
(azimuth, elevation) in radians, on the last axis of an array. Increasing azimuth moves the camera
to its own right.
"""

import math
from dataclasses import dataclass

import numpy as np

from bio_vision.core.arrays import Array

ORBIT_RADIUS = 2.5
MAX_ELEVATION_RAD = math.radians(75)
VIEW_SIZE = (75, 100)
"""Height and width in pixels."""
FOCAL_PX = VIEW_SIZE[0] / 2 / math.tan(math.radians(45 / 2))


def pose_to_position(pose_rad: Array, radius: Array | float = ORBIT_RADIUS) -> Array:
    """Convert (..., 2) poses to (..., 3) xyz positions at distance `radius`."""
    cos, sin = np.cos(pose_rad), np.sin(pose_rad)
    horizontal = cos[..., 1]
    return radius * np.stack([horizontal * cos[..., 0], horizontal * sin[..., 0], sin[..., 1]], -1)


def direction_to_pose(direction: Array) -> Array:
    """Convert (..., 3) vectors of any length to (..., 2) poses."""
    x, y, z = np.moveaxis(direction, -1, 0)
    return np.stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))], -1)


def azimuth_to_pose(azimuth_rad: Array) -> Array:
    """Return poses with zero elevation."""
    return np.stack([azimuth_rad, np.zeros_like(azimuth_rad)], -1)


def clip_elevation(pose_rad: Array) -> Array:
    return np.clip(pose_rad, [-np.inf, -MAX_ELEVATION_RAD], [np.inf, MAX_ELEVATION_RAD])


def compute_camera_axes(pose_rad: Array) -> Array:
    """Return (..., 3, 3) matrices whose rows are the camera's backward, right and up vectors."""
    offsets_rad = math.pi / 2 * np.array([[0, 0], [1, 0], [0, 1]])
    return pose_to_position(pose_rad[..., None, :] * [[1, 1], [1, 0], [1, 1]] + offsets_rad, 1.0)


def compute_angle_between(first_rad: Array, second_rad: Array) -> Array:
    """Return the great-circle angle between two poses, in radians."""
    cosine = (pose_to_position(first_rad, 1.0) * pose_to_position(second_rad, 1.0)).sum(-1)
    return np.arccos(np.clip(cosine, -1, 1))


def wrap_angle(angle_rad: Array) -> Array:
    """Wrap to [-pi, pi)."""
    return (angle_rad + math.pi) % math.tau - math.pi


@dataclass(frozen=True)
class PoseNoise:
    """The error between a mount's reported and true position, independent for each view."""

    angle_std_deg: float = 0.0
    """The standard deviation of the Gaussian error in azimuth and in elevation."""
    max_distance_ratio: float = 0.0
    """The bound of the uniform error in distance, as a fraction of `ORBIT_RADIUS`."""

    def sample_positions(self, pose_rad: Array, rng: np.random.Generator) -> Array:
        """Return (N, 3) true positions for the (N, 2) reported poses."""
        error_rad = rng.normal(0, math.radians(self.angle_std_deg), pose_rad.shape)
        bound = self.max_distance_ratio
        scale = 1 + rng.uniform(-bound, bound, (len(pose_rad), 1))
        return pose_to_position(pose_rad + error_rad, ORBIT_RADIUS * scale)
