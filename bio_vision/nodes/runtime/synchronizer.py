"""Synchronizes a stage's input messages by header stamp."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from sensor_msgs.msg import Image as ImageMessage

from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.nodes.runtime.intra_process import LocalMessage
from bio_vision.nodes.runtime.topics import DEFAULT_QOS, INTERNAL_QOS


class TopicInput(NamedTuple):
    topic: str
    deserialize: Callable[[ImageMessage], Any]
    is_feedback: bool = False
    """For an optional input: it derives from the previous frame, so the first frame has none."""

    def decode(self, message: ImageMessage | LocalMessage) -> Any:
        return message.value if isinstance(message, LocalMessage) else self.deserialize(message)


class ExactTimeSynchronizer:
    """Calls `callback(header, *inputs, optional_input)` once all `inputs` have the same stamp.

    Live, `optional_input` is the latest message since the previous call, or None. In lockstep it is
    published for every frame, if only as an empty message, and each frame waits for it.
    """

    def __init__(
        self,
        node: GraphNode,
        callback: Callable[..., None],
        inputs: Sequence[TopicInput],
        optional_input: TopicInput | None = None,
    ) -> None:
        self._callback, self._inputs, self._optional_input = callback, inputs, optional_input
        self._waits_for_optional = optional_input is not None and node.settings.lockstep
        self._queues: list[deque[ImageMessage]] = [deque(maxlen=INTERNAL_QOS.depth) for _ in inputs]
        self._optional_queue: deque[ImageMessage] = deque(
            maxlen=None if self._waits_for_optional else 1
        )
        # Live, a restarted node must not receive old frames, which would end all tracks.
        qos = INTERNAL_QOS if node.settings.lockstep else DEFAULT_QOS
        for topic_input, queue in zip(inputs, self._queues, strict=True):
            node.subscribe(ImageMessage, topic_input.topic, partial(self._on_message, queue), qos)
        if optional_input is not None:
            node.subscribe(
                ImageMessage,
                optional_input.topic,
                partial(self._on_message, self._optional_queue),
                INTERNAL_QOS,
            )
            if optional_input.is_feedback:
                self._optional_queue.append(ImageMessage())

    def dispatch(self, header: Any, *values: Any) -> None:
        """Calls the callback with one frame's decoded inputs, plus the optional input."""
        if self._optional_input is not None:
            queue = self._optional_queue
            values += (self._optional_input.decode(queue.popleft()) if queue else None,)
        self._callback(header, *values)

    def _on_message(self, queue: deque[ImageMessage], message: ImageMessage) -> None:
        queue.append(message)
        while self._optional_queue or not self._waits_for_optional:
            if not (messages := self._pop_frame()):
                return
            pairs = zip(self._inputs, messages, strict=True)
            self.dispatch(
                messages[0].header, *(topic_input.decode(matched) for topic_input, matched in pairs)
            )

    def _pop_frame(self) -> list[ImageMessage]:
        """Pops the oldest complete set of messages, and discards any older incomplete ones."""
        stamps = [[message.header.stamp for message in queue] for queue in self._queues]
        for stamp in stamps[0]:
            if all(stamp in queue_stamps for queue_stamps in stamps):
                for queue in self._queues:
                    while queue[0].header.stamp != stamp:
                        queue.popleft()
                return [queue.popleft() for queue in self._queues]
        return []
