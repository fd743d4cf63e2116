"""The interface of frame sources, and real-time pacing."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from bio_vision.core.errors import InputError

if TYPE_CHECKING:
    from bio_vision.core.arrays import Image

DEFAULT_RATE_HZ = 30.0
ROTATIONS_DEG = (0, 90, 180, 270)


class Frame(NamedTuple):
    """An (H, W, 3) uint8 BGR image and its capture time."""

    image: "Image"
    stamp: float
    """Seconds since the source's first frame."""


class Source(ABC):
    """An iterable of frames, and a context manager that closes it."""

    name: str
    """Safe to log: credentials are redacted."""
    rate_hz: float = DEFAULT_RATE_HZ
    live: bool = False
    """A live source paces itself, and drops all but the latest frame for a slow reader."""
    frame_count: int | None = None
    """The number of frames, if known. For some video formats it is an estimate."""
    pixel_aspect_ratio: float = 1.0
    """A pixel's displayed width over its height. It differs from 1 in anamorphic video."""
    files: Sequence[Path] = ()
    """The files that the frames are read from."""
    problem: str | None = None
    """The current error of a live source that delivers no frames, else None."""

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...

    def close(self) -> None:  # noqa: B027 (optional override)
        """Release the file or camera."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def check_rotation(rotation_deg: int) -> None:
    if rotation_deg not in ROTATIONS_DEG:
        raise InputError(f"rotate is {rotation_deg!r}; expected 0, 90, 180 or 270")


def paced(source: Source, drop_late: bool = False) -> Iterator[Frame]:
    """Yield the frames of `source` in real time, each no earlier than its stamp.

    Args:
        source: Any source. A live one is passed through.
        drop_late: Skip frames for a slow reader, as a camera would. If False, the reader gets every
            frame, and later frames are delayed by the time that it lost.
    """
    if source.live:
        yield from source
        return
    origin_s = drop_start_s = None
    for frame in source:
        now_s = time.monotonic()
        origin_s = now_s - frame.stamp if origin_s is None else origin_s
        late_s = now_s - origin_s - frame.stamp
        if late_s > 1 / source.rate_hz:
            drop_start_s = drop_start_s or now_s
            # A source that cannot be decoded at its own rate would otherwise lose every frame.
            if drop_late and now_s - drop_start_s < 1:
                continue
            origin_s += late_s
        drop_start_s = None
        time.sleep(max(0.0, -late_s))
        yield frame
