"""Connects attention to an external detector node, in place of the built-in detector."""

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from bio_vision.core.arrays import Image
from bio_vision.core.labels import get_coco_labels
from bio_vision.nodes.conversions.images import image_to_msg
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.names import split_names
from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.nodes.runtime.topics import has_subscribers
from bio_vision.nodes.vap.stage import parse_external_detections
from bio_vision.vap.attention.detector import MAX_EXTERNAL_LATENCY_S, ExternalDetector


class DetectorBridge:
    def __init__(self, node: GraphNode, topic: str) -> None:
        self._node, self._topic = node, topic
        names = tuple(split_names(node.settings.detector_classes))
        self.detector = ExternalDetector(names or get_coco_labels(), self._request_detection)
        self.frame: tuple[Image, Header] | None = None
        """The frame that attention is processing."""
        self._request_publisher = node.advertise(ImageMessage, "image_salient")
        node.subscribe(Detection2DArray, self._topic, self._on_detections, qos_profile_sensor_data)

    def _request_detection(self) -> None:
        if self.frame and has_subscribers(self._request_publisher):
            self._request_publisher.publish(image_to_msg(*self.frame))

    def _on_detections(self, message: Detection2DArray) -> None:
        if self.frame is None:
            return
        (image, header), stamp = self.frame, stamp_to_seconds(message.header.stamp)
        if abs(stamp_to_seconds(header.stamp) - stamp) > MAX_EXTERNAL_LATENCY_S:
            self._node.warn(f"ignoring {self._topic}: its stamps match no recent image")
        image_size = image.shape[1], image.shape[0]
        observations = parse_external_detections(
            self._node, self._topic, message, self.detector.labels, image_size
        )
        if observations is None:
            return
        has_known_class = observations.scores.any(1)
        if not has_known_class.all():
            self._node.warn(f"{self._topic} has classes that are not in detector_classes")
        self.detector.add_detections(
            stamp, observations.boxes[has_known_class], observations.scores[has_known_class]
        )
