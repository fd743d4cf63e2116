"""Matches each frame's tracks with the depth image nearest in time. Either may arrive first."""

from collections import deque
from collections.abc import Callable, Iterator

QUEUE_SIZE = 30
STAMP_TOLERANCE_S = 0.002
MAX_SKEW_S = 0.1
"""A depth image from further away in time is not used."""
SYNC_TIMEOUT_S = 0.2
"""How long a frame waits for its depth and transforms, measured by the stamps of later tracks."""


class DepthSynchronizer[Tracks, Depth]:
    def __init__(self) -> None:
        self._pending_tracks: deque[tuple[float, Tracks]] = deque(maxlen=QUEUE_SIZE)
        self._depths: deque[tuple[float, Depth]] = deque(maxlen=QUEUE_SIZE)

    def add_tracks(self, stamp: float, tracks: Tracks) -> None:
        self._pending_tracks.append((stamp, tracks))

    def add_depth(self, stamp: float, depth: Depth) -> None:
        self._depths.append((stamp, depth))

    def pop_ready(
        self, has_final_transform: Callable[[Tracks], bool]
    ) -> Iterator[tuple[Tracks, Depth | None]]:
        """Remove and yield the frames that are complete or timed out, oldest first."""
        while self._pending_tracks:
            stamp, tracks = self._pending_tracks[0]
            is_timed_out = not 0 <= self._pending_tracks[-1][0] - stamp < SYNC_TIMEOUT_S
            is_timed_out |= len(self._pending_tracks) == QUEUE_SIZE
            has_depth = self._depths and self._depths[-1][0] >= stamp - STAMP_TOLERANCE_S
            if not (is_timed_out or (has_depth and has_final_transform(tracks))):
                return
            self._pending_tracks.popleft()
            candidates = [
                entry for entry in reversed(self._depths) if abs(entry[0] - stamp) <= MAX_SKEW_S
            ]
            yield (
                tracks,
                min(candidates, key=lambda entry: abs(entry[0] - stamp))[1] if candidates else None,
            )
