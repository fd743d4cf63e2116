"""Subscribes to a depth camera, and aligns its images with the color camera's."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from rclpy.qos import qos_profile_sensor_data
from rclpy.subscription import Subscription
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, CompressedImage
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header

from bio_vision.cameras.encodings import decode_depth
from bio_vision.cameras.rotation import get_roll_matrix, rotate_image
from bio_vision.core.arrays import Floats
from bio_vision.core.errors import InputError
from bio_vision.core.lens import Lens
from bio_vision.depth.registration import is_same_viewpoint, register_depth
from bio_vision.depth.transforms import RigidTransform, TransformBuffer
from bio_vision.nodes.conversions.camera_info import (
    REQUIRED_CALIBRATION,
    get_info_topic,
    msg_to_intrinsics,
    rotate_camera_info,
)
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.nodes.runtime.image_input import AnyImage
from bio_vision.nodes.runtime.subscriptions import LazySubscription, subscribe_while
from bio_vision.nodes.runtime.topics import PublisherInfo, find_publisher_info

QUEUE_SIZE = 5
MAX_ASPECT_ERROR = 0.02
REMEDY = (
    "or set depth_topic to depth that is aligned with the color image "
    "(RealSense: aligned_depth_to_color/image_raw, with align_depth.enable:=true)"
)


class DepthInput:
    def __init__(
        self,
        node: GraphNode,
        transforms: TransformBuffer,
        callback: Callable[[AnyImage], None],
        is_enabled: Callable[[], bool],
    ) -> None:
        """Passes each message of `depth_topic` to `callback`, while `is_enabled()`."""
        self._node, self._transforms, self._callback = node, transforms, callback
        self._topic = node.settings.depth_topic
        self._rotation_deg = node.settings.rotate
        self._roll = Rotation.from_matrix(get_roll_matrix(self._rotation_deg))
        self._info: CameraInfo | None = None
        self._info_topic = get_info_topic(node.resolve_topic_name(self._topic))
        # Our own camera_info describes the color image.
        if self._info_topic != node.resolve_topic_name("camera_info"):
            arguments = CameraInfo, self._info_topic, self._on_info, qos_profile_sensor_data
            subscribe_while(node, is_enabled, *arguments)
        message_type = CompressedImage if self._topic.endswith("/compressedDepth") else ImageMessage
        find_publisher = partial(find_publisher_info, node, message_type, self._topic)
        LazySubscription(node, lambda: is_enabled() and find_publisher(), self._subscribe)

    def align_depth(
        self, message: AnyImage, color_header: Header, color_lens: Lens, color_size: tuple[int, int]
    ) -> Floats:
        """Returns depth in metres over the color image. Raises InputError if registration fails."""
        depth_m = rotate_image(decode_depth(message), self._rotation_deg)
        height, width = depth_m.shape
        lens = self._info and msg_to_intrinsics(self._info, self._topic, (width, height))
        depth_to_color = self._lookup_extrinsics(message.header, color_header)
        if lens is not None:
            return register_depth(depth_m, lens, depth_to_color, color_lens, color_size)
        aspect_error = abs(np.log(width / height * color_size[1] / color_size[0]))
        if not is_same_viewpoint(depth_to_color) or aspect_error > MAX_ASPECT_ERROR:
            raise InputError(
                f"{self._topic} ({width}x{height}, frame {message.header.frame_id!r}) is not "
                f"aligned with the color image: publish {self._info_topic} with "
                f"{REQUIRED_CALIBRATION}, {REMEDY}"
            )
        return depth_m

    def _lookup_extrinsics(self, depth_header: Header, color_header: Header) -> RigidTransform:
        """The optical frame of the rotated depth image, in that of the rotated color image."""
        depth_frame, color_frame = depth_header.frame_id, color_header.frame_id
        if not color_frame or depth_frame in ("", color_frame):
            return RigidTransform.identity(color_frame)
        stamp_s = stamp_to_seconds(color_header.stamp)
        if transform := self._transforms.lookup_transform(depth_frame, stamp_s, color_frame):
            return replace(transform, rotation=transform.rotation * self._roll.inv())
        raise InputError(
            f"{self._topic} is in frame {depth_frame!r}, not {color_frame!r}: publish the "
            f"transform between them on /tf or /tf_static, {REMEDY}"
        )

    def _subscribe(self, publisher_info: PublisherInfo) -> Subscription:
        return self._node.subscribe(
            publisher_info.message_type,
            publisher_info.topic,
            self._callback,
            publisher_info.get_qos(QUEUE_SIZE),
        )

    def _on_info(self, message: CameraInfo) -> None:
        self._info = rotate_camera_info(message, self._rotation_deg)
