"""The pan-tilt camera in Gazebo, with simulated joints and position controllers."""

import math
from collections.abc import Iterator
from pathlib import Path

from bio_vision.cameras.mount import Pose, SimulatedMount
from bio_vision.cameras.source import Frame
from bio_vision.core.errors import InputError
from bio_vision.core.installed import find_shared_file
from bio_vision.sim.gazebo.client import GazeboClient
from bio_vision.sim.gazebo.terrace import write_terrace
from bio_vision.sim.pan_tilt import LIMITS_RAD, MAX_SPEED_RAD_S

JOINTS = ("pan", "tilt")


class GazeboCamera(SimulatedMount):
    """An endless source of frames from a Gazebo world.

    Args:
        world_path: An SDF world that includes model://head. By default, the terrace.

    Raises:
        InputError: `world_path` is not a file, or Gazebo is not installed.
    """

    name = "gazebo"
    # These match sim/models/head/model.sdf.
    rate_hz = 20.0
    focal_px = 240 / math.tan(1.04 / 2)
    servo_lag_s = 0.0  # Gazebo simulates the servos, so `_pose` is only their setpoint.

    def __init__(self, world_path: Path | None = None) -> None:
        super().__init__(LIMITS_RAD, MAX_SPEED_RAD_S)
        if world_path is not None and not world_path.is_file():
            raise InputError(f"cannot read the world {world_path}: it is not a file")
        self._gazebo = GazeboClient()
        write_terrace(self._gazebo.asset_directory)
        self._gazebo.start((world_path or find_shared_file("sim/worlds/terrace.sdf")).absolute())
        self._measured_pose = Pose()

    def pose(self) -> Pose:
        return self._measured_pose

    def __iter__(self) -> Iterator[Frame]:
        while True:
            self._pose = self._advance_servos(1 / self.rate_hz)
            for joint, angle_rad in zip(JOINTS, self._pose.tolist(), strict=False):
                self._gazebo.publish_value(f"/camera/{joint}", angle_rad)
            image, stamp, positions = self._gazebo.capture_frame(self.rate_hz, with_joints=True)
            self._measured_pose = Pose(*(positions[joint] for joint in JOINTS))
            yield Frame(image, stamp)

    def close(self) -> None:
        self._gazebo.close()
