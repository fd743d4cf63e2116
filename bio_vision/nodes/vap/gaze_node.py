"""The gaze node: track tables to the target topics and mount trajectories."""

import math

from action_msgs.msg import GoalStatus, GoalStatusArray
from pydantic import BaseModel
from rcl_interfaces.msg import ParameterEvent
from rclpy.qos import qos_profile_parameter_events, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory
from vision_msgs.msg import LabelInfo

from bio_vision.cameras.mount import Move, Pose
from bio_vision.core.errors import InputError
from bio_vision.core.labels import find_class_index
from bio_vision.core.lens import Lens
from bio_vision.core.records import TrackTable
from bio_vision.gaze.controller import Gaze
from bio_vision.gaze.settings import GazeSettings
from bio_vision.gaze.target_report import TargetState
from bio_vision.mounts.factory import ScaledMount
from bio_vision.mounts.settings import MOUNT_KINDS
from bio_vision.mounts.stall import StallDetector
from bio_vision.nodes.camera.joint_mount import OWN_TRAJECTORY_FRAME_ID, JointMount
from bio_vision.nodes.conversions.camera_info import msg_to_intrinsics
from bio_vision.nodes.conversions.detections import msg_to_labels
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.conversions.trajectories import get_point_times_s
from bio_vision.nodes.conversions.transforms import BASE_FRAME, VIEW_FRAME
from bio_vision.nodes.names import add_namespace_prefix, is_simulated_source, split_names
from bio_vision.nodes.runtime.base_node import GraphNode, NodeOptions
from bio_vision.nodes.runtime.services import serve_arguments, serve_set_bool
from bio_vision.nodes.runtime.subscriptions import subscribe_while
from bio_vision.nodes.runtime.topics import INTERNAL_QOS, LATCHED_QOS
from bio_vision.nodes.settings import JointSettings
from bio_vision.nodes.vap.stage import INDIVIDUALS, TRACK_TABLE
from bio_vision.nodes.vap.target_publisher import TargetPublisher

NO_MOUNT_MESSAGE = (
    f"it has no mount, so it only publishes target/; to move one, set mount to {MOUNT_KINDS}"
)
ACTION_STATUS_TOPIC = "follow_joint_trajectory/_action/status"
ACTIVE_STATUSES = (
    GoalStatus.STATUS_ACCEPTED,
    GoalStatus.STATUS_EXECUTING,
    GoalStatus.STATUS_CANCELING,
)


class FollowArguments(BaseModel, extra="forbid"):
    id: int | None = None
    name: str | None = None
    task: str | None = None


class GazeNode(GraphNode):
    def __init__(self, options: NodeOptions) -> None:
        super().__init__("gaze", options, GazeSettings, JointSettings)
        settings = self.settings
        self._has_mount = bool(settings.mount) or is_simulated_source(settings.source)
        self._is_enabled = self.saved_state.values.get("is_enabled", settings.gaze)
        if self._is_enabled and not self._has_mount:
            self.get_logger().info(self._describe_mode())
        self.stage = Gaze(settings, ())
        request = self.stage.request
        request.track_id, request.name = self.saved_state.values.get("request", (None, None))
        self._task = self.saved_state.values.get("task", settings.task)
        self._track_table_message: ImageMessage | None = None
        self._info: CameraInfo | None = None
        self._individual_names: tuple[str, ...] = ()
        self._override_interval_s = 0.0, 0.0
        """The start and end of the interval in which the user's trajectory overrides the gaze."""
        self._has_action_goal = False
        self._stall_detector = StallDetector()
        self._last_move_s = -math.inf
        self._published_state, self._state_stamp_s = "", 0.0
        serve_set_bool(self, "~/enable", self.on_enable)
        serve_arguments(self, "~/follow", FollowArguments, self.on_follow)
        frame = BASE_FRAME if self._has_mount else VIEW_FRAME
        self._target_publisher = TargetPublisher(
            self, add_namespace_prefix(self.get_namespace(), frame)
        )
        self._state_publisher = self.advertise(String, "~/state", LATCHED_QOS)
        self.subscribe(LabelInfo, "labels", self._on_labels, LATCHED_QOS)
        self.subscribe(ImageMessage, TRACK_TABLE.topic, self.on_track_table, LATCHED_QOS)
        self.subscribe(ImageMessage, INDIVIDUALS.topic, self._on_individuals, INTERNAL_QOS)
        events_qos = qos_profile_parameter_events
        self.subscribe(ParameterEvent, "/parameter_events", self._on_parameters_changed, events_qos)
        arguments = CameraInfo, "camera_info", self._on_info, qos_profile_sensor_data
        subscribe_while(self, lambda: self._is_enabled, *arguments)
        if self._has_mount:
            self._connect_mount()

    def on_enable(self, is_enabled: bool) -> str:
        self._is_enabled = is_enabled
        request = self.stage.request.track_id, self.stage.request.name
        self.saved_state.save_values(is_enabled=is_enabled, task=self._task, request=request)
        self._override_interval_s = (0.0, 0.0)
        self._has_action_goal = False
        self.stage.release_target()
        return self._describe_mode()

    def on_follow(self, arguments: FollowArguments) -> str:
        if self._track_table_message is None:
            raise InputError("the gaze has not received a frame yet")
        task, name = arguments.task, arguments.name
        # A command line cannot tell an individual's name from a class.
        if task and name is None and find_class_index(task, self._individual_names) is not None:
            task, name = None, task
        if name is not None:
            name = self._resolve_individual(name)
            if arguments.id is not None:
                raise InputError("give either an id or a name, not both")
        if (
            arguments.id is not None
            and arguments.id not in TRACK_TABLE.decode(self._track_table_message).track_id
        ):
            raise InputError(f"no object has the id {arguments.id}")
        if task is not None:
            self.stage.set_task(task)
            self._task = task
        if name is None:
            self.stage.follow_track(arguments.id)
        else:
            self.stage.follow_individual(name)
        return self.on_enable(True)

    def on_trajectory(self, message: JointTrajectory) -> None:
        if message.header.frame_id == OWN_TRAJECTORY_FRAME_ID or not self.stage.pose_history:
            return
        now = self.stage.pose_history.latest_stamp
        duration_s = max(get_point_times_s(message, self.get_time_s()), default=0)
        self._override_interval_s = now, now + duration_s + self.settings.override_s
        self.stage.release_target()
        if 0 <= now - self._last_move_s <= self.settings.response_s:
            # Our last move may have reached the controller after the user's. Resend the user's.
            message.header.frame_id = OWN_TRAJECTORY_FRAME_ID
            self._joint_mount.trajectory_publisher.publish(message)

    def on_action_status(self, message: GoalStatusArray) -> None:
        has_goal = any(goal.status in ACTIVE_STATUSES for goal in message.status_list)
        if has_goal != self._has_action_goal and self.stage.pose_history:
            now = self.stage.pose_history.latest_stamp
            self._override_interval_s = now, now + self.settings.override_s
            self.stage.release_target()
        self._has_action_goal = has_goal

    def on_track_table(self, message: ImageMessage) -> None:
        self._track_table_message, stamp = message, stamp_to_seconds(message.header.stamp)
        if not self._is_enabled or not self.stage.labels:
            self._publish_state("off" if self.stage.labels else "starting")
            self._target_publisher.publish_empty(TargetState.NONE, message.header)
            return
        if self._has_mount:
            self.stage.max_zoom = self._joint_mount.max_zoom
        else:
            self.stage.pose_history.add_pose(Pose(), stamp)
        tracks, has_pose = TRACK_TABLE.decode(message), self.stage.has_pose_for(stamp)
        is_overridden = has_pose and self._is_overridden()
        lens = self._get_lens(tracks) if has_pose else None
        move = self.stage.update(tracks, stamp, lens, self._has_mount and not is_overridden)
        self._target_publisher.publish_target(self.stage, tracks, message.header)
        if not self._has_mount:
            self._publish_state(self.stage.doing)
        elif not has_pose:
            self._publish_state("waiting for the joints")
            if self._state_stamp_s + 1 < stamp:
                self.warn(f"{self._joint_mount.missing_joints_message} at the time of the images")
        elif is_overridden:
            self._publish_state("overridden")
        else:
            try:
                self._command_mount(move)
            except InputError as error:
                self.warn(str(error))
                self._publish_state("stalled")
            else:
                self._publish_state(self.stage.doing)

    def _resolve_individual(self, name: str) -> str:
        if (index := find_class_index(name, self._individual_names)) is None:
            known_names = ", ".join(self._individual_names) or "none"
            raise InputError(f"no individual is named {name!r}; the taught ones are: {known_names}")
        return self._individual_names[index]

    def _on_individuals(self, message: ImageMessage) -> None:
        if (individuals := INDIVIDUALS.decode(message)) is not None:
            self._individual_names = tuple(individuals.names.tolist())

    def _describe_mode(self) -> str:
        if not self._is_enabled:
            return "the gaze is off"
        return "the gaze is on" if self._has_mount else f"the gaze is on: {NO_MOUNT_MESSAGE}"

    def _is_overridden(self) -> bool:
        start_s, end_s = self._override_interval_s
        return self._has_action_goal or start_s <= self.stage.pose_history.latest_stamp < end_s

    def _command_mount(self, move: Move | None) -> None:
        """Sends the move, if any. Raises InputError if the mount has stalled."""
        history = self.stage.pose_history
        if move is not None:
            self._mount.execute(move)
            self._last_move_s = history.latest_stamp
            # A simulator's own mount cannot fail: it only pauses with its frames, under load.
            # A virtual mount's window often rests at the image's edge.
            if self.settings.mount not in ("", "virtual"):
                self._stall_detector.add_command(move.goal, history.latest_stamp)
        if warning := self._stall_detector.check_pose(history.latest_pose, history.latest_stamp):
            raise InputError(warning)

    def _connect_mount(self) -> None:
        self._joint_mount = JointMount(self, self._on_pose)
        # MountController already applies the calibration scales.
        is_external = self.settings.mount == "joints"
        self._mount = (
            ScaledMount(self._joint_mount, self.settings) if is_external else self._joint_mount
        )
        if is_external:
            controller = self._joint_mount.trajectory_publisher.topic_name.rpartition("/")[0]
            status_topic = f"{controller}/{ACTION_STATUS_TOPIC}"
            self.subscribe(GoalStatusArray, status_topic, self.on_action_status, LATCHED_QOS)
        arguments = JointTrajectory, self.settings.trajectory_topic, self.on_trajectory
        subscribe_while(self, lambda: self._is_enabled, *arguments)

    def _on_pose(self, stamp: float) -> None:
        self.stage.pose_history.add_pose(self._mount.pose(), stamp)

    def _on_labels(self, message: LabelInfo) -> None:
        self.stage.labels = msg_to_labels(message)
        self._apply_task()

    def _on_parameters_changed(self, event: ParameterEvent) -> None:
        for parameter in event.changed_parameters:
            if parameter.name == "task" and event.node == self.resolve_topic_name("tracker"):
                self._task = parameter.value.string_value
                self.saved_state.save_values(task=self._task)
                self._apply_task()

    def _apply_task(self) -> None:
        try:
            self.stage.set_task(self._task if self.stage.labels else "")
        except InputError:
            # The class may yet be loaded or taught. An empty set would follow any moving object.
            self.stage.request.task_labels = set(split_names(self._task))

    def _on_info(self, message: CameraInfo) -> None:
        self._info = message

    def _get_lens(self, tracks: TrackTable) -> Lens | None:
        width, height = tracks.image_size.tolist()
        image_size = (width, height) if width and height else None
        lens = self._info and msg_to_intrinsics(self._info, self.settings.source, image_size)
        if self._info is None or lens is None:
            return None
        pose = self.stage.pose_history.interpolate_pose(stamp_to_seconds(self._info.header.stamp))
        return lens.apply_zoom(1 / pose.zoom)

    def _publish_state(self, state: str) -> None:
        if state != self._published_state and self._track_table_message is not None:
            self._published_state = state
            self._state_stamp_s = stamp_to_seconds(self._track_table_message.header.stamp)
            self._state_publisher.publish(String(data=state))
