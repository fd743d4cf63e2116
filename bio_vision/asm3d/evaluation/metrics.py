"""Recorded searches: their outcome under a stopping rule, the choice of a rule, and metrics."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from bio_vision.asm3d.model.race import Race, get_top_class, has_target
from bio_vision.core.arrays import Array
from bio_vision.sim.cube.objects import FACE_ANGLE_RAD, SIDE_COUNT
from bio_vision.sim.cube.orbit import compute_angle_between

MAX_FALSE_POSITIVE_RATES = {4: 0.01, 6: 0.03}
"""By face count. Six faces have more clutter, in any rotation: 1% costs 2 points of accuracy."""
ACCURACY_TOLERANCE = 0.001
NEGATIVE_VIEW_COST = 0.1
"""The cost of a view of an object without a target, relative to one with a target."""


@dataclass(frozen=True)
class Trace:
    """N searches, view by view. Views after the end of a search have background probability 1."""

    probabilities: Array
    """(N, max_views, classes + 1)."""
    absence_probability: Array
    """(N, max_views)."""
    pose_rad: Array
    """(N, max_views, 2): the camera's poses."""
    face_rad: Array
    """(N, max_views, 2): the network's estimates of `target_rad`."""
    label: Array
    """(N,): the true classes."""
    target_rad: Array
    """(N, 2): the true poses for a frontal view of the target."""

    @classmethod
    def concatenate(cls, traces: list[Self]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(trace, name) for trace in traces]) for name in names))


class Outcome:
    """How each search of `trace` ends under `race`. A search that finds nothing is incorrect."""

    def __init__(self, trace: Trace, race: Race) -> None:
        is_target_view = has_target(trace.probabilities)
        is_found = race.should_accept(
            trace.probabilities, is_target_view.cumsum(1) - is_target_view
        )
        is_done = is_found | race.should_reject(trace.absence_probability)
        is_done[:, -1] = True
        self._trace, self._last_view = trace, (np.arange(len(is_done)), is_done.argmax(1))
        self.view_count = self._last_view[1] + 1
        self.is_found = is_found[self._last_view]
        self.predicted_label = get_top_class(trace.probabilities[self._last_view])
        self.is_correct = self.is_found & (self.predicted_label == trace.label)

    @property
    def face_error_deg(self) -> Array:
        face_rad = self._trace.face_rad[self._last_view]
        return np.degrees(compute_angle_between(face_rad, self._trace.target_rad))

    @property
    def path_length_deg(self) -> Array:
        poses_rad = self._trace.pose_rad
        previous_rad = np.concatenate([poses_rad[:, :1], poses_rad[:, :-1]], 1)
        return np.degrees(compute_angle_between(previous_rad, poses_rad).cumsum(1)[self._last_view])


@dataclass(frozen=True)
class Trial:
    """Searches of objects with a target (positives) and without (negatives)."""

    positives: Trace
    negatives: Trace
    max_false_positive_rate: float = MAX_FALSE_POSITIVE_RATES[SIDE_COUNT]

    def compute_pareto_front(self, races: list[Race]) -> dict[Race, float]:
        """Return the accuracy of each race that is more accurate than all faster ones.

        The fastest is first. Races above `max_false_positive_rate` are excluded; if all are, those
        with the lowest rate remain.
        """
        rows = []
        for race in races:
            positive, negative = Outcome(self.positives, race), Outcome(self.negatives, race)
            cost = positive.view_count.mean() + NEGATIVE_VIEW_COST * negative.view_count.mean()
            rows.append((positive.is_correct.mean(), negative.is_found.mean(), cost))
        accuracies, false_positive_rates, costs = np.transpose(rows)
        max_rate = max(self.max_false_positive_rate, false_positive_rates.min())
        is_allowed = false_positive_rates <= max_rate
        front: dict[Race, float] = {}
        for index in np.lexsort([-accuracies, costs]):
            if is_allowed[index] and accuracies[index] > max(front.values(), default=-1):
                front[races[index]] = accuracies[index]
        return front

    def select_race(self, races: list[Race]) -> Race:
        """Return the fastest race within `ACCURACY_TOLERANCE` of the best accuracy."""
        front = self.compute_pareto_front(races)
        min_accuracy = max(front.values()) - ACCURACY_TOLERANCE
        return next(race for race, accuracy in front.items() if accuracy >= min_accuracy)


def compute_metrics(trial: Trial, race: Race) -> dict[str, object]:
    """Return the fields that `bio-vision asm3d evaluate` prints, with 95% confidence intervals."""
    positive, negative = Outcome(trial.positives, race), Outcome(trial.negatives, race)
    view_counts, errors_deg = positive.view_count, positive.face_error_deg
    is_found = positive.is_found
    is_correct_face = is_found & (errors_deg < np.degrees(FACE_ANGLE_RAD / 2))
    return {
        "searches": len(view_counts),
        **summarize_rate("accuracy", positive.is_correct),
        **summarize_view_counts(view_counts),
        "degrees": round(positive.path_length_deg.mean(), 1),
        **summarize_rate("right_face", is_correct_face),
        "face_error_deg": round(np.median(errors_deg[is_found]), 1) if is_found.any() else None,
        **summarize_rate("false_finds", negative.is_found),
        "views_without_target": round(negative.view_count.mean(), 3),
        **race.to_dict(),
    }


def summarize_view_counts(view_counts: Array) -> dict[str, object]:
    mean, margin = view_counts.mean(), 1.96 * view_counts.std() / np.sqrt(len(view_counts))
    return {
        "views": round(mean, 3),
        "views_interval": np.round([mean - margin, mean + margin], 3).tolist(),
    }


def summarize_rate(name: str, mask: Array) -> dict[str, object]:
    from scipy.stats import binomtest

    interval = binomtest(int(mask.sum()), len(mask)).proportion_ci(method="wilson")
    return {name: round(mask.mean(), 4), f"{name}_interval": np.round(interval, 4).tolist()}
