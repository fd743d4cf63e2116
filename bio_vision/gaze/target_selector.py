"""Selects the gaze's target, and decides when to release it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.labels import normalize_label
from bio_vision.core.records import TrackTable
from bio_vision.gaze.settings import GazeSettings
from bio_vision.gaze.sightings import Sighting

INSPECTION_DELAY_S = 3.0
"""Most new tracks become certain or are deleted by then. Zooming in hides the rest of the scene."""
STATIC_DELAY_FACTOR = 3
"""A track that has never moved is more often a false positive, so it waits longer."""
MAX_INSPECTION_S = 3.0
INSPECTION_HOLD_S = 0.2
"""An inspection continues for this long after the track becomes certain."""
MIN_INSPECTED_SIZE_PX = 48
"""Detectors are often confidently wrong about smaller objects."""
MIN_MOVING_TARGET_SIZE_PX = 24
"""Smaller tracks are followed only by id or by task."""
INHIBITION_OF_RETURN_S = 60.0
"""An inspected track or bearing is not inspected again within this time."""
MIN_MOVING_SPEED = 0.1
"""In object sizes per second."""
MAX_REACQUISITION_DISTANCE = 1.5
"""In object sizes."""
REACQUISITION_DELAY_S = 0.25


class TargetReason(Enum):
    REQUESTED = "requested"
    TASK = "task"
    UNCERTAIN = "uncertain"
    MOVING = "moving"


@dataclass
class FollowRequest:
    """What the user has requested. An id or a name excludes every other object."""

    task_labels: Collection[str] = ()
    track_id: int | None = None
    name: str | None = None
    """A taught individual, under whichever id it is recognized."""
    _first_track_id: int | None = field(default=None, init=False)

    @property
    def is_strict(self) -> bool:
        return self.track_id is not None or self.name is not None

    def update_track_id(self, tracks: TrackTable) -> None:
        """Move with a requested new track that turns out to be an earlier object."""
        self._first_track_id = self._first_track_id or self.track_id
        if self._first_track_id:
            for track_id in tracks.track_id[tracks.provisional_id == self._first_track_id]:
                self.track_id = int(track_id)

    def accepts_track(self, track_id: int, name: str | None) -> bool:
        if self.name is None:
            return self.track_id in (None, track_id)
        return normalize_label(name or "") == normalize_label(self.name)


@dataclass
class Target:
    reason: TargetReason
    sighting: Sighting
    """The latest sighting."""
    deadline_s: float = np.inf
    other_track_ids: set[int] = field(default_factory=set)
    """Confirmed tracks that were visible with the target, and so are different objects."""


class TargetSelector:
    """Selects the requested object alone, or else a task class, an uncertain or a moving track."""

    def __init__(self, settings: GazeSettings) -> None:
        self._settings = settings
        self.target: Target | None = None
        self._first_stamp_by_id: dict[int, float] = {}
        self._inspections: list[tuple[float, Sighting]] = []

    def update(
        self, sightings: Sequence[Sighting], stamp: float, request: FollowRequest, can_inspect: bool
    ) -> Target | None:
        """Return the target. Without `can_inspect`, only `request` can select a new one."""
        self._first_stamp_by_id = {
            sighting.track_id: self._first_stamp_by_id.get(sighting.track_id, stamp)
            for sighting in sightings
        }
        self._inspections = [
            inspection
            for inspection in self._inspections
            if stamp - inspection[0] < INHIBITION_OF_RETURN_S
        ]
        if request.is_strict:
            self.target = self._select_requested(sightings, stamp, request)
            return self.target
        visible = [candidate for candidate in sightings if not candidate.time_since_update_s]
        task_labels = request.task_labels
        if self.target is not None:
            self._update_target(self.target, visible, stamp, task_labels)
        reason = self.target and self.target.reason
        task_matches = [
            candidate
            for candidate in visible
            if candidate.is_confirmed and candidate.label in task_labels
        ]
        if reason == TargetReason.TASK:
            return self.target
        if task_matches:
            self.target = Target(
                TargetReason.TASK,
                max(task_matches, key=lambda candidate: candidate.size_rad.prod()),
            )
        elif can_inspect and reason != TargetReason.UNCERTAIN:
            uncertain = [
                candidate for candidate in visible if self._should_inspect(candidate, stamp)
            ]
            moving = [
                candidate
                for candidate in visible
                if candidate.is_confirmed
                and _is_moving(candidate)
                and candidate.size_px > MIN_MOVING_TARGET_SIZE_PX
            ]
            if uncertain:
                self.target = Target(
                    TargetReason.UNCERTAIN,
                    _select_lowest_score(uncertain),
                    stamp + MAX_INSPECTION_S,
                )
            elif moving and not task_labels and self.target is None:
                self.target = Target(TargetReason.MOVING, _select_lowest_score(moving))
        return self.target

    def _select_requested(
        self, sightings: Sequence[Sighting], stamp: float, request: FollowRequest
    ) -> Target | None:
        """Only the tracker's re-identification can end a loss: position alone is no evidence."""
        for candidate in sightings:
            if candidate.is_confirmed and request.accepts_track(candidate.track_id, candidate.name):
                return Target(TargetReason.REQUESTED, candidate)
        if self.target and stamp <= self.target.sighting.stamp + self._settings.search_s:
            return self.target
        return None

    def _update_target(
        self, target: Target, visible: list[Sighting], stamp: float, task_labels: Collection[str]
    ) -> None:
        same_id = [
            candidate for candidate in visible if candidate.track_id == target.sighting.track_id
        ]
        if match := same_id[0] if same_id else _find_reacquired_target(target, visible, stamp):
            target.sighting = match
            target.other_track_ids = {
                candidate.track_id for candidate in visible if candidate.is_confirmed
            }
        if (
            target.reason == TargetReason.UNCERTAIN
            and target.sighting.is_certain
            and target.sighting.size_px > MIN_INSPECTED_SIZE_PX
        ):
            target.deadline_s = min(target.deadline_s, stamp + INSPECTION_HOLD_S)
        has_left_task = (
            target.reason == TargetReason.TASK and target.sighting.label not in task_labels
        )
        if (
            stamp > min(target.deadline_s, target.sighting.stamp + self._settings.let_go_s)
            or has_left_task
        ):
            if target.reason == TargetReason.UNCERTAIN:
                self._inspections.append((stamp, target.sighting))
            self.target = None

    def _should_inspect(self, sighting: Sighting, stamp: float) -> bool:
        # A track can be deleted while it is out of view, so bearings are compared as well as ids.
        was_inspected = any(
            inspected.track_id == sighting.track_id
            or _compute_relative_distance(inspected, sighting.bearing) < 1
            for _, inspected in self._inspections
        )
        delay_s = INSPECTION_DELAY_S * (1 if sighting.has_moved else STATIC_DELAY_FACTOR)
        has_delay_elapsed = stamp - self._first_stamp_by_id[sighting.track_id] >= delay_s
        return (
            self._settings.look_closer
            and has_delay_elapsed
            and not sighting.is_certain
            and not was_inspected
        )


def _find_reacquired_target(
    target: Target, visible: list[Sighting], stamp: float
) -> Sighting | None:
    """Find a new track on the lost target's predicted path: the same object with a new id."""
    last = target.sighting
    if stamp - last.stamp < REACQUISITION_DELAY_S:
        return None
    displacement = last.predict_bearing(stamp) - last.bearing
    candidates_by_distance = {
        min(
            _compute_relative_distance(last, candidate.bearing - fraction * displacement)
            for fraction in (0, 0.5, 1)
        ): candidate
        for candidate in visible
        if candidate.track_id not in target.other_track_ids
        and candidate.is_confirmed
        and (candidate.label == last.label or not last.is_confirmed)
    }
    return (
        candidates_by_distance[min(candidates_by_distance)]
        if candidates_by_distance and min(candidates_by_distance) < MAX_REACQUISITION_DISTANCE
        else None
    )


def _compute_relative_distance(sighting: Sighting, bearing: Array) -> float:
    """Return the angular distance from `sighting` to `bearing`, in object sizes."""
    return float(
        np.hypot(*(sighting.bearing - bearing)) / max(np.sqrt(sighting.size_rad.prod()), 1e-6)
    )


def _is_moving(sighting: Sighting) -> bool:
    return (
        sighting.has_moved
        and _compute_relative_distance(sighting, sighting.bearing + sighting.velocity_rad_s)
        > MIN_MOVING_SPEED
    )


def _select_lowest_score(sightings: list[Sighting]) -> Sighting:
    return min(sightings, key=lambda candidate: candidate.score)
