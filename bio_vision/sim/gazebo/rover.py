"""A depth camera on a mobile base that drives through the yard world, in Gazebo."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from bio_vision.core.arrays import Array, Floats, Image
from bio_vision.mounts.kinematics import OPTICAL_ROTATION
from bio_vision.sim.gazebo.client import GazeboClient
from bio_vision.sim.gazebo.yard import FIGURES, write_yard

# These match sim/models/rover/model.sdf.
RATE_HZ = 10.0
IMAGE_SIZE = (480, 360)
CAMERA_HEIGHT_M = 0.9
FOCAL_PX = 240 / math.tan(1.04 / 2)
INTRINSICS = FOCAL_PX, FOCAL_PX, 239.5, 179.5
JOINTS = ("x", "y", "yaw")
NEAR_PLANE_M = 0.1

type VelocityProfile = Callable[[float], tuple[float, float, float]]
"""Maps a stamp to the velocity in the world frame: x and y in m/s, and yaw in rad/s."""


@dataclass(frozen=True)
class RoverFrame:
    image: Image
    depth_m: Floats
    stamp: float
    position: Array
    rotation: Rotation
    """With `position`, the pose of the optical frame in the world, from Gazebo's joint states."""

    def compute_true_boxes(self) -> Array:
        """Return an unclipped xyxy box for each of `FIGURES`; zeros if it is behind the camera."""
        corners = np.array([figure.compute_corners(self.stamp) for figure in FIGURES])
        points = (corners - self.position) @ self.rotation.as_matrix()
        depths_m = points[..., 2:]
        pixels = points[..., :2] / depths_m.clip(NEAR_PLANE_M) * FOCAL_PX + np.divide(IMAGE_SIZE, 2)
        return np.hstack([pixels.min(1), pixels.max(1)]) * (depths_m > NEAR_PLANE_M).all(1)


def step_rover(gazebo: GazeboClient, velocity: tuple[float, float, float]) -> RoverFrame:
    """Drive until the next frame, at a `velocity` as in `VelocityProfile`."""
    for joint, value in zip(JOINTS, velocity, strict=True):
        gazebo.publish_value(f"/camera/{joint}", value)
    image, stamp, joint_positions = gazebo.capture_frame(RATE_HZ, with_joints=True)
    x, y, yaw = (joint_positions[joint] for joint in JOINTS)
    position = np.array([x, y, CAMERA_HEIGHT_M])
    rotation = Rotation.from_euler("z", yaw) * OPTICAL_ROTATION
    return RoverFrame(image, gazebo.read_depth(stamp), stamp, position, rotation)


def drive_rover(velocity_profile: VelocityProfile, duration_s: float) -> Iterator[RoverFrame]:
    with closing(GazeboClient()) as gazebo:
        gazebo.start(write_yard(gazebo.asset_directory))
        stamp = 0.0
        while stamp < duration_s:
            frame = step_rover(gazebo, velocity_profile(stamp))
            stamp = frame.stamp
            yield frame
