"""Labeled crops from a site or a user, and the limits on their number."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bio_vision.core.arrays import Floats, Image
from bio_vision.core.errors import InputError
from bio_vision.core.labels import normalize_label
from bio_vision.core.records import MAX_NAME_LENGTH

MAX_EXAMPLES_PER_CLASS = 240
MAX_EXAMPLE_COUNT = 2400
"""Of mined examples in all classes. A refit's time grows with the square of this."""
MAX_USER_EXAMPLES_PER_CLASS = 60
BACKGROUND_NAME = "background"
"""The display name of the empty label."""


@dataclass(eq=False)
class Example:
    crop: Image
    label: str
    """Empty for background."""
    is_held_out: bool = False
    """Excluded from fitting, and used to validate a refit."""
    is_user_labeled: bool = False
    aspect: float = 1.0
    """Width over height of the object's box, which the square crop does not show."""
    track_id: int = 0
    """The source track, or 0 for background, photos and examples of earlier runs."""
    features: Floats | None = None
    """A row for the crop, and one for each rotated copy of it."""


def get_display_name(label: str) -> str:
    return label or BACKGROUND_NAME


def parse_label(name: str) -> str:
    """Convert a user's class name to a label, or raise InputError."""
    if not normalize_label(name) or not name.strip().isprintable():
        raise InputError(f"{name!r} cannot be the name of a class: it is blank or not printable")
    if "," in name:
        raise InputError(f"{name!r} cannot be the name of a class: lists of classes use the comma")
    if len(name.strip()) > MAX_NAME_LENGTH:
        raise InputError(
            f"a class's name has at most {MAX_NAME_LENGTH} characters, not {len(name)}"
        )
    return "" if normalize_label(name) == BACKGROUND_NAME else name.strip()


def limit_examples(examples: Sequence[Example]) -> tuple[Example, ...]:
    """Drop every second one of the oldest mined examples of each class over its limit."""
    excess_counts = Counter(example.label for example in examples if not example.is_user_labeled)
    counts = np.array(list(excess_counts.values()))
    # The limit for each class is the largest that keeps the total within MAX_EXAMPLE_COUNT.
    totals_by_limit = np.minimum(counts, np.arange(MAX_EXAMPLES_PER_CLASS + 1)[:, None]).sum(1)
    excess_counts.subtract(
        dict.fromkeys(excess_counts, int((totals_by_limit <= MAX_EXAMPLE_COUNT).sum()) - 1)
    )
    visited_counts: Counter[str] = Counter()
    retained = []
    for example in examples:
        label = example.label
        visited_counts[label] += not example.is_user_labeled
        if (
            example.is_user_labeled
            or visited_counts[label] % 2
            or visited_counts[label] > 2 * excess_counts[label]
        ):
            retained.append(example)
    return tuple(retained)
