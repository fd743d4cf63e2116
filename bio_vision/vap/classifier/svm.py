"""A fitted kernel SVM as plain arrays, which can be published and run without scikit-learn."""

from dataclasses import dataclass, fields

import numpy as np

from bio_vision.core.arrays import Array, Floats

BACKGROUND_CLASS = -1
"""The class of background and of objects that the detector has no label for."""
SIGMOID_SLOPE = 4.0
"""Converts a margin to a probability."""
SITE_EXAMPLE_COUNT_RAMP = (60, 120)
"""The counts of site examples between which `site_coverage` rises from 0 to 1."""
SITE_COSINE_RAMP = (0.4, 0.65)
"""The cosines to the nearest site example between which `site_similarity` rises from 0 to 1.

Crops from other sites seldom exceed the first.
"""


def compute_rbf_kernel(points: Array, other_points: Array, gamma: float | Floats) -> Array:
    """The Gaussian kernel matrix of two sets of unit-length rows."""
    return np.exp(2 * gamma * (points @ other_points.T - 1))


@dataclass(frozen=True)
class Projection:
    """Standardization and PCA, as one affine map."""

    mean: Floats
    axes: Floats

    def __call__(self, features: Array) -> Floats:
        """Project to unit-length rows, so that contrast and blur do not affect distances."""
        points = (features - self.mean) @ self.axes
        return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-9)


@dataclass(frozen=True)
class SvmPrediction:
    classes: Array
    margin: Array
    """The predicted class's smallest one-vs-one decision value; 1 is the edge of the margin."""
    probabilities: Array
    """Rows x the SVM's classes."""
    distance: Array
    """Diagonal Mahalanobis distance to the nearest class mean, where 1 is typical."""
    site_similarity: Array
    """Rows x the SVM's classes: similarity to the nearest site example, from 0 to 1."""


@dataclass(frozen=True)
class Svm:
    mean: Floats
    axes: Floats
    classes: Floats
    support: Floats
    weights: Floats
    """Support vectors x pairs of classes, in the order of `np.triu_indices`."""
    bias: Floats
    gamma: Floats
    class_means: Floats
    class_stds: Floats
    """With `class_means`, for the Mahalanobis distance."""
    site_points: Floats
    site_classes: Floats
    """With `site_points`, the training examples that came from this site."""

    @classmethod
    def empty(cls) -> "Svm":
        """An unfitted SVM, for a feature network without seeds."""
        return cls(*(np.zeros(0, np.float32) for _ in fields(cls)))

    @property
    def is_fitted(self) -> bool:
        return len(self.classes) > 0

    @property
    def site_coverage(self) -> Array:
        """For each class, from 0 to 1: how sufficient its number of site examples is."""
        counts = (self.site_classes[:, None] == self.classes).sum(0)
        return np.interp(counts, SITE_EXAMPLE_COUNT_RAMP, (0, 1))

    def project(self, features: Array) -> Floats:
        return Projection(self.mean, self.axes)(features)

    def predict(self, points: Array) -> SvmPrediction:
        """Classify rows that `project` returned."""
        decision_values = (
            compute_rbf_kernel(points, self.support, self.gamma) @ self.weights + self.bias
        )
        class_count = len(self.classes)
        pairwise_margins = np.full((len(points), class_count, class_count), np.inf, np.float32)
        first, second = np.triu_indices(class_count, 1)
        pairwise_margins[:, first, second], pairwise_margins[:, second, first] = (
            decision_values,
            -decision_values,
        )
        margins = pairwise_margins.min(2)
        probabilities = 1 / (1 + np.exp(-SIGMOID_SLOPE * margins))
        probabilities /= np.maximum(probabilities.sum(1, keepdims=True), 1)
        z_scores = (points[:, None] - self.class_means) / self.class_stds
        distance = np.sqrt((z_scores**2).mean(2)).min(1)
        cosines = points @ self.site_points.T
        max_cosines = [
            cosines[:, self.site_classes == class_index].max(1, initial=0)
            for class_index in self.classes
        ]
        site_similarity = np.interp(np.transpose(max_cosines), SITE_COSINE_RAMP, (0, 1))
        predicted_classes = self.classes[margins.argmax(1)]
        return SvmPrediction(
            predicted_classes, margins.max(1), probabilities, distance, site_similarity
        )
