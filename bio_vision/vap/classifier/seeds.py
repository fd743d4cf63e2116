"""The shipped training set of the SVM (common objects and background), and its initial fit."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from bio_vision.core.arrays import Array, Floats
from bio_vision.core.labels import DATA_DIRECTORY, get_canonical_label
from bio_vision.core.records import Labels
from bio_vision.vap.classifier.svm import BACKGROUND_CLASS, Projection, Svm

STORED_FIELD_NAMES = {"class_means": "centres", "class_stds": "spreads"}
"""The fields of `Svm` that have another name in the seed files."""


@dataclass(frozen=True)
class Seeds:
    svm: Svm
    points: Floats
    classes: Array
    is_held_out: Array
    """Marks the points that are excluded from fitting and used to validate a refit."""

    @property
    def projection(self) -> Projection:
        return Projection(self.svm.mean, self.svm.axes)


def get_stored_key(svm_field_name: str) -> str:
    return "svm_" + STORED_FIELD_NAMES.get(svm_field_name, svm_field_name)


def get_seeds_path(feature_network: str) -> Path:
    return DATA_DIRECTORY / f"seeds-{Path(feature_network).name}.npz"


def load_seeds(feature_network: str, labels: Labels) -> Seeds | None:
    """Load the seeds with their classes mapped to `labels`, or None if the network has none."""
    if not get_seeds_path(feature_network).exists():
        return None
    with np.load(get_seeds_path(feature_network)) as stored:
        column_by_label = {
            get_canonical_label(label): column for column, label in enumerate(labels)
        }
        columns = np.array(
            [column_by_label.get(name, BACKGROUND_CLASS) for name in stored["names"].tolist()]
        )
        arrays = {field.name: stored[get_stored_key(field.name)] for field in fields(Svm)}
        arrays["classes"] = columns[arrays["classes"].astype(int)]
        svm = Svm(**{name: array.astype(np.float32) for name, array in arrays.items()})
        points = stored["points"].astype(np.float32)
        return Seeds(svm, points, columns[stored["classes"]], stored["held_out"])
