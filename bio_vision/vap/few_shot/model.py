"""The few-shot model of user-taught classes, as plain arrays, and their slots in score arrays."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from bio_vision.core.arrays import Array, Floats
from bio_vision.core.labels import find_class_index, resolve_synonym
from bio_vision.core.records import Labels
from bio_vision.vap.classifier.svm import BACKGROUND_CLASS

MAX_USER_CLASS_COUNT = 100
"""Score arrays have this many slots after the detector's classes, so their width is constant."""


def append_user_slots(labels: Labels) -> Labels:
    """Append the slots for user classes. An unused slot has an empty name."""
    return labels + ("",) * MAX_USER_CLASS_COUNT


def assign_user_slots(labels: Labels, user_labels: Sequence[str]) -> Labels:
    """Return `labels` with a slot for each of `user_labels` that has no column.

    A removed class's slot is reused last, since open tracks still refer to it.
    """
    names, required_names = list(labels), set(map(resolve_synonym, user_labels))
    slots = range(len(names))[-MAX_USER_CLASS_COUNT:]
    free_slots = [
        slot
        for slot in slots
        if not names[slot] or resolve_synonym(names[slot]) not in required_names
    ]
    free_slots.sort(key=lambda slot: bool(names[slot]))
    for name in user_labels:
        if name and free_slots and resolve_synonym(name) not in map(resolve_synonym, names):
            names[free_slots.pop(0)] = name
    return tuple(names)


def find_column(label: str, labels: Labels) -> int | None:
    """The column of a user's label in score arrays; BACKGROUND_CLASS for the empty label."""
    return find_class_index(label, labels) if label else BACKGROUND_CLASS


@dataclass(frozen=True)
class FewShotModel:
    """The few-shot model: templates for the dense detector, and embeddings of texts."""

    labels_json: Floats
    """`labels` as JSON bytes, since a published record holds only arrays."""
    columns: Array
    """Each template's column in score arrays; BACKGROUND_CLASS for taught background."""
    templates: Array
    """Templates x bins x channels of the feature map, before whitening."""
    bin_weights: Floats
    """Templates x bins: lower where the bin holds a photo's background."""
    log_aspects: Floats
    """The logarithm of each template's width over height."""
    template_gains: Floats
    """The factor on each template's score, below 1 for a rotation that no photo shows."""
    generic_moments: Floats
    """The statistics of the feature map on ordinary photos, from `compute_moments`."""
    text_columns: Array
    """As `columns`, for the classes that are taught by text."""
    text_embeddings: Floats
    """A row for each of `text_columns`, and then the rows that stand for none of these."""
    text_example_columns: Array
    text_example_features: Floats
    """With `text_example_columns`: a unit row for each mined example of a text class."""

    @classmethod
    def empty(cls, labels: Labels) -> "FewShotModel":
        empty = cls(*(np.zeros(0, np.float32) for _ in fields(cls)))
        return replace(empty, labels_json=np.array(list(json.dumps(labels).encode()), np.float32))

    @property
    def labels(self) -> Labels:
        """The name of every score column, user classes included."""
        return tuple(json.loads(self.labels_json.astype(np.uint8).tobytes()))
