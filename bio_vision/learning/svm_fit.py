"""Fits the SVM with scikit-learn, which only the learner needs to import."""

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.lazy_imports import defer_imports
from bio_vision.vap.classifier.svm import Projection, Svm, compute_rbf_kernel

# SVC uses none of these, which take three quarters of the import's time.
with defer_imports(
    "scipy.interpolate", "scipy.stats", "sklearn.callback._progressbar", "sklearn.linear_model"
):
    from sklearn.svm import SVC

PCA_COMPONENT_COUNT = 128
GAMMA = 1.0
PENALTY = 4.0
POOLED_VARIANCE_WEIGHT = 10
"""Each class's variance is shrunk toward the pooled variance, as if by this many examples."""
MAX_PRECOMPUTED_POINT_COUNT = 2000
"""BLAS computes the kernel matrix far faster than libsvm, but it grows with the count's square."""
KERNEL_CACHE_MB = 4


def fit_projection(features: Array) -> Projection:
    # Only a feature network without seeds needs these.
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(features)
    # The added term keeps nearly constant features from being amplified into noise.
    scale = scaler.scale_ + 0.2 * np.median(scaler.scale_)
    pca = PCA(min(PCA_COMPONENT_COUNT, *features.shape), random_state=0)
    pca.fit((features - scaler.mean_) / scale)
    axes = pca.components_.T / scale[:, None]
    return Projection(scaler.mean_.astype(np.float32), axes.astype(np.float32))


def fit_svm(projection: Projection, points: Array, classes: Array, is_from_site: Array) -> Svm:
    if len(points) <= MAX_PRECOMPUTED_POINT_COUNT:
        svc = SVC(C=PENALTY, kernel="precomputed").fit(
            compute_rbf_kernel(points, points, GAMMA), classes
        )
    else:
        svc = SVC(C=PENALTY, gamma=GAMMA, cache_size=KERNEL_CACHE_MB).fit(points, classes)
    support_classes = np.repeat(np.arange(len(svc.classes_)), svc.n_support_)
    first, second = np.triu_indices(len(svc.classes_), 1)
    # libsvm stores a support vector's coefficient against each class except its own.
    weights = np.where(support_classes[:, None] == first, svc.dual_coef_[second - 1].T, 0)
    weights += np.where(support_classes[:, None] == second, svc.dual_coef_[first].T, 0)
    sign = -1 if len(svc.classes_) == 2 else 1  # scikit-learn negates the binary case.
    points_by_class = [points[classes == class_index] for class_index in svc.classes_]
    pooled_variance = POOLED_VARIANCE_WEIGHT * points.var(0) + 1e-9
    variances = [
        (len(class_points) * class_points.var(0) + pooled_variance)
        / (len(class_points) + POOLED_VARIANCE_WEIGHT)
        for class_points in points_by_class
    ]
    arrays = {
        "classes": svc.classes_,
        "support": points[svc.support_],
        "weights": sign * weights,
        "bias": sign * svc.intercept_,
        "gamma": [GAMMA],
        "class_means": [class_points.mean(0) for class_points in points_by_class],
        "class_stds": np.sqrt(variances),
        "site_points": points[is_from_site],
        "site_classes": classes[is_from_site],
    }
    fields = {name: np.array(value, np.float32) for name, value in arrays.items()}
    return Svm(projection.mean, projection.axes, **fields)
