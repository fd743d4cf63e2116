"""Exposes a mount as ros2_control would: subscribes to trajectories, publishes joint states."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

from builtin_interfaces.msg import Time
from sensor_msgs.msg import JointState
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from trajectory_msgs.msg import JointTrajectory

from bio_vision.cameras.mount import Mount, MountBusyError, Move, Pose, SimulatedMount
from bio_vision.core.errors import InputError
from bio_vision.mounts.stall import StallDetector
from bio_vision.mounts.trajectory import TrajectoryInterpolator
from bio_vision.nodes.conversions.trajectories import check_trajectory_complete, msg_to_waypoints
from bio_vision.nodes.conversions.transforms import build_mount_transforms
from bio_vision.nodes.names import add_namespace_prefix, is_simulated_source
from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.nodes.runtime.topics import has_subscribers

MAX_STEP_S = 0.5


def get_joint_names(node: GraphNode) -> list[str]:
    """Returns the names of the pan, tilt and zoom joints."""
    return [
        getattr(node.settings, f"{joint}_joint")
        or add_namespace_prefix(node.get_namespace(), joint)
        for joint in ("pan", "tilt", "zoom")
    ]


class MountController:
    def __init__(self, node: GraphNode, mount: Mount) -> None:
        self._node, self.mount = node, mount
        self.pose = mount.pose()
        self._joint_names = get_joint_names(node)[: 2 + (mount.max_zoom > 1)]
        self._lock = threading.Lock()
        self._interpolator = TrajectoryInterpolator()
        self._pending_move: Move | None = None
        """The step that a busy mount has yet to accept."""
        self._is_simulator = is_simulated_source(node.settings.source)
        self._stall_detector = None if isinstance(mount, SimulatedMount) else StallDetector()
        self._joint_state_publisher = node.advertise(JointState, node.settings.joint_states_topic)
        self.publishes_tf = node.settings.publish_tf or isinstance(mount, SimulatedMount)
        self._tf_publisher = node.advertise(TFMessage, "/tf") if self.publishes_tf else None
        node.subscribe(JointTrajectory, node.settings.trajectory_topic, self.on_trajectory)
        node.deactivate_callbacks.append(self.cancel_trajectory)

    def on_trajectory(self, message: JointTrajectory) -> None:
        """Replaces the current trajectory.

        A simulator behaves as joint_trajectory_controller does by default. Other mounts also accept
        a subset of the joints, and stop on an empty trajectory.
        """
        with self._lock:
            is_continued = message.points and not self._is_simulator
            start = self._interpolator.get_start_pose(self.pose) if is_continued else self.pose
            try:
                if self._is_simulator:
                    check_trajectory_complete(message, self._joint_names)
                times_s, waypoints = msg_to_waypoints(
                    message, self._joint_names, start, self._node.get_time_s()
                )
            except InputError as error:
                self._node.warn(f"ignoring a trajectory: {error}")
            else:
                self._interpolator.set_trajectory(
                    start, [Pose(*waypoint) for waypoint in waypoints], times_s
                )

    def update_mount(self, stamp: Time, period_s: float) -> None:
        """Publishes the mount's pose, and commands it for the next `period_s`."""
        self.pose = self.mount.pose()
        if has_subscribers(self._joint_state_publisher):
            position = self.pose[: len(self._joint_names)]
            header = Header(stamp=stamp)
            self._joint_state_publisher.publish(
                JointState(header=header, name=self._joint_names, position=position)
            )
        if self._tf_publisher is not None and has_subscribers(self._tf_publisher):
            namespace, settings = self._node.get_namespace(), self._node.settings
            self._tf_publisher.publish(
                build_mount_transforms(namespace, self.pose, stamp, settings.has_swapped_axes)
            )
        with self._lock:
            next_move = self._interpolator.advance(period_s)
            move = self._pending_move = next_move or self._pending_move
        if self._stall_detector is not None:
            if next_move is not None:
                self._stall_detector.add_command(next_move.goal, time.monotonic())
            if warning := self._stall_detector.check_pose(self.pose, time.monotonic()):
                self._node.warn(warning)
                self._pending_move = None
        if move is not None:
            self.mount.execute(move)
            self._pending_move = None

    def cancel_trajectory(self) -> None:
        with self._lock:
            self._interpolator, self._pending_move = TrajectoryInterpolator(), None


class MountPoller:
    """Steps a real mount in a thread of its own, since each call waits for the hardware."""

    def __init__(self, node: GraphNode, controller: MountController) -> None:
        self._node, self._controller = node, controller
        self._closed = threading.Event()
        self._poll_future = ThreadPoolExecutor(1, "mount").submit(self._run_poll_loop)
        node.periodic_callbacks.append(
            lambda: self._poll_future.result() if self._poll_future.done() else None
        )

    def close(self) -> None:
        self._closed.set()
        if wait([self._poll_future], MAX_STEP_S).done:  # An unreachable mount blocks for seconds.
            self._controller.mount.close()

    def _run_poll_loop(self) -> None:
        min_period_s = period_s = 1 / self._node.settings.mount_rate_hz
        while not self._closed.is_set():
            start_s = time.monotonic()
            try:
                self._controller.update_mount(self._node.get_clock().now().to_msg(), period_s)
            except MountBusyError:
                pass  # The trajectory continues; the pending move is resent until accepted.
            except InputError as error:
                self._controller.cancel_trajectory()  # A reconnected mount must not resume it.
                self._node.warn(str(error))
            self._closed.wait(start_s + min_period_s - time.monotonic())
            period_s = min(time.monotonic() - start_s, max(min_period_s, MAX_STEP_S))
