"""Selects the camera topic of a bag."""

import re
from collections.abc import Callable, Mapping

from bio_vision.core.errors import InputError

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
VIDEO_TYPE_DEFINITIONS = {
    "foxglove_msgs/msg/CompressedVideo": (
        "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
    ),
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": (
        "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\n"
        "uint8 flags\nbool is_bigendian\nuint8[] data"
    ),
}
READABLE_TYPES = (*IMAGE_TYPES, *VIDEO_TYPE_DEFINITIONS)
CAMERA_TYPE = re.compile(
    r".*image_transport\w*/.*|.*((?<!Disparity)Image|Video|H26[45])(Frame|Packet)?"
)
"""Includes types that are not read, so that no other topic is silently read in their place."""
TRANSPORTS = ("", "compressed", "ffmpeg", "foxglove", "theora", "zstd", "compressedDepth")
"""The last name token of image_transport's topics, in order of preference."""
REPUBLISH_HINT = "play the bag, and convert the topic with `ros2 run image_transport republish`"


def select_topic(
    types_by_topic: Mapping[str, str], requested_topic: str, is_depth: Callable[[str], bool]
) -> str:
    """Return the topic to read, or raise InputError that lists the choices.

    Args:
        types_by_topic: The message type of each topic that has messages.
        requested_topic: The user's choice, with or without its transport. Empty selects the only
            camera that is not depth.
        is_depth: Whether a topic of one of IMAGE_TYPES holds depth images.
    """
    topics = sorted(topic for topic, name in types_by_topic.items() if CAMERA_TYPE.fullmatch(name))
    if not topics:
        contents = ", ".join(f"{topic} ({name})" for topic, name in types_by_topic.items())
        raise InputError(f"it holds no images; its topics: {contents or 'none'}")
    if requested_topic:
        # `ros2 bag record` keeps a name as it was typed, with or without its first slash.
        name = requested_topic.strip("/")
        candidates = [
            topic for topic in topics if name in (topic.strip("/"), _split_topic(topic)[0])
        ]
    else:
        candidates = [t for t in topics if not (types_by_topic[t] in IMAGE_TYPES and is_depth(t))]
        if not candidates:
            raise InputError(
                f"it holds only depth images; to track in them anyway, name BAG:{topics[0]}"
            )
        candidates = [topic for topic in candidates if "depth" not in topic.lower()] or candidates
    if len({_split_topic(topic)[0] for topic in candidates}) != 1:
        raise InputError(f"choose one of its images as BAG:/topic; it has {', '.join(topics)}")
    topic = min(candidates, key=lambda topic: TRANSPORTS.index(_split_topic(topic)[1]))
    if types_by_topic[topic] not in READABLE_TYPES:
        raise InputError(f"{topic} is {types_by_topic[topic]}, which is not read; {REPUBLISH_HINT}")
    return topic


def _split_topic(topic: str) -> tuple[str, str]:
    """Split into the base topic without outer slashes, and the transport."""
    base, _, transport = topic.strip("/").rpartition("/")
    return (base, transport) if base and transport in TRANSPORTS else (topic.strip("/"), "")
