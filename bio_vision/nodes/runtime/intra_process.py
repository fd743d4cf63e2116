"""Passes per-frame records between the nodes of one process without DDS, which rclpy cannot do.

The publishers and subscriptions still exist in the ROS graph, for the nodes of other processes.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy
from rclpy.subscription import Subscription
from std_msgs.msg import Header


class LocalMessage(NamedTuple):
    """A message that was never serialized. Subscribers share `value`, and must not modify it."""

    header: Header
    value: Any


@dataclass(frozen=True)
class _Inbox:
    topic: str
    callback: Callable[[LocalMessage], None]
    messages: deque[LocalMessage]
    is_paused: Callable[[], bool]


class IntraProcessBus:
    def __init__(self) -> None:
        self._inboxes: dict[Subscription, _Inbox] = {}
        self._histories: dict[str, deque[LocalMessage]] = {}
        """The last messages of each topic that is published on the bus."""

    def add_topic(self, topic: str, depth: int) -> None:
        self._histories[topic] = deque(maxlen=depth)

    def add_subscription(
        self,
        subscription: Subscription,
        callback: Callable[[LocalMessage], None],
        is_paused: Callable[[], bool],
    ) -> None:
        """Messages stay queued while `is_paused()`, up to the subscription's depth."""
        topic, qos = subscription.topic_name, subscription.qos_profile
        is_latched = qos.durability == DurabilityPolicy.TRANSIENT_LOCAL
        history = self._histories.get(topic, ()) if is_latched else ()
        self._inboxes[subscription] = _Inbox(topic, callback, deque(history, qos.depth), is_paused)

    def remove_subscription(self, subscription: Subscription) -> None:
        self._inboxes.pop(subscription, None)

    def is_delivered_locally(self, subscription: Subscription) -> bool:
        """Whether the executor must ignore the subscription's DDS messages, which are copies."""
        inbox = self._inboxes.get(subscription)
        return inbox is not None and inbox.topic in self._histories

    def enqueue_message(self, topic: str, message: LocalMessage) -> int:
        """Returns the number of subscriptions that will receive `message`."""
        self._histories[topic].append(message)
        inboxes = [inbox for inbox in self._inboxes.values() if inbox.topic == topic]
        for inbox in inboxes:
            inbox.messages.append(message)
        return len(inboxes)

    def deliver_messages(self) -> None:
        """Runs callbacks until no message is queued, those that they publish included."""
        while ready := [
            inbox for inbox in self._inboxes.values() if inbox.messages and not inbox.is_paused()
        ]:
            for inbox in ready:
                inbox.callback(inbox.messages.popleft())


class IntraProcessPublisher:
    """Publishes on `bus`, and also by DDS if another process may need the message.

    Args:
        encode: Converts a value and a header to the message of `publisher`.
        latches_first: Whether DDS always keeps the first message. In lockstep, a node that starts
            late in another process would otherwise wait forever for the first frame.
    """

    def __init__(
        self,
        bus: IntraProcessBus,
        publisher: Publisher,
        encode: Callable[[Any, Header], Any],
        latches_first: bool,
    ) -> None:
        self._bus, self._publisher, self._encode = bus, publisher, encode
        self._topic, self._must_latch = publisher.topic_name, latches_first
        bus.add_topic(self._topic, publisher.qos_profile.depth)

    def publish(self, value: Any, header: Header) -> None:
        local_count = self._bus.enqueue_message(self._topic, LocalMessage(header, value))
        is_local_only = 0 < local_count == self._publisher.get_subscription_count()
        if self._must_latch or not is_local_only:
            self._publisher.publish(self._encode(value, header))
        self._must_latch = False
