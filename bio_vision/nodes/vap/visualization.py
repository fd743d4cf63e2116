"""Publishes the annotated image and the RViz markers, while they have subscribers."""

import math
from collections.abc import Sequence
from functools import partial

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header
from vision_msgs.msg import Classification
from visualization_msgs.msg import MarkerArray

from bio_vision.core.arrays import Floats
from bio_vision.core.lens import Lens
from bio_vision.core.records import Track
from bio_vision.drawing import annotate
from bio_vision.nodes.conversions.camera_info import msg_to_intrinsics
from bio_vision.nodes.conversions.images import image_to_jpeg_msg, image_to_msg
from bio_vision.nodes.conversions.markers import tracks_to_markers
from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.nodes.runtime.image_input import AnyImage
from bio_vision.nodes.runtime.subscriptions import subscribe_while
from bio_vision.nodes.runtime.topics import LATCHED_QOS, has_subscribers
from bio_vision.nodes.vap.frame_matcher import FrameMatcher

DEFAULT_FIELD_OF_VIEW_RAD = math.radians(60)
JPEG_QUALITY = 85


class VisualizationPublisher:
    def __init__(self, node: GraphNode) -> None:
        self._annotated_publisher = node.advertise(ImageMessage, "image_annotated")
        self._jpeg_publisher = node.advertise(CompressedImage, "image_annotated/compressed")
        self._markers_publisher = node.advertise(MarkerArray, "markers")
        self._scene: tuple[str, float] | None = None
        self._lens: Lens | None = None
        self._matcher = FrameMatcher(node, self._needs_image, self._publish_annotated_image)
        scene_arguments = Classification, "scene", self._on_scene, LATCHED_QOS
        subscribe_while(node, self._needs_image, *scene_arguments)
        self._source = node.settings.source
        info_arguments = CameraInfo, "camera_info", self._on_camera_info, qos_profile_sensor_data
        subscribe_while(node, partial(has_subscribers, self._markers_publisher), *info_arguments)

    @property
    def is_subscribed(self) -> bool:
        return self._needs_image() or has_subscribers(self._markers_publisher)

    def publish_tracks(self, tracks: Sequence[Track], image_size: Floats, header: Header) -> None:
        if has_subscribers(self._markers_publisher):
            width, height = image_size.tolist()
            focal_px = width / 2 / math.tan(DEFAULT_FIELD_OF_VIEW_RAD / 2)
            lens = self._lens or Lens.from_focal_length(focal_px, (width, height))
            self._markers_publisher.publish(tracks_to_markers(tracks, lens, header))
        self._matcher.add_result(tracks, header)

    def _needs_image(self) -> bool:
        return has_subscribers(self._annotated_publisher) or has_subscribers(self._jpeg_publisher)

    def _on_scene(self, message: Classification) -> None:
        self._scene = next(((result.class_id, result.score) for result in message.results), None)

    def _on_camera_info(self, message: CameraInfo) -> None:
        self._lens = msg_to_intrinsics(message, self._source)

    def _publish_annotated_image(
        self, message: AnyImage, tracks: Sequence[Track], header: Header
    ) -> None:
        if (image := self._matcher.decode_image(message)) is None:
            return
        image = annotate(image, tracks, self._scene)
        if has_subscribers(self._annotated_publisher):
            self._annotated_publisher.publish(image_to_msg(image, header))
        if has_subscribers(self._jpeg_publisher):
            self._jpeg_publisher.publish(image_to_jpeg_msg(image, JPEG_QUALITY, header))
