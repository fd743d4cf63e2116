"""Withholds a requested target while its track may be on another object."""

from dataclasses import dataclass

from bio_vision.core.boxes import compute_iou
from bio_vision.core.records import UNKNOWN, TrackTable, select_rows


@dataclass(frozen=True)
class VerificationConfig:
    max_iou: float = 0.5
    """Above this overlap with another track of its class, the two may have exchanged objects."""
    min_view_quality: float = 0.8
    """A view verifies an id if it shows this much of the object."""


class IdentityVerifier:
    """After a loss or an overlap, an id counts again once it survives an unoccluded view.

    The tracker compares each view with the id's gallery, and changes the id on a mismatch. Between
    views it keeps ids by position, which suits counting but not following.
    """

    def __init__(self, config: VerificationConfig | None = None) -> None:
        self._config = config or VerificationConfig()
        self._is_verified, self._has_views = True, False

    def update(self, tracks: TrackTable, track_id: int | None) -> bool:
        """Return whether `track_id` is verified in this frame. None means that it is lost."""
        # A node that replaces attention supplies no views.
        self._has_views |= bool((tracks.view_index != UNKNOWN).any())
        if track_id is None:
            self._is_verified = False
            return False
        target = select_rows(tracks, tracks.track_id == track_id)
        is_rival = tracks.is_confirmed & (tracks.track_id != track_id)
        is_rival &= tracks.scores.argmax(1) == target.scores.argmax()
        if (compute_iou(target.boxes, tracks.boxes[is_rival]) > self._config.max_iou).any():
            self._is_verified = False
        elif target.view_index[0] != UNKNOWN:
            self._is_verified |= bool(target.view_quality[0] >= self._config.min_view_quality)
        elif not self._has_views:
            self._is_verified = True
        return self._is_verified
