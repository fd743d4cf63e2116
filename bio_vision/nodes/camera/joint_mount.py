"""A Mount that is commanded through a trajectory controller: ros2_control's or MountController."""

import math
from collections.abc import Callable

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from bio_vision.cameras.mount import Mount, Move, Pose
from bio_vision.core.errors import InputError
from bio_vision.nodes.camera.controller_joints import ControllerJoints
from bio_vision.nodes.camera.mount_controller import get_joint_names
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.conversions.trajectories import move_to_msg
from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.nodes.runtime.subscriptions import subscribe_while

OWN_TRAJECTORY_FRAME_ID = "gaze"
"""Marks the gaze node's own trajectories. Controllers ignore a trajectory's frame_id."""


class JointMount(Mount):
    def __init__(
        self,
        node: GraphNode,
        on_pose: Callable[[float], None],
        is_enabled: Callable[[], bool] | None = None,
    ) -> None:
        """`on_pose` is called with the stamp of each new reading, while `is_enabled()`."""
        self._node, self._on_pose = node, on_pose
        self._joint_names = get_joint_names(node)
        self._positions: dict[str, float] = {}
        self._held_positions: dict[str, float] = {}
        """Positions of the controller's other joints, from before the current series of moves."""
        self._moving_until_s = -math.inf
        self._topic = node.resolve_topic_name(node.settings.joint_states_topic)
        self.trajectory_publisher = node.advertise(JointTrajectory, node.settings.trajectory_topic)
        arguments = JointState, self._topic, self._on_state, qos_profile_sensor_data
        if is_enabled is None:
            node.subscribe(*arguments)
        else:
            subscribe_while(node, is_enabled, *arguments)
        self._controller = None
        if node.settings.mount == "joints":
            topic = self.trajectory_publisher.topic_name
            self._controller = ControllerJoints(node, topic, self._joint_names[:2])

    def pose(self) -> Pose:
        if not self._has_pan_and_tilt:
            raise InputError(self.missing_joints_message)
        return Pose(*(self._positions.get(joint, 1.0) for joint in self._joint_names))

    @property
    def missing_joints_message(self) -> str:
        return (
            f"{self._joint_names[0]} and {self._joint_names[1]} are not reported on {self._topic}"
        )

    def move(self, goal: Pose, duration_s: float) -> None:
        self.execute(Move(goal, duration_s))

    def execute(self, move: Move) -> None:
        names = self._get_commanded_joints()
        if missing := [name for name in names if name not in self._positions]:
            raise InputError(f"the controller's joints {missing} are not reported on {self._topic}")
        now_s = self._node.get_time_s()
        # Commanded to its newest measurement at every move, a joint would sag under load.
        held = self._held_positions if now_s < self._moving_until_s else {}
        self._held_positions = self._positions | held
        self._moving_until_s = now_s + move.duration_s

        def get_positions(pose: Pose) -> list[float]:
            positions = self._held_positions | dict(zip(self._joint_names, pose, strict=True))
            return [positions[name] for name in names]

        start = move.start and get_positions(move.start)
        message = move_to_msg(names, get_positions(move.goal), move.duration_s, start)
        message.header.frame_id = OWN_TRAJECTORY_FRAME_ID
        self.trajectory_publisher.publish(message)

    def _get_commanded_joints(self) -> list[str]:
        if self._controller and self._controller.names:
            return self._controller.names
        return [name for name in self._joint_names if name in self._positions]

    @property
    def _has_pan_and_tilt(self) -> bool:
        return set(self._joint_names[:2]) <= set(self._positions)

    def _on_state(self, message: JointState) -> None:
        # A robot's joints share one topic, and a message may hold any of them.
        positions = {
            name: position
            for name, position in zip(message.name, message.position, strict=False)
            if math.isfinite(position)
        }
        if positions.get(self._joint_names[2], 1) <= 0:
            del positions[self._joint_names[2]]
        self._positions |= positions
        self.max_zoom = math.inf if self._joint_names[2] in self._get_commanded_joints() else 1.0
        if positions.keys() & self._joint_names and self._has_pan_and_tilt:
            self._on_pose(stamp_to_seconds(message.header.stamp))
