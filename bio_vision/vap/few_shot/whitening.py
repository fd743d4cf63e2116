"""Whitens features with the statistics of the camera's own images.

A direction that is common at the site then counts little, so the site serves as the negative
examples without any training.
"""

from dataclasses import dataclass

import numpy as np

from bio_vision.core.arrays import Floats
from bio_vision.models.feature_map import COLOR_CHANNEL_COUNT
from bio_vision.vap.few_shot.config import MatchingConfig

SAMPLE_STRIDE = 2


def compute_moments(features: Floats) -> Floats:
    """The sum over a map's cells of the outer product of (features, 1) with itself."""
    cells = features[::SAMPLE_STRIDE, ::SAMPLE_STRIDE].reshape(-1, features.shape[2])
    cells = np.hstack([cells, np.ones((len(cells), 1), np.float32)])
    return cells.T @ cells


@dataclass(frozen=True)
class Whitening:
    mean: Floats
    axes: Floats
    """Channels x components, in order of falling variance."""

    @classmethod
    def fit(
        cls, site_moments: Floats, generic_moments: Floats, config: MatchingConfig
    ) -> "Whitening":
        """Both arguments are sums of `compute_moments`. `site_moments` may be zero."""
        generic = generic_moments.astype(float) / generic_moments[-1, -1]
        stds = np.sqrt(np.maximum(generic.diagonal() - generic[-1] ** 2, 0))[:-1] + 1e-3
        stds[-COLOR_CHANNEL_COUNT:] = 1 / config.color_weight
        moments = site_moments / max(site_moments[-1, -1], 1) + config.generic_weight * generic
        moments /= moments[-1, -1]
        mean = moments[-1, :-1]
        covariance = (moments[:-1, :-1] - np.outer(mean, mean)) / np.outer(stds, stds)
        variances, axes = (
            each[..., ::-1][..., : config.component_count] for each in np.linalg.eigh(covariance)
        )
        axes = axes / np.sqrt(variances + config.variance_floor) / stds[:, None]
        return cls(mean.astype(np.float32), axes.astype(np.float32))

    def apply(self, features: Floats) -> Floats:
        components = features.reshape(-1, len(self.mean)) @ self.axes - self.mean @ self.axes
        return components.reshape(*features.shape[:-1], -1)
