"""The stopping rule of a search: a race of the class probabilities to a threshold (section II-D4).

`probabilities` has the classes on its last axis, with the background last.
"""

from dataclasses import astuple, dataclass
from typing import Any, Self

import numpy as np

from bio_vision.core.arrays import Array

MIN_THRESHOLD = 0.3
SERIALIZED_KEYS = ("threshold", "patience", "give_up")
"""The names of `Race`'s fields, in order, in weight files and in the output of `evaluate`."""


@dataclass(frozen=True)
class Race:
    threshold: float
    """The class probability at which the search accepts that class."""
    threshold_decay_views: int = 0
    """Views of a target after which the threshold has decayed to `MIN_THRESHOLD`; 0 for no decay.

    Some drawings never reach a fixed threshold, although their top class is usually correct.
    """
    absence_threshold: float = 1.0
    """The search ends without a result when the probability of no target exceeds this."""

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        return cls(*(values[key] for key in SERIALIZED_KEYS))

    def to_dict(self) -> dict[str, float]:
        return dict(zip(SERIALIZED_KEYS, astuple(self), strict=True))

    def should_accept(self, probabilities: Array, target_view_count: Array) -> Array:
        """Return whether a target class has reached the threshold.

        `target_view_count` is the number of earlier views for which `has_target` was true.
        """
        decay_views = self.threshold_decay_views
        decay = np.minimum(target_view_count / decay_views, 1) if decay_views else 0
        max_error = (1 - self.threshold) ** (1 - decay) * (1 - MIN_THRESHOLD) ** decay
        return has_target(probabilities) & (probabilities[..., :-1].max(-1) >= 1 - max_error)

    def should_reject(self, absence_probability: Array) -> Array:
        return absence_probability > self.absence_threshold


def has_target(probabilities: Array) -> Array:
    """Return whether the target classes together are more probable than the background."""
    return probabilities[..., -1] < 0.5


def get_top_class(probabilities: Array) -> Array:
    """Return the index of the most probable class other than the background."""
    return probabilities[..., :-1].argmax(-1)
