"""QoS profiles and publisher discovery."""

from dataclasses import dataclass, field

from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

DISCOVERY_TIMEOUT_S = 5.0
"""A warning is logged if an expected publisher or subscriber is still missing after this time."""

TRACK_TABLE_TOPIC = "_internal/object_files"

DEFAULT_QOS = QoSProfile(depth=10)
LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
INTERNAL_QOS = QoSProfile(depth=5, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""For internal topics. Transient local, so that a node that starts late misses no frame."""
LOCKSTEP_TRACKS_QOS = QoSProfile(depth=1000, durability=DurabilityPolicy.TRANSIENT_LOCAL)
"""`tracks` in lockstep, so that a recorder that DDS matches late still gets every frame."""


@dataclass(frozen=True)
class PublisherInfo:
    """The message type and reliability of the publishers of an image topic."""

    message_type: type
    topic: str
    is_reliable: bool
    publisher_count: int = field(compare=False)

    def get_qos(self, depth: int) -> QoSProfile:
        """Matches the publishers' reliability: best-effort loses an image with any one fragment."""
        policy = ReliabilityPolicy.RELIABLE if self.is_reliable else ReliabilityPolicy.BEST_EFFORT
        return QoSProfile(depth=depth, reliability=policy)


def find_publisher_info(node: Node, message_type: type, topic: str) -> PublisherInfo | None:
    is_reliable = [
        publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE
        for publisher in node.get_publishers_info_by_topic(topic)
        if publisher.topic_type == f"sensor_msgs/msg/{message_type.__name__}"
    ]
    return (
        PublisherInfo(message_type, topic, all(is_reliable), len(is_reliable))
        if is_reliable
        else None
    )


def has_subscribers(publisher: Publisher) -> bool:
    """Whether a message can reach a subscriber, now or later from the lockstep history."""
    return publisher.qos_profile is LOCKSTEP_TRACKS_QOS or publisher.get_subscription_count() > 0
