"""A node's status for /diagnostics."""

import math
import time
from collections.abc import Callable

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from std_msgs.msg import Header

from bio_vision.cameras.address import hide_passwords
from bio_vision.nodes.conversions.stamps import stamp_to_seconds

WARNING_INTERVAL_S = 10.0
STALL_TIMEOUT_S = 3.0


class Watchdog:
    """Detects a stalled stream. The timeout grows with the last period, to allow for slow ones."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._last_event_s, self._period_s = time.monotonic(), 0.0

    def record_event(self) -> None:
        now = time.monotonic()
        self._last_event_s, self._period_s = now, now - self._last_event_s

    def check_stall(self, stream_name: str) -> str | None:
        elapsed_s = time.monotonic() - self._last_event_s
        if elapsed_s > STALL_TIMEOUT_S + min(self._period_s, 10 * STALL_TIMEOUT_S):
            return f"no {stream_name} for {elapsed_s:.0f} s"
        return None


class NodeDiagnostics:
    def __init__(self, get_time_s: Callable[[], float] | None) -> None:
        """`get_time_s` reads the clock of the frames' stamps. With None, no delay is reported."""
        self.connection_error: str | None = None
        """Why the node's device is unavailable, or None."""
        self.error_checks: list[Callable[[], str | None]] = [lambda: self.connection_error]
        """Each returns an error message, or None."""
        self.value_providers: list[Callable[[], dict[str, object]]] = []
        self.watchdog: Watchdog | None = None
        """Monitors the output, in a node that publishes for each frame."""
        self.has_subscribers = False
        self._get_time_s = get_time_s
        self._warning, self._last_warning_s = "", -math.inf
        self._logged_times_s: dict[str, float] = {}
        self.start_period()

    def expect_frames(self) -> None:
        self.watchdog = Watchdog()

    def record_frame(self, header: Header) -> None:
        """Records that the node has published its output for a frame."""
        assert self.watchdog is not None
        self.watchdog.record_event()
        self._frame_count += 1
        if self.has_subscribers and self._get_time_s is not None:
            self._delays_s.append(self._get_time_s() - stamp_to_seconds(header.stamp))

    def record_warning(self, text: str) -> bool:
        """Records a warning. Returns False if one with the same prefix was logged recently."""
        self._warning, self._last_warning_s = text, (now := time.monotonic())
        recent = {
            prefix: logged_s
            for prefix, logged_s in self._logged_times_s.items()
            if now - logged_s < WARNING_INTERVAL_S
        }
        prefix = " ".join(text.split()[:3])  # Later words may differ in every frame.
        self._logged_times_s = {prefix: now} | recent
        return prefix not in recent

    def start_period(self) -> None:
        self._frame_count, self._period_start_s = 0, time.monotonic()
        self._delays_s: list[float] = []

    def get_status(self, is_active: bool) -> DiagnosticStatus:
        """Returns the status, with the rate and mean delay since `start_period`."""
        level, text = self._get_level() if is_active else (DiagnosticStatus.OK, "inactive")
        key_values: dict[str, object] = {}
        if self.watchdog is not None:
            period_s = time.monotonic() - self._period_start_s
            key_values["rate_hz"] = f"{self._frame_count / period_s:.1f}"
        if delays_s := self._delays_s:
            key_values["delay_ms"] = f"{1000 * sum(delays_s) / len(delays_s):.1f}"
        for get_values in self.value_providers:
            key_values |= get_values()
        values = [
            KeyValue(key=key, value=_sanitize_value(value)) for key, value in key_values.items()
        ]
        return DiagnosticStatus(level=level, message=_sanitize_value(text), values=values)

    def _get_level(self) -> tuple[bytes, str]:
        for check in self.error_checks:
            if error := check():
                return DiagnosticStatus.ERROR, error
        if time.monotonic() - self._last_warning_s < WARNING_INTERVAL_S:
            return DiagnosticStatus.WARN, self._warning
        if self.watchdog and (stall := self.watchdog.check_stall("frames")):
            return DiagnosticStatus.WARN, stall
        return DiagnosticStatus.OK, "running"


def _sanitize_value(value: object) -> str:
    """Hides passwords and replaces invalid UTF-8, which a path may contain."""
    return hide_passwords(str(value)).encode(errors="replace").decode()
