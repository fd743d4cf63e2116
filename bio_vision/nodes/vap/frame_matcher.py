"""Pairs a frame's results with its image, for the nodes that show them together."""

from collections import deque
from collections.abc import Callable

from std_msgs.msg import Header

from bio_vision.core.arrays import Image
from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.nodes.runtime.image_input import AnyImage, ImageInput
from bio_vision.nodes.runtime.remote_parameter import RemoteParameter
from bio_vision.vap.attention.ignore_mask import IgnoreMask

IMAGE_BUFFER_SIZE = 15


class FrameMatcher[Result]:
    """Subscribes to the images while `is_enabled()`. Either half of a pair may arrive first."""

    def __init__(
        self,
        node: GraphNode,
        is_enabled: Callable[[], bool],
        on_match: Callable[[AnyImage, Result, Header], None],
    ) -> None:
        self._on_match = on_match
        self._recent_images: deque[AnyImage] = deque(maxlen=IMAGE_BUFFER_SIZE)
        self._pending: tuple[Result, Header] | None = None
        self._image_input = ImageInput(node, self._on_image, IMAGE_BUFFER_SIZE, is_enabled)
        self.ignore = RemoteParameter(node, "attention", "ignore")

    def add_result(self, result: Result, header: Header) -> None:
        self._pending = result, header
        self._match_pending()

    def decode_image(self, message: AnyImage) -> Image | None:
        """Returns the image with its ignored regions masked, or None if it cannot be decoded."""
        image = self._image_input.decode_image(message)
        return None if image is None else IgnoreMask(self.ignore.value).apply(image)

    def _on_image(self, message: AnyImage) -> None:
        self._recent_images.append(message)
        self._match_pending()

    def _match_pending(self) -> None:
        if self._pending is None:
            return
        result, header = self._pending
        stamps = [message.header.stamp for message in self._recent_images]
        if header.stamp in stamps:
            for _ in range(stamps.index(header.stamp) + 1):
                message = self._recent_images.popleft()
        elif stamps and not any(stamp.sec or stamp.nanosec for stamp in stamps):
            message = self._recent_images.pop()  # Without stamps, use the newest image.
        else:
            return
        self._pending = None
        self._on_match(message, result, header)
