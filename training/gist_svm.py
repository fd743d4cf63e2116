"""Trains the gist's SVM on MiniPlaces' training split, and scores it on the validation split.

python -m training.gist_svm --data DIR
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.svm import SVC

from bio_vision.core.arrays import Array, Floats
from bio_vision.core.labels import get_canonical_label, get_naturalness
from bio_vision.vap.classifier.gist import GIST_SVM_PATH, Gist, compute_gist_descriptors
from training.miniplaces import Split

PCA_COMPONENT_COUNT = 64
MAX_COUNT_PER_CLASS = {"natural": 300, "man-made": 40}
"""Balances the two categories, and keeps the most frequent classes from dominating either."""


def compute_descriptors(split: Split, object_indices: Array) -> Floats:
    batches = np.array_split(object_indices, len(object_indices) // 128 + 1)
    return np.concatenate([compute_gist_descriptors(split.read_crops(batch)) for batch in batches])


def fit_gist_svm(split: Split, photo_indices: Array) -> dict[str, Array]:
    """The arrays that `Gist` takes, fitted on the objects in `photos`."""
    naturalness = get_naturalness(tuple(split.names))
    names = np.array([get_canonical_label(name) for name in split.names])
    usable = np.flatnonzero(
        split.is_large & (naturalness != 0) & np.isin(split.photo_indices, photo_indices)
    )
    usable = np.random.default_rng(0).permutation(usable)
    selected = []
    for name in np.unique(names[usable]):
        members = usable[names[usable] == name]
        selected.append(
            members[: MAX_COUNT_PER_CLASS["natural" if naturalness[members[0]] > 0 else "man-made"]]
        )
    object_indices = np.sort(np.concatenate(selected))
    is_natural = naturalness[object_indices] > 0

    roots = np.sqrt(compute_descriptors(split, object_indices))
    mean, std = roots.mean(0), roots.std(0)
    pca = PCA(PCA_COMPONENT_COUNT, random_state=0).fit((roots - mean) / std)
    # The kernel's width is folded into the projection, and Platt's scaling into the weights.
    projection = pca.components_.T / std[:, None] / np.sqrt(pca.explained_variance_.sum())
    points = (roots - mean) @ projection
    svm = SVC(gamma=1.0, class_weight="balanced")
    folds = GroupKFold(3).split(points, groups=split.photo_indices[object_indices])
    margins = cross_val_predict(svm, points, is_natural, cv=folds, method="decision_function")
    platt = LogisticRegression(class_weight="balanced").fit(margins[:, None], is_natural)
    svm.fit(points, is_natural)
    return {
        "mean": mean,
        "projection": projection.astype(np.float16),
        "support": svm.support_vectors_.astype(np.float16),
        "weights": (platt.coef_[0] * svm.dual_coef_[0]).astype(np.float32),
        "bias": (platt.coef_[0] * svm.intercept_ + platt.intercept_).astype(np.float32),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data_directory = parser.parse_args().data
    train, val = Split.read(data_directory, "train"), Split.read(data_directory, "val")
    np.savez_compressed(
        GIST_SVM_PATH, allow_pickle=False, **fit_gist_svm(train, np.unique(train.photo_indices))
    )

    naturalness = get_naturalness(tuple(val.names))
    object_indices = np.flatnonzero(val.is_large & (naturalness != 0))
    is_natural, probabilities = (
        naturalness[object_indices] > 0,
        Gist().predict_natural_probability(compute_descriptors(val, object_indices)),
    )
    accuracy, roc_auc = (
        balanced_accuracy_score(is_natural, probabilities > 0.5),
        roc_auc_score(is_natural, probabilities),
    )
    print(
        f"{len(object_indices)} objects: balanced accuracy {accuracy:.3f}, "
        f"area under ROC {roc_auc:.3f}"
    )


if __name__ == "__main__":
    main()
