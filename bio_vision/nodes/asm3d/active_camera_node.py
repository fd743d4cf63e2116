"""The active_camera node: runs ASM-3D on a camera that orbits an object on one or two joints."""

import math

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image as ImageMessage
from sensor_msgs.msg import JointState
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory
from vision_msgs.msg import Classification, LabelInfo, ObjectHypothesis

from bio_vision.asm3d.controller import SearchController
from bio_vision.asm3d.searcher import Decision
from bio_vision.core.errors import InputError
from bio_vision.nodes.asm3d.orbit_node import OrbitNode
from bio_vision.nodes.asm3d.search_progress import SearchProgressPublisher
from bio_vision.nodes.asm3d.search_tasks import FaceTask, PartTask
from bio_vision.nodes.asm3d.settings import SearchSettings
from bio_vision.nodes.conversions.detections import classification_to_msg, labels_to_msg
from bio_vision.nodes.conversions.images import image_to_msg
from bio_vision.nodes.conversions.orbit import orbit_pose_to_msg
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.conversions.trajectories import move_to_msg
from bio_vision.nodes.names import NOT_FOUND, add_namespace_prefix
from bio_vision.nodes.runtime.base_node import NodeOptions
from bio_vision.nodes.runtime.image_input import AnyImage, ImageInput
from bio_vision.nodes.runtime.services import serve_trigger
from bio_vision.nodes.runtime.topics import INTERNAL_QOS, LATCHED_QOS, has_subscribers

WAIT_WARNING_DELAY_S = 5.0
HALT_DURATION_S = 0.1


class ActiveCameraNode(OrbitNode):
    def __init__(self, options: NodeOptions) -> None:
        super().__init__("active_camera", options, SearchSettings)
        self._task = (PartTask if self.settings.has_parts else FaceTask)(self.settings)
        self._joint_names = self.settings.get_joint_names(self.get_namespace())
        self._frame_id = self.settings.object_frame or add_namespace_prefix(
            self.get_namespace(), "base"
        )
        self._controller: SearchController | None = None
        self._pose_rad: list[float] = []
        self._warn_after_s = math.inf

        self._trajectory_publisher = self.advertise(
            JointTrajectory, self.get_camera_topic("joint_trajectory")
        )
        self._result_publisher = self.advertise(Classification, "search_result", LATCHED_QOS)
        self._face_pose_publisher = self.advertise(PoseStamped, "face_pose", LATCHED_QOS)
        self._step_publisher = self.advertise(Classification, "search_step", INTERNAL_QOS)
        self._view_publisher = self.advertise(ImageMessage, "search_view")
        self._glimpse_publisher = self.advertise(ImageMessage, "glimpse")
        self._progress = SearchProgressPublisher(self, self._joint_names)
        self._labels_publisher = self.advertise(LabelInfo, "search_labels", LATCHED_QOS)
        self._labels_publisher.publish(labels_to_msg(self._task.classes))
        self._image_input = ImageInput(self, self.on_image, 1)
        self.subscribe(
            JointState,
            self.get_camera_topic("joint_states"),
            self.on_joints,
            qos_profile_sensor_data,
        )
        serve_trigger(self, "search", self.on_search)
        serve_trigger(self, "cancel", self.on_cancel)
        self.periodic_callbacks.append(self._check_progress)
        if self.settings.autostart:
            self.on_search()

    def close(self) -> None:
        if self._controller is not None:
            self._cancel_search()

    def on_search(self) -> str:
        searcher = self._task.start_search()
        self._labels_publisher.publish(labels_to_msg(self._task.classes))
        self._controller = SearchController(self.settings, searcher, self.get_time_s())
        self._step_publisher.publish(self._build_empty_result())
        self._warn_after_s = self.get_time_s() + WAIT_WARNING_DELAY_S
        self._progress.reset()
        return "searching"

    def on_cancel(self) -> str:
        if self._controller is None:
            raise InputError("no search is running")
        self._cancel_search()
        return "cancelled"

    def on_joints(self, message: JointState) -> None:
        if not set(self._joint_names) <= set(message.name):
            return
        pose, velocity = np.zeros((2, 2))
        for reading, values in ((pose, message.position), (velocity, message.velocity)):
            values_by_name = dict(zip(message.name, values, strict=False))
            reading[: len(self._joint_names)] = [
                values_by_name.get(joint, math.nan) for joint in self._joint_names
            ]
        if not np.isfinite(pose).all():  # ros2_control reports NaN for what it does not measure.
            return
        if len(self._joint_names) == 1 and self.settings.has_parts:
            pose[1] = math.radians(self.settings.min_elevation)
        self._pose_rad = pose.tolist()
        if self._controller is not None:
            self._controller.on_joints(
                pose, np.nan_to_num(velocity), self._get_stamp_s(message.header)
            )

    def on_image(self, message: AnyImage) -> None:
        if self._controller is None or not self._controller.can_use_view(
            self._get_stamp_s(message.header)
        ):
            return
        if (
            not has_subscribers(self._trajectory_publisher)
            or (image := self._image_input.decode_image(message)) is None
        ):
            return
        self._warn_after_s = math.inf
        if has_subscribers(self._view_publisher):
            self._view_publisher.publish(image_to_msg(image, message.header))
        if has_subscribers(self._glimpse_publisher):
            glimpse = self._task.draw_glimpse(image)
            self._glimpse_publisher.publish(image_to_msg(glimpse, message.header))
        self._progress.publish_view(image, self._pose_rad, message.header)
        decision, move = self._controller.on_view(image, self.get_time_s())
        names = (*self._task.classes, NOT_FOUND)
        self._step_publisher.publish(
            classification_to_msg(decision.probabilities, names, message.header)
        )
        if move is None:
            self._publish_result(decision, message.header)
        else:
            self._trajectory_publisher.publish(
                move_to_msg(self._joint_names, move.goal_rad.tolist(), move.duration_s)
            )

    def _publish_result(self, decision: Decision, header: Header) -> None:
        self._controller = None
        if decision.face_rad is not None:
            pose = orbit_pose_to_msg(decision.face_rad, self.settings.face_radius)
            pose_header = Header(stamp=header.stamp, frame_id=self._frame_id)
            self._face_pose_publisher.publish(PoseStamped(header=pose_header, pose=pose))
        if decision.is_found:
            scores = decision.probabilities[:-1]
            result = classification_to_msg(scores, self._task.classes, header)
        else:
            score = float(decision.probabilities[-1])
            hypothesis = ObjectHypothesis(class_id=NOT_FOUND, score=score)
            result = Classification(header=header, results=[hypothesis])
        self._result_publisher.publish(result)
        self.get_logger().info(f"{result.results[0].class_id}, after {decision.view_count} views")

    def _cancel_search(self) -> None:
        """Stops the mount, and publishes an empty result to unblock any waiting client."""
        self._controller = None
        if self._pose_rad:  # ros2_control refuses a trajectory without points.
            self._trajectory_publisher.publish(
                move_to_msg(self._joint_names, self._pose_rad, HALT_DURATION_S)
            )
        self._result_publisher.publish(self._build_empty_result())

    def _build_empty_result(self) -> Classification:
        return Classification(header=Header(stamp=self.get_clock().now().to_msg()))

    def _check_progress(self) -> None:
        joints = " and ".join(self._joint_names)
        if self._controller is not None and self._controller.is_overdue(self.get_time_s()):
            self.get_logger().error(
                f"cancelling the search: no image arrived at the goal of {joints}"
            )
            self._cancel_search()
        elif self._controller is not None and self.get_time_s() > self._warn_after_s:
            self.warn(
                f"waiting for {joints} at rest on {self.get_camera_topic('joint_states')}, "
                f"a later image on "
                f"{self.settings.image_topic}, and a subscriber to "
                f"{self.get_camera_topic('joint_trajectory')}"
            )

    def _get_stamp_s(self, header: Header) -> float:
        return stamp_to_seconds(header.stamp) or self.get_time_s()
