"""Subscribes to a camera topic, matching its message type and reliability."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.qos import DurabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import CompressedImage
from sensor_msgs.msg import Image as ImageMessage

from bio_vision.cameras.encodings import ImageDecoder
from bio_vision.cameras.rotation import rotate_image
from bio_vision.core.arrays import Image
from bio_vision.core.errors import InputError
from bio_vision.nodes.conversions.transforms import ROTATED_FRAME
from bio_vision.nodes.names import add_namespace_prefix
from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.nodes.runtime.diagnostics import Watchdog
from bio_vision.nodes.runtime.subscriptions import LazySubscription
from bio_vision.nodes.runtime.topics import PublisherInfo, find_publisher_info

type AnyImage = ImageMessage | CompressedImage


class ImageInput:
    """Passes the source's image messages, undecoded, to a callback while `is_enabled()`."""

    def __init__(
        self,
        node: GraphNode,
        callback: Callable[[AnyImage], None],
        queue_size: int,
        is_enabled: Callable[[], bool] | None = None,
    ) -> None:
        """Without `is_enabled`, the images are the node's main input and are in its diagnostics."""
        self._node, self._callback, self._queue_size = node, callback, queue_size
        self._topic = node.settings.image_topic
        self._rotation_deg = node.settings.topic_rotation_deg
        self.driver_frame: str | None = None
        """The frame_id with which the last image was published."""
        self._decoder = ImageDecoder()
        self._watchdog = Watchdog()
        self._sequence_number: int | None = None
        self._undecoded_count = self._dropped_count = 0
        self._publisher_count = 0
        LazySubscription(
            node,
            lambda: (not is_enabled or is_enabled()) and self.find_publisher(),
            self._subscribe,
        )
        if is_enabled is None:
            node.diagnostics.value_providers.append(lambda: {"dropped_frames": self._dropped_count})
            node.diagnostics.error_checks.append(
                partial(self._watchdog.check_stall, f"images on {self._topic}")
            )

    def decode_image(self, message: AnyImage) -> Image | None:
        """Returns the rotated BGR image. Warns and returns None if it cannot be decoded."""
        self._dropped_count += max(self._undecoded_count - 1, 0)
        self._undecoded_count = 0
        try:
            return rotate_image(self._decoder(message), self._rotation_deg)
        except InputError as error:
            self._dropped_count += 1
            self._node.warn(f"dropping a frame of {self._topic}: {error}")
            return None

    def find_publisher(self) -> PublisherInfo | None:
        """Returns the topic's publishers, preferring raw to compressed. None if there are none."""
        compressed = f"{self._topic.removesuffix('/compressed')}/compressed"
        for topic in (compressed,) if self._node.settings.compressed else (self._topic, compressed):
            for message_type in (ImageMessage, CompressedImage):
                if publisher_info := find_publisher_info(self._node, message_type, topic):
                    self._publisher_count = publisher_info.publisher_count
                    return publisher_info
        return None

    def _subscribe(self, publisher_info: PublisherInfo) -> Subscription:
        qos = publisher_info.get_qos(self._queue_size)
        if self._node.settings.lockstep:
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        self._sequence_number = None
        return self._node.subscribe(
            publisher_info.message_type, publisher_info.topic, self._on_message, qos
        )

    def _on_message(self, message: AnyImage, message_info: dict[str, Any]) -> None:
        # Frames lost in transit or replaced in the queue leave a gap in the sequence numbers.
        previous = self._sequence_number
        current = self._sequence_number = message_info["publication_sequence_number"]
        has_sequence_numbers = previous and current and self._publisher_count == 1
        self._undecoded_count += max(current - previous, 1) if has_sequence_numbers else 1
        self._watchdog.record_event()
        self.driver_frame = message.header.frame_id
        if self._rotation_deg and self.driver_frame:
            message.header.frame_id = add_namespace_prefix(
                self._node.get_namespace(), ROTATED_FRAME
            )
        self._callback(message)
