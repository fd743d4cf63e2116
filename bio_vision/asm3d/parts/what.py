"""The what pathway: from all views so far to a probability for each part.

One view says which taught part is nearest, but hardly whether the object is that part or an
untaught one of its kind. The memory across views decides that: if it is the part, the views are
about as far from its photos as they are from each other, and as the photos are from each other.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from bio_vision.core.arrays import Array

FEATURE_COUNT = 8
STAGE_COUNT = 3
"""The readout has weights for one view, for two, and for more."""


@dataclass(frozen=True)
class WhatConfig:
    kernel_scale: float = 0.3
    ridge: float = 0.01
    min_distance: float = 0.1
    """Added before a logarithm, so that a repeated photo gives finite evidence."""
    reliability_exponent: float = 2.0
    """A view's weight falls with this power of its distance from the nearest photo."""
    prior_spread: float = 1.0
    """The distance between two photos of a part, where it has only one."""


DEFAULT_CONFIG = WhatConfig()


@dataclass(frozen=True)
class ViewMemory:
    """The views so far. Leading axes are those of a batch of searches."""

    example_distances: Array
    """(..., views, examples)."""
    view_distances: Array
    """(..., views, views)."""

    @property
    def stage(self) -> int:
        return min(self.view_distances.shape[-1], STAGE_COUNT) - 1


class PartClassifier:
    """Kernel ridge regression on the taught examples, and statistics of their distances.

    Args:
        distances: (examples, examples).
        labels: (examples,) class indices from 0, in ascending order.
    """

    def __init__(
        self, distances: Array, labels: Array, config: WhatConfig = DEFAULT_CONFIG
    ) -> None:
        self._config = config
        targets = np.eye(labels[-1] + 1)[labels]
        kernel = np.exp(-config.kernel_scale * distances)
        self._coefficients = np.linalg.solve(kernel + config.ridge * np.eye(len(labels)), targets)
        self._class_starts, self._class_means = targets.argmax(0), targets / targets.sum(0)
        is_pair = (labels[:, None] == labels) & ~np.eye(len(labels), dtype=bool)
        pair_counts = is_pair.sum(1)
        spreads = (distances * is_pair).sum(1) / pair_counts.clip(1)
        self._spreads = np.where(pair_counts, spreads, config.prior_spread) @ self._class_means

    def compute_novelty(self, example_distances: Array) -> Array:
        """Return each view's log distance from the nearest example."""
        return self._compute_log(example_distances.min(-1))

    def compute_features(self, memory: ViewMemory) -> Array:
        """Return (..., classes, features). None depends on a class's identity."""
        config, distances = self._config, memory.example_distances
        view_count = distances.shape[-2]
        weights = softmax(-config.reliability_exponent * self.compute_novelty(distances), -1)

        def average(values: Array) -> Array:
            return (weights[..., None] * values).sum(-2)

        pair_weights = weights[..., None] * weights[..., None, :] * (1 - np.eye(view_count))
        view_spread = (pair_weights * memory.view_distances).sum((-2, -1))
        view_spread /= pair_weights.sum((-2, -1)).clip(1e-9)
        nearest = np.minimum.reduceat(distances, self._class_starts, -1)
        features = (
            average(np.exp(-config.kernel_scale * distances)) @ self._coefficients,
            average(nearest),
            average(self._compute_log(nearest)),
            self._compute_log(average(distances) @ self._class_means),
            self._compute_log(self._spreads),
            self._compute_log(view_spread)[..., None],
            np.array(1 / view_count),
            np.array(1.0),
        )
        return np.stack(np.broadcast_arrays(*features), -1)

    def compute_probabilities(self, memory: ViewMemory, readout: Array) -> Array:
        """Return (..., classes + 1) probabilities. That of an untaught object is last."""
        return apply_readout(self.compute_features(memory), readout[memory.stage])

    def _compute_log(self, distances: Array) -> Array:
        return np.log(distances + self._config.min_distance)


def apply_readout(features: Array, weights: Array) -> Array:
    """The weighted features are each class's log odds against an untaught object."""
    logits = features @ weights
    return softmax(np.append(logits, np.zeros((*logits.shape[:-1], 1)), -1), -1)
