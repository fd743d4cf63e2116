"""Live sources, which drop frames for a slow reader and reconnect after a failure."""

import atexit
import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

from bio_vision.cameras.source import Frame, Source
from bio_vision.core.errors import InputError

log = logging.getLogger(__name__)

RETRY_INTERVAL_S = 1.0
CLOSE_TIMEOUT_S = 1.0
EXIT_TIMEOUT_S = 15.0
"""Exceeds the read timeout of a stalled camera."""
MAX_CLOCK_LAG_S = 1.0
"""The camera's stamps are resynchronized when they lag the monotonic clock by more."""


@dataclass(frozen=True)
class Connection:
    """One connection to a camera. If it is lost, `frames` raises InputError or ends."""

    frames: Iterable[Frame]
    rate_hz: float
    is_finite: bool = False
    """True for a recording, whose end is not an error."""
    pixel_aspect_ratio: float = 1.0


class LiveSource(Source):
    """Reads in a thread and keeps only the latest frame.

    The constructor raises if the first connection gives no frame. Later failures are retried
    indefinitely.
    """

    live = True

    def __init__(
        self, name: str, connect: Callable[[], AbstractContextManager[Connection]]
    ) -> None:
        self.name, self._connect = name, connect
        self._condition = threading.Condition()
        self._close_event = threading.Event()
        self._latest_frame: Frame | None = None
        self._first_frame_s: float | None = None
        self._stamp = -math.inf
        self._has_ended = False
        self._last_error = InputError(f"cannot read {name}: it sends no frames")
        self._reader = threading.Thread(target=self._run_reader, name="camera", daemon=True)
        atexit.register(self._stop_before_exit)
        self._reader.start()
        with self._condition:
            self._condition.wait_for(lambda: self._latest_frame or self._has_ended)
        if self._latest_frame is None:
            raise self._last_error

    def __iter__(self) -> Iterator[Frame]:
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._latest_frame or self._has_ended)
                frame, self._latest_frame = self._latest_frame, None
            if frame is None:
                return
            yield frame

    def close(self) -> None:
        """Thread-safe. It also ends an iteration that is blocked on a stalled camera."""
        self._close_event.set()
        self._mark_ended()
        self._reader.join(CLOSE_TIMEOUT_S)

    def _stop_before_exit(self) -> None:
        # A thread that returns from OpenCV during interpreter shutdown aborts the process.
        self._close_event.set()
        self._reader.join(EXIT_TIMEOUT_S)

    def _mark_ended(self) -> None:
        with self._condition:
            self._has_ended = True
            self._condition.notify_all()

    def _run_reader(self) -> None:
        try:
            while True:
                try:
                    with self._connect() as connection:
                        self._receive_frames(connection)
                    if connection.is_finite or self._close_event.is_set():
                        return
                    self._last_error = InputError(f"cannot read {self.name}: it sends no frames")
                except InputError as error:
                    self._last_error = error
                if self.problem is None and self._first_frame_s is not None:
                    log.warning("%s; reconnecting", self._last_error)
                self.problem = str(self._last_error)
                if self._first_frame_s is None or self._close_event.wait(RETRY_INTERVAL_S):
                    return
        finally:
            self._mark_ended()
            atexit.unregister(self._stop_before_exit)

    def _receive_frames(self, connection: Connection) -> None:
        self.rate_hz, self.pixel_aspect_ratio = connection.rate_hz, connection.pixel_aspect_ratio
        offset_s = None
        for image, camera_stamp in connection.frames:
            now_s = time.monotonic()
            self._first_frame_s = self._first_frame_s or now_s
            elapsed_s = now_s - self._first_frame_s
            # The camera's stamps have no network jitter, but restart with each connection.
            if offset_s is None or elapsed_s - camera_stamp > offset_s + MAX_CLOCK_LAG_S:
                offset_s = max(elapsed_s, self._stamp + 1 / connection.rate_hz) - camera_stamp
            self._stamp = camera_stamp + offset_s
            # A recording downloads faster than real time, so it is paced.
            if self._close_event.wait(
                max(0.0, self._stamp - elapsed_s) if connection.is_finite else 0
            ):
                return
            if self.problem:
                log.info("%s is reconnected", self.name)
                self.problem = None
            with self._condition:
                self._latest_frame = Frame(image, self._stamp)
                self._condition.notify_all()
