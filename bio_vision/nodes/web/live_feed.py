"""Sends the page each frame, with its tracks and the recent detector calls."""

from collections import deque
from functools import partial

import numpy as np
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from bio_vision.nodes.conversions.detections import msg_to_regions, msg_to_tracks
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.nodes.runtime.image_input import AnyImage
from bio_vision.nodes.runtime.subscriptions import subscribe_while
from bio_vision.nodes.vap.frame_matcher import FrameMatcher
from bio_vision.web.frames import encode_frame
from bio_vision.web.server import PageServer

CALL_HISTORY_LENGTH = 8
"""Each frame repeats this many calls, for a browser that has dropped the frames between."""

type TrackMessages = tuple[Detection2DArray, ImageMessage | None]
"""A frame's `tracks` and `tracks/motion`."""


class LiveFeed:
    """Only collects messages. They are converted in the server's thread, if they are sent."""

    def __init__(self, node: GraphNode, server: PageServer) -> None:
        self._server = server
        self.matcher = FrameMatcher(node, server.has_video_viewers, self._publish_frame)
        self._tracks: Detection2DArray | None = None
        self._motion: ImageMessage | None = None
        self._calls: deque[dict[str, object]] = deque(maxlen=CALL_HISTORY_LENGTH)
        for arguments in (
            (Detection2DArray, "detector_calls", self._on_detector_call),
            (Detection2DArray, "tracks", self._on_tracks),
            (ImageMessage, "tracks/motion", self._on_motion),
        ):
            subscribe_while(node, server.has_video_viewers, *arguments)

    def _on_detector_call(self, message: Detection2DArray) -> None:
        stamp_s = stamp_to_seconds(message.header.stamp)
        self._calls.append({"stamp": stamp_s, "regions": msg_to_regions(message).tolist()})

    def _on_tracks(self, message: Detection2DArray) -> None:
        if self._tracks is not None:  # A replacement tracker may publish no motion.
            self.matcher.add_result((self._tracks, None), self._tracks.header)
        self._tracks = message
        self._pair_messages()

    def _on_motion(self, message: ImageMessage) -> None:
        self._motion = message
        self._pair_messages()

    def _pair_messages(self) -> None:
        tracks, motion = self._tracks, self._motion
        if tracks is not None and motion is not None and tracks.header.stamp == motion.header.stamp:
            self._tracks = self._motion = None
            self.matcher.add_result((tracks, motion), tracks.header)

    def _publish_frame(self, image: AnyImage, messages: TrackMessages, _: Header) -> None:
        self._server.publish_frame(partial(self._encode_frame, image, messages, list(self._calls)))

    def _encode_frame(
        self, message: AnyImage, messages: TrackMessages, calls: list[dict[str, object]]
    ) -> bytes | None:
        if (image := self.matcher.decode_image(message)) is None:
            return None
        overlay = {
            "stamp": stamp_to_seconds(messages[0].header.stamp),
            "tracks": _describe_tracks(*messages),
            "calls": calls,
        }
        return encode_frame(image, overlay)


def _describe_tracks(message: Detection2DArray, motion: ImageMessage | None) -> list[dict]:
    rows = np.frombuffer(motion.data if motion else b"", np.float32).reshape(-1, 4).tolist()
    motion_by_id = {
        int(track_id): {"velocity": velocity, "seen": bool(is_measured)}
        for track_id, *velocity, is_measured in rows
    }
    return [vars(track) | motion_by_id.get(track.id, {}) for track in msg_to_tracks(message)]
