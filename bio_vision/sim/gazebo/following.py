"""A Gazebo world for person following: one figure walks away, and another crosses behind it."""

import math

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.mounts.kinematics import OPTICAL_ROTATION
from bio_vision.sim.gazebo.client import GazeboClient
from bio_vision.sim.gazebo.rover import RATE_HZ, RoverFrame, step_rover
from bio_vision.sim.gazebo.yard import Figure, write_yard

FIGURES = (
    Figure("astronaut", 2.4, 0.0, 1.1, bottom_z=0.5),
    Figure("admiral", 1.7, 3.0, 1.1, bottom_z=0.5),
)
"""The leader and the crossing figure, at their initial positions."""
PILLARS = tuple((x, y, 0.35, 0.35, 2.6) for x in (5, 8, 11) for y in (-4.5, 4.5))
WALK_DURATION_S = 16.0
LEADER_SPEED_M_S = 0.5
WEAVE_AMPLITUDE_M, WEAVE_PERIOD_S = 0.7, 12.0


def compute_figure_positions(elapsed_s: float) -> Array:
    """Return the (2, 2) world x and y of `FIGURES`. The second crosses once in each direction."""
    elapsed_s = min(elapsed_s, WALK_DURATION_S)
    leader, crosser = FIGURES
    distance_m = LEADER_SPEED_M_S * elapsed_s
    leader_y = WEAVE_AMPLITUDE_M * math.sin(2 * math.pi * elapsed_s / WEAVE_PERIOD_S)
    crosser_y = crosser.y * math.cos(2 * math.pi * elapsed_s / WALK_DURATION_S)
    return np.array([(leader.x + distance_m, leader_y), (crosser.x + distance_m, crosser_y)])


class FollowingWorld:
    """The rover, driven as a differential base. The figures start to walk when it first moves."""

    def __init__(self) -> None:
        self._gazebo = GazeboClient()
        self._gazebo.start(write_yard(self._gazebo.asset_directory, FIGURES, PILLARS))
        self._yaw_rad = self._walked_s = 0.0
        self.figure_positions = compute_figure_positions(0)

    def step_frame(self, speed_m_s: float, yaw_rate_rad_s: float) -> RoverFrame:
        if self._walked_s or speed_m_s:
            self._move_figures()
        speed_x, speed_y = speed_m_s * math.cos(self._yaw_rad), speed_m_s * math.sin(self._yaw_rad)
        frame = step_rover(self._gazebo, (speed_x, speed_y, yaw_rate_rad_s))
        self._yaw_rad = (frame.rotation * OPTICAL_ROTATION.inv()).as_rotvec()[2]
        return frame

    def close(self) -> None:
        self._gazebo.close()

    def _move_figures(self) -> None:
        self._walked_s += 1 / RATE_HZ
        self.figure_positions = compute_figure_positions(self._walked_s)
        for index, (x, y) in enumerate(self.figure_positions.tolist()):
            position = {"x": x, "y": y, "z": FIGURES[index].bottom_z}
            self._gazebo.call_service(
                "/world/yard/set_pose", "pose.Pose", name=f"object_{index}", position=position
            )
