"""Turns embeddings into evidence that two objects are the same, learned without labels."""

from collections import defaultdict

import numpy as np

from bio_vision.core.arrays import Array, Floats
from bio_vision.vap.tracker.config import TrackerConfig
from bio_vision.vap.tracker.gallery import Gallery

MAX_COHORT_SIZE, VIEWS_PER_MEMBER = 32, 4
REFIT_INTERVAL_S = 1.0
SHRINKAGE = 0.01
"""Directions with less than this fraction of the total variance are hardly scaled."""
MISMATCH_FACTOR = 2.0
"""Evidence against a match counts this much more, since a wrong id is worse than a new one."""
MAX_COHORT_WEIGHT, HALF_WEIGHT_COHORT_SIZE = 0.8, 4
"""The whitened similarity's weight rises with the cohort's size, beyond the pair itself."""


def compute_reliabilities(galleries: list[Gallery]) -> Array:
    """From 0 to 1. Successive views have correlated errors, so their evidence saturates."""
    weights = np.array([each.weight for each in galleries])
    return weights / (weights + 0.5)


class Whitening:
    """Removes the cohort's mean, and shrinks the directions in which one object's views vary."""

    def __init__(self, galleries: list[Gallery]) -> None:
        samples = [
            np.array(each.embeddings[:: -max(len(each) // VIEWS_PER_MEMBER, 1)][:VIEWS_PER_MEMBER])
            for each in galleries
        ]
        means = [each.mean(0) for each in samples]
        self._mean = np.mean(means, 0)
        rows = np.vstack([each - mean for each, mean in zip(samples, means, strict=True)])
        variances, vectors = np.linalg.eigh(rows @ rows.T)
        variances = variances.clip(1e-6)
        self._axes = (vectors / np.sqrt(variances)).T @ rows
        self._reductions = 1 - (1 + variances / (SHRINKAGE * variances.sum())) ** -0.5

    def apply(self, embeddings: Floats) -> Array:
        """Unit rows."""
        rows = embeddings - self._mean
        rows -= (rows @ self._axes.T * self._reductions) @ self._axes
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)


class AppearanceMetric:
    """Each class has a cohort of objects that were visible beside another, and so are distinct."""

    def __init__(self, even_similarity: float, config: TrackerConfig) -> None:
        self._even_similarity, self._config = even_similarity, config
        self._cohorts: defaultdict[int, dict[int, Gallery]] = defaultdict(dict)
        self._whitenings: dict[int, tuple[float, Whitening]] = {}

    def add_member(self, class_index: int, track_id: int, gallery: Gallery) -> None:
        cohort = self._cohorts[class_index]
        cohort[track_id] = gallery
        if len(cohort) > MAX_COHORT_SIZE:
            del cohort[next(iter(cohort))]

    def compute_logits(
        self, queries: list[Gallery], references: Floats, class_indices: Array, stamp: float
    ) -> Array:
        """Queries x references: the log likelihood ratio that they show the same object.

        Args:
            queries: Galleries with at least one view.
            references: The mean embedding of each known object.
            class_indices: The class of each query.
        """
        config, means = self._config, np.array([gallery.mean for gallery in queries])
        excess = (means @ references.T - self._even_similarity) / (1 - self._even_similarity)
        for class_index in np.unique(class_indices).tolist():
            if (size := len(self._cohorts[class_index]) - 2) > 0:
                rows, whitening = class_indices == class_index, self._fit(class_index, stamp)
                similarity = whitening.apply(means[rows]) @ whitening.apply(references).T
                even = config.even_whitened_similarity
                weight = MAX_COHORT_WEIGHT * size / (size + HALF_WEIGHT_COHORT_SIZE)
                excess[rows] += weight * (2 * (similarity - even) / (1 - even) - excess[rows])
        excess[excess < 0] *= MISMATCH_FACTOR
        return config.reid_weight * excess * compute_reliabilities(queries)[:, None]

    def _fit(self, class_index: int, stamp: float) -> Whitening:
        fitted = self._whitenings.get(class_index)
        if fitted is None or abs(stamp - fitted[0]) >= REFIT_INTERVAL_S:
            whitening = Whitening(list(self._cohorts[class_index].values()))
            self._whitenings[class_index] = fitted = stamp, whitening
        return fitted[1]
