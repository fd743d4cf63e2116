"""An object file's class (VAP, section 4.5): the mean of its best observations so far."""

import numpy as np

from bio_vision.core.arrays import Floats

TOP_K = 15


class ClassScoreAccumulator:
    def __init__(self, class_count: int, rank_decay: float) -> None:
        self._rank_decay = rank_decay
        self._ranks = np.zeros(TOP_K, np.float32)
        self._observations = np.zeros((TOP_K, class_count), np.float32)
        self.scores: Floats = np.zeros(class_count, np.float32)

    def add_observation(self, scores: Floats, quality: float) -> None:
        """An observation ranks by its highest score times `quality`, which is from 0 to 1."""
        self._ranks *= self._rank_decay
        worst, rank = self._ranks.argmin(), scores.max() * quality
        if rank > self._ranks[worst]:
            self._ranks[worst], self._observations[worst] = rank, scores
            weights = self._ranks / self._ranks.max()
            self.scores = weights @ self._observations / weights.sum()
