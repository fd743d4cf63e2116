"""Decides which track an orbiting camera is to search, and applies the answer as its label."""

from dataclasses import dataclass, replace

import numpy as np

from bio_vision.core.boxes import compute_areas
from bio_vision.core.labels import find_class_index
from bio_vision.core.records import Labels, TrackTable
from bio_vision.core.setting_field import SettingGroup, setting


class OrbitSearchSettings(SettingGroup):
    orbit_search: bool = setting(
        False,
        "Ask the asm3d graph of this namespace to identify an uncertain track at the image's "
        "center. That moves the orbit mount.",
    )
    search_below: float = setting(
        0.9, "A track is uncertain up to this class score. 1 searches every one.", low=0, high=1
    )


@dataclass(frozen=True)
class SearchLabelerConfig:
    min_centered_s: float = 1.0
    """A track must be uncertain and centered this long, so that a passing one starts no search."""
    reacquire_timeout_s: float = 5.0
    """An answer waits this long for a track at the center, since the moves may lose the first."""
    search_timeout_s: float = 120.0


class SearchLabeler:
    """The camera orbits the point at the image's center, so only the track there is searched."""

    def __init__(
        self, settings: OrbitSearchSettings, config: SearchLabelerConfig | None = None
    ) -> None:
        self._settings, self._config = settings, config or SearchLabelerConfig()
        self._answers: dict[int, str] = {}
        """By the id of each searched track. Empty if the search named no class."""
        self._candidate_id: int | None = None
        self._searched_id: int | None = None
        self._answer: str | None = None
        self._stamp = self._since_s = 0.0

    @property
    def is_searching(self) -> bool:
        return self._searched_id is not None and self._answer is None

    @property
    def should_search(self) -> bool:
        is_idle = self._searched_id is None and self._candidate_id is not None
        return is_idle and self._stamp - self._since_s >= self._config.min_centered_s

    def start_search(self) -> None:
        self._searched_id, self._candidate_id = self._candidate_id, None
        self._since_s = self._stamp

    def finish_search(self, answer: str) -> None:
        """`answer` is a class name, or empty if none was found."""
        self._answer, self._since_s = answer, self._stamp

    def update(self, table: TrackTable, labels: Labels, stamp: float) -> TrackTable:
        """Return `table` with the answers as labels. Existence probabilities are unchanged."""
        self._stamp, self._since_s = stamp, min(self._since_s, stamp)
        track_ids = table.track_id.tolist()
        self._answers = {key: name for key, name in self._answers.items() if key in track_ids}
        row = _find_centered_row(table)
        centered_id = None if row is None else track_ids[row]
        elapsed_s = stamp - self._since_s
        if self._searched_id is None:
            is_uncertain = (
                row is not None
                and centered_id not in self._answers
                and table.bottom_up_scores[row].max() <= self._settings.search_below
            )
            if (candidate_id := centered_id if is_uncertain else None) != self._candidate_id:
                self._candidate_id, self._since_s = candidate_id, stamp
        elif self._answer is None:
            if elapsed_s > self._config.search_timeout_s:
                self.finish_search("")
        elif centered_id is not None or elapsed_s > self._config.reacquire_timeout_s:
            self._answers[centered_id or self._searched_id] = self._answer
            self._searched_id = self._answer = None
        return self._apply_answers(table, labels) if self._answers else table

    def _apply_answers(self, table: TrackTable, labels: Labels) -> TrackTable:
        scores = table.scores.copy()
        for track_id, name in self._answers.items():
            if name and (column := find_class_index(name, labels)) is not None:
                rows = table.track_id == track_id
                scores[rows] = 0
                scores[rows, column] = table.scores[rows].max(1)
        return replace(table, scores=scores)


def _find_centered_row(table: TrackTable) -> int | None:
    """Of nested tracks, such as a part on a table, the smallest is taken."""
    center, boxes = table.image_size / 2, table.boxes
    rows = np.flatnonzero(
        table.is_confirmed & ((boxes[:, :2] <= center) & (center <= boxes[:, 2:])).all(1)
    )
    return int(rows[compute_areas(boxes[rows]).argmin()]) if len(rows) else None
