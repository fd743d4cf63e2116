"""Class and scene names: normalization, synonyms and lookup, for any detector's labels."""

import json
import re
import shlex
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path

import numpy as np

from bio_vision.core.arrays import Floats
from bio_vision.core.errors import InputError
from bio_vision.core.records import Labels

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
UNANNOTATED_COCO_IDS = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)


@cache
def get_scene_names() -> tuple[str, ...]:
    """The 365 scenes of Places365."""
    return tuple((DATA_DIRECTORY / "scenes.txt").read_text(encoding="utf-8").split())


def get_canonical_label(label: str) -> str:
    """The name of a class in the shipped counts and seeds, which may be a broader class."""
    name = resolve_synonym(label)
    return _load_classes()["broader"].get(name, name)


def get_naturalness(labels: Labels) -> Floats:
    """For each class, 1 if it is natural, -1 if it is man-made, and 0 if it is either."""
    naturalness = dict.fromkeys(_load_classes()["natural"], 1) | dict.fromkeys(
        _load_classes()["man-made"], -1
    )
    return np.array(
        [naturalness.get(get_canonical_label(label), 0) for label in labels], np.float32
    )


def get_coco_labels() -> Labels:
    """The 80 classes of COCO, in the order that most detectors number them."""
    return tuple(_load_classes()["coco"])


def select_trained_classes(labels_by_index: Mapping[int, str]) -> dict[int, str]:
    """A model's classes in order of index, without those that had no training data.

    COCO's numbering has gaps, which checkpoints fill with "N/A" or with the names of classes that
    were never annotated, such as "door".
    """
    coco_ids = [index for index in range(1, 91) if index not in UNANNOTATED_COCO_IDS]
    coco_classes = {index: labels_by_index.get(index, "") for index in coco_ids}
    has_coco_names = tuple(map(resolve_synonym, coco_classes.values())) == get_coco_labels()
    if has_coco_names and max(labels_by_index) <= 91:
        return coco_classes
    return {index: label for index, label in sorted(labels_by_index.items()) if label != "N/A"}


def find_class_index(name: str, labels: Labels) -> int | None:
    """The index of the class called `name`, or else of its synonym, or None."""
    for convert in (normalize_label, resolve_synonym):
        converted_name = convert(name)
        for index, label in enumerate(labels):
            if label and convert(label) == converted_name:
                return index
    return None


def parse_class_indices(text: str, labels: Labels) -> list[int]:
    """The indices of the classes in a list such as "person, Cell_phone, sofa".

    Raises:
        InputError: A name is neither one of `labels` nor a synonym of one.
    """
    indices = []
    for name in filter(None, map(normalize_label, text.split(","))):
        if (index := find_class_index(name, labels)) is None:
            command = shlex.join(["bio-vision", "teach", name, "--text", add_article(name)])
            hint = f"To add it: {command} --memory DIR"
            raise InputError(f"no class is named {name!r}; {_suggest_class(name, labels)}. {hint}")
        indices.append(index)
    return indices


def _suggest_class(name: str, labels: Labels) -> str:
    if (index := find_class_index(get_canonical_label(name), labels)) is not None:
        return f"the nearest is {labels[index]!r}"
    labels_by_name = {normalize_label(label): label for label in labels if label}
    nearest = labels_by_name[get_close_matches(name, labels_by_name, 1, 0)[0]]
    if get_close_matches(name, labels_by_name, 1, 0.7):
        return f"the nearest is {nearest!r}"
    return f"the nearest is {nearest!r}, of {', '.join(labels_by_name.values())}"


def resolve_synonym(label: str) -> str:
    """The normalized name that all synonyms of `label` share: COCO's, where it has one."""
    name = normalize_label(label)
    return _load_classes()["synonyms"].get(name, name)


def format_scene_name(name: str, probability: float) -> str | None:
    """Return a Places365 name for display, or None unless it is more likely right than wrong."""
    return name.replace("_", " ").replace("/", ", ") if probability >= 0.5 else None


def add_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def normalize_label(label: str) -> str:
    """Fold case and separators, so that "Cell_phone" equals "cell phone"."""
    return re.sub(r"[\s_-]+", " ", label).strip().casefold()


@cache
def _load_classes() -> dict:
    return json.loads((DATA_DIRECTORY / "classes.json").read_bytes())
