"""Collects the views of named individuals, and embeds them for the tracker."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from bio_vision.core.arrays import Floats, Image
from bio_vision.core.errors import InputError
from bio_vision.core.records import Observations, TrackTable
from bio_vision.memory.examples import Example
from bio_vision.models.reid import ReidNetwork, ReidSettings
from bio_vision.vap.tracker.gallery import (
    MAX_GALLERY_SIZE,
    MIN_UNOCCLUDED_QUALITY,
    find_redundant_view,
)
from bio_vision.vap.tracker.naming import Individuals

COLLECTION_INTERVAL_S = 2.0


@dataclass(frozen=True)
class _View:
    image: Image
    embedding: Floats
    quality: float


class IndividualLearner:
    def __init__(self, settings: ReidSettings) -> None:
        self._settings = settings
        self._views_by_track: dict[int, list[_View]] = {}
        self._embeddings: WeakKeyDictionary[Example, Floats] = WeakKeyDictionary()
        self._collection_stamps: dict[str, float] = {}

    def record_views(self, observations: Observations, tracks: TrackTable) -> None:
        """Retain a few views of each open track, in case a user names it."""
        track_ids, retained = tracks.track_id.tolist(), self._views_by_track
        self._views_by_track = {key: retained[key] for key in track_ids if key in retained}
        for row in np.flatnonzero(tracks.view_index >= 0).tolist():
            views = self._views_by_track.setdefault(track_ids[row], [])
            views.append(_get_view(observations, tracks, row))
            if len(views) > MAX_GALLERY_SIZE:
                qualities = np.array([view.quality for view in views])
                del views[find_redundant_view(np.array([v.embedding for v in views]), qualities)]

    def make_taught_views(self, track_id: int, name: str) -> list[Example]:
        """The least occluded views of a track. Raises InputError if it has none."""
        if not (views := self._views_by_track.get(track_id)):
            known_ids = ", ".join(map(str, self._views_by_track)) or "none"
            raise InputError(
                f"there is no view of track {track_id}; tracks with views: {known_ids}"
            )
        min_quality = MIN_UNOCCLUDED_QUALITY * max(view.quality for view in views)
        return [
            Example(view.image, name, is_user_labeled=True)
            for view in views
            if view.quality >= min_quality
        ]

    def collect_views(
        self,
        stored: tuple[Example, ...],
        observations: Observations,
        tracks: TrackTable,
        stamp: float,
    ) -> tuple[Example, ...]:
        """`stored` with this frame's views of named tracks, or `stored` itself if there are none.

        A view must resemble the taught ones, so that a name cannot drift to another object.
        """
        is_usable = (tracks.view_index >= 0) & (tracks.view_quality >= MIN_UNOCCLUDED_QUALITY)
        for row in np.flatnonzero(is_usable & (tracks.name != "")).tolist():
            name, view = str(tracks.name[row]), _get_view(observations, tracks, row)
            taught = [each for each in stored if each.label == name and each.is_user_labeled]
            is_due = abs(stamp - self._collection_stamps.get(name, np.inf)) >= COLLECTION_INTERVAL_S
            if not (taught and is_due):
                continue
            if self._embed(taught).mean(0) @ view.embedding < self._settings.reid_similarity:
                continue
            self._collection_stamps[name] = stamp
            stored = (*stored, Example(view.image, name))
            self._embeddings[stored[-1]] = view.embedding
            collected = [each for each in stored if each.label == name and not each.is_user_labeled]
            if len(collected) > MAX_GALLERY_SIZE:
                redundant = collected[find_redundant_view(self._embed(collected))]
                stored = tuple(each for each in stored if each is not redundant)
        return stored

    def build_individuals(self, stored: Sequence[Example]) -> Individuals:
        names = list(dict.fromkeys(each.label for each in stored))
        means = [self._embed([e for e in stored if e.label == name]).mean(0) for name in names]
        return Individuals(np.array(names, str), np.array(means, np.float32))

    def _embed(self, examples: Sequence[Example]) -> Floats:
        for example in examples:
            if example not in self._embeddings:
                self._embeddings[example] = self._network(example.crop[None])[0]
        return np.array([self._embeddings[example] for example in examples])

    @cached_property
    def _network(self) -> ReidNetwork:
        return ReidNetwork(self._settings)


def _get_view(observations: Observations, tracks: TrackTable, row: int) -> _View:
    index, quality = tracks.view_index[row], float(tracks.view_quality[row])
    return _View(observations.views[index].copy(), observations.embeddings[index].copy(), quality)
