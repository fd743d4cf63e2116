"""Logs one line when tracks start to flow, and one whenever their size or rate changes."""

import time

from bio_vision.cameras.address import hide_passwords
from bio_vision.core.printable import escape_unprintable
from bio_vision.nodes.runtime.base_node import GraphNode

FIRST_WINDOW_S, LATER_WINDOW_S = 2.0, 10.0
"""The rate is measured over these periods. The longer one keeps a brief load out of the log."""
MIN_RATE_FACTOR = 1.5
"""A rate is logged again once it differs from the last logged one by this factor."""


class StreamLog:
    def __init__(self, node: GraphNode, topic: str) -> None:
        """`node` publishes on `topic` for each frame, and has a watchdog."""
        self._node, self._topic = node, node.resolve_topic_name(topic)
        self._logged_rate_hz: float | None = None
        self._image_size: tuple[int, ...] | None = None
        """None before the first frame, and during a stall."""
        self._event = ""
        target = node.settings.task or "what moves"
        self._gaze_note = f"; the gaze follows {target}" if node.settings.gaze else ""
        """Only for the first line, since the gaze may be switched later."""
        self._window_start_s, self._frame_count = 0.0, 0
        # In lockstep the frames wait for every model, so their rate says nothing of the source.
        self._is_rate_monitored = not node.settings.lockstep
        if self._is_rate_monitored:
            node.periodic_callbacks.append(self._check_stall)

    def record_frame(self, image_size: tuple[int, ...]) -> None:
        now_s = time.monotonic()
        if image_size != self._image_size:
            self._event = "changed" if self._image_size and self._event != "ready" else "ready"
            self._image_size, self._logged_rate_hz = image_size, None
            self._window_start_s, self._frame_count = now_s, 0
            return
        if self._logged_rate_hz and not self._is_rate_monitored:
            return
        self._frame_count += 1
        elapsed_s, logged_hz = now_s - self._window_start_s, self._logged_rate_hz
        if elapsed_s < (LATER_WINDOW_S if logged_hz else FIRST_WINDOW_S):
            return
        rate_hz = self._frame_count / elapsed_s
        self._window_start_s, self._frame_count = now_s, 0
        if not logged_hz or max(rate_hz / logged_hz, logged_hz / rate_hz) >= MIN_RATE_FACTOR:
            settings, (width, height) = self._node.settings, image_size
            self._log(
                f"{self._event}: {settings.source}, {width}x{height} at {rate_hz:.3g} Hz, "
                f"detector {settings.detector}; tracks on {self._topic}{self._gaze_note}"
            )
            self._event, self._logged_rate_hz, self._gaze_note = "changed", rate_hz, ""

    def _check_stall(self) -> None:
        watchdog = self._node.diagnostics.watchdog
        if self._logged_rate_hz and watchdog and (stall := watchdog.check_stall("frames")):
            self._log(f"stalled: {stall} from {self._node.settings.source}")
            self._image_size = self._logged_rate_hz = None

    def _log(self, text: str) -> None:
        self._node.get_logger().info(escape_unprintable(hide_passwords(text)))
