"""Arithmetic on class scores, whose sum is the probability that a box holds an object."""

import numpy as np

from bio_vision.core.arrays import Array


def renormalize_scores(reference_scores: Array, weights: Array) -> Array:
    """Scale each row of `weights` so that it has the same sum as that row of `reference_scores`."""
    total = reference_scores.sum(-1, keepdims=True)
    return weights * (total / np.maximum(weights.sum(-1, keepdims=True), 1e-12))


def shift_score_logits(scores: Array, shifts: Array) -> Array:
    """Add one shift to the logit of each row's best score. The others keep their ratio to it."""
    best = scores.max(1, keepdims=True)
    return scores / (best + (1 - best) * np.exp(-shifts[:, None]))
