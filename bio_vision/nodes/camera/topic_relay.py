"""Republishes another node's camera topics on demand. Attention subscribes to them directly."""

import time
from functools import partial

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo
from sensor_msgs.msg import Image as ImageMessage
from tf2_msgs.msg import TFMessage

from bio_vision.core.errors import InputError
from bio_vision.nodes.camera.mount_controller import MountController
from bio_vision.nodes.conversions.camera_info import get_info_topic, rotate_camera_info
from bio_vision.nodes.conversions.images import image_to_msg
from bio_vision.nodes.conversions.transforms import ROTATED_FRAME, build_optical_view_transforms
from bio_vision.nodes.names import add_namespace_prefix
from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.nodes.runtime.image_input import AnyImage, ImageInput
from bio_vision.nodes.runtime.subscriptions import subscribe_while
from bio_vision.nodes.runtime.topics import DISCOVERY_TIMEOUT_S, LATCHED_QOS, has_subscribers


class TopicRelay:
    def __init__(self, node: GraphNode, controller: MountController | None) -> None:
        self._node, self._controller = node, controller
        self._topic = node.resolve_topic_name(node.settings.image_topic)
        self._rotation_deg = node.settings.rotate
        self._static_tf_publisher = node.advertise(TFMessage, "/tf_static", LATCHED_QOS)
        self._linked_frame = ""
        self._image_input = ImageInput(node, self._on_image, 1, self._needs_images)
        self._warn_after_s = time.monotonic() + DISCOVERY_TIMEOUT_S
        node.periodic_callbacks.append(self._check_publisher)
        raw_topic = self._topic.removesuffix("/compressed")
        self._can_republish = raw_topic != node.resolve_topic_name("image_raw")
        if self._can_republish:
            self._image_publisher = node.advertise(ImageMessage, "image_raw")
        driver_info_topic = get_info_topic(self._topic)
        if driver_info_topic != node.resolve_topic_name("camera_info"):
            self._info_publisher = node.advertise(CameraInfo, "camera_info")
            arguments = CameraInfo, driver_info_topic, self._on_info, qos_profile_sensor_data
            subscribe_while(node, partial(has_subscribers, self._info_publisher), *arguments)
        elif self._rotation_deg:
            raise InputError(
                f"rotate must publish {driver_info_topic}, which the driver already does: "
                "launch in another namespace than the driver's"
            )

    def _on_info(self, message: CameraInfo) -> None:
        if self._controller is not None:  # The driver's calibration excludes our zoom.
            message.k[[0, 4]] *= self._controller.pose.zoom
            message.p[[0, 5]] *= self._controller.pose.zoom
        if self._rotation_deg:
            message = rotate_camera_info(message, self._rotation_deg)
            message.header.frame_id = add_namespace_prefix(
                self._node.get_namespace(), ROTATED_FRAME
            )
        self._info_publisher.publish(message)

    def _needs_images(self) -> bool:
        """The first image is always read, for its frame_id."""
        return self._image_input.driver_frame is None or self._is_republishing()

    def _is_republishing(self) -> bool:
        return self._can_republish and has_subscribers(self._image_publisher)

    def _on_image(self, message: AnyImage) -> None:
        if (frame := self._image_input.driver_frame) and frame != self._linked_frame:
            self._linked_frame, namespace = frame, self._node.get_namespace()
            transforms = build_optical_view_transforms(namespace, frame, self._rotation_deg)
            self._static_tf_publisher.publish(transforms)
        if (
            self._is_republishing()
            and (image := self._image_input.decode_image(message)) is not None
        ):
            self._image_publisher.publish(image_to_msg(image, message.header))

    def _check_publisher(self) -> None:
        if time.monotonic() > self._warn_after_s and self._image_input.find_publisher() is None:
            self._node.warn(f"waiting for images on {self._topic}")
