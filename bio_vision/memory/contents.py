"""The contents of a memory. Classes are stored by name, so any detector can use them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from bio_vision.core.arrays import Array, Floats
from bio_vision.core.errors import InputError
from bio_vision.core.labels import get_scene_names, normalize_label, resolve_synonym
from bio_vision.core.records import Labels
from bio_vision.memory.examples import MAX_USER_EXAMPLES_PER_CLASS, Example, get_display_name
from bio_vision.vap.few_shot.model import MAX_USER_CLASS_COUNT

MAX_INDIVIDUAL_COUNT = 32


@dataclass(frozen=True)
class NamedSiteCounts:
    """The context's counts, as in `Expectation`, for the classes in `names`."""

    names: Labels = ()
    scenes: Floats = field(
        default_factory=lambda: np.zeros((len(get_scene_names()), 0), np.float32)
    )
    pairs: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    def reindex(self, labels: Labels) -> "NamedSiteCounts":
        """Return the counts with a column for each of `labels`, zero for an unknown class."""
        columns = self._find_columns(labels)
        scenes = np.pad(self.scenes, ((0, 0), (0, 1)))[:, columns]
        return NamedSiteCounts(labels, scenes, np.pad(self.pairs, (0, 1))[np.ix_(columns, columns)])

    def merge_counts(self, newer: "NamedSiteCounts") -> "NamedSiteCounts":
        """Return `newer`, extended with these counts for the classes that it lacks."""
        new_names = tuple(name for name in newer.names if name)
        old_names = tuple(np.array(self.names, object)[newer._find_columns(self.names) < 0])
        newer, merged = newer.reindex(new_names), self.reindex(new_names + old_names)
        merged.scenes[:, : len(new_names)] = newer.scenes
        merged.pairs[: len(new_names), : len(new_names)] = newer.pairs
        return merged

    def _find_columns(self, labels: Labels) -> Array:
        column_by_label = {
            normalize_label(name): column for column, name in enumerate(self.names) if name
        }
        return np.array([column_by_label.get(normalize_label(label), -1) for label in labels], int)


@dataclass(frozen=True)
class Contents:
    examples: tuple[Example, ...] = ()
    counts: NamedSiteCounts = field(default_factory=NamedSiteCounts)
    feature_network: str = ""
    """The network that extracted the examples' features."""
    texts: Mapping[str, str] = field(default_factory=dict)
    """For each class that was taught by text: its label, and the user's description."""
    individual_views: tuple[Example, ...] = ()
    """Views of named individuals, taught or collected. Each one's label is the name."""

    @property
    def user_labels(self) -> Labels:
        labels = [each.label for each in self.examples if each.is_user_labeled]
        return tuple(dict.fromkeys([*labels, *self.texts]))

    def list_mined_examples(self, label: str) -> list[Example]:
        key = resolve_synonym(label)
        return [
            each
            for each in self.examples
            if not each.is_user_labeled and resolve_synonym(each.label) == key
        ]

    def select_feature_network(self, network: str) -> "Contents":
        """Discard features of another network, or of a local one, which may have been retrained."""
        if network == self.feature_network and not Path(network).expanduser().exists():
            return self
        examples = tuple(replace(each, features=None) for each in self.examples)
        return replace(self, examples=examples, feature_network=network)

    def add_user_examples(self, examples: Sequence[Example]) -> "Contents":
        """Return a copy with user examples of one class added. An identical crop is relabeled."""
        label = self._resolve_spelling(examples[0].label)
        examples_by_crop = {
            example.crop.tobytes(): replace(example, label=label) for example in examples
        }
        retained = [
            example for example in self.examples if example.crop.tobytes() not in examples_by_crop
        ]
        updated = replace(self, examples=(*retained, *examples_by_crop.values()))
        updated._check_class_count()
        count = sum(
            example.is_user_labeled and example.label == label for example in updated.examples
        )
        if count > MAX_USER_EXAMPLES_PER_CLASS:
            raise InputError(
                f"a class takes at most {MAX_USER_EXAMPLES_PER_CLASS} taught examples, and "
                f"{get_display_name(label)!r} would have {count}"
            )
        return updated

    def add_text(self, label: str, text: str) -> "Contents":
        """Return a copy in which `text` describes the class `label`, in place of any other text.

        The examples that were mined under that other text are removed.
        """
        label = self._resolve_spelling(label)
        is_replaced = label and self.texts.get(label, text) != text
        obsolete = set(self.list_mined_examples(label) if is_replaced else ())
        examples = tuple(each for each in self.examples if each not in obsolete)
        updated = replace(self, examples=examples, texts={**self.texts, label: text})
        updated._check_class_count()
        return updated

    def add_individual_views(self, views: Sequence[Example]) -> "Contents":
        """Return a copy with taught views of one individual added. An identical one is renamed."""
        key = normalize_label(views[0].label)
        if key in map(normalize_label, self.user_labels):
            raise InputError(f"{views[0].label!r} is a taught class: forget that one first")
        labels = (each.label for each in (*self.individual_views, *views))
        name = next(label for label in labels if normalize_label(label) == key)
        views_by_crop = {each.crop.tobytes(): each for each in self.individual_views}
        views_by_crop |= {each.crop.tobytes(): replace(each, label=name) for each in views}
        counts = Counter(each.label for each in views_by_crop.values() if each.is_user_labeled)
        if len(counts) > MAX_INDIVIDUAL_COUNT:
            raise InputError(
                f"at most {MAX_INDIVIDUAL_COUNT} individuals can be taught: forget one first"
            )
        if counts[name] > MAX_USER_EXAMPLES_PER_CLASS:
            raise InputError(
                f"an individual takes at most {MAX_USER_EXAMPLES_PER_CLASS} taught views, and "
                f"{name!r} would have {counts[name]}"
            )
        return self.replace_individual_views(list(views_by_crop.values()))

    def replace_individual_views(self, views: Sequence[Example]) -> "Contents":
        """Return a copy with `views`, less those of an individual that has no taught view left."""
        names = {each.label for each in views if each.is_user_labeled}
        return replace(self, individual_views=tuple(each for each in views if each.label in names))

    def remove_class(self, name: str | None) -> "Contents":
        """Return a copy without the class or individual `name`, or empty contents if it is None."""
        if name is None:
            return Contents()
        key = normalize_label(name)
        views = tuple(each for each in self.individual_views if normalize_label(each.label) != key)
        retained = tuple(
            example
            for example in self.examples
            if resolve_synonym(get_display_name(example.label)) != resolve_synonym(name)
        )
        texts = {
            label: text
            for label, text in self.texts.items()
            if resolve_synonym(get_display_name(label)) != resolve_synonym(name)
        }
        synonyms = [
            label for label in self.counts.names if resolve_synonym(label) == resolve_synonym(name)
        ]
        class_counts = self.counts.reindex(tuple(synonyms))
        has_counts = class_counts.scenes.any() or class_counts.pairs.any()
        examples = *self.examples, *self.individual_views
        if len(retained + views) == len(examples) and texts == self.texts and not has_counts:
            names = {get_display_name(example.label) for example in examples}
            names.update(map(get_display_name, self.texts))
            known_names = ", ".join(sorted(names)) or "none"
            raise InputError(
                f"nothing is known of {name!r}; the classes with examples: {known_names}"
            )
        other_names = tuple(label for label in self.counts.names if label not in synonyms)
        counts = self.counts.reindex(other_names)
        return replace(self, examples=retained, counts=counts, texts=texts, individual_views=views)

    def _resolve_spelling(self, label: str) -> str:
        """The label of the user class that `label` is a synonym of, or else `label`."""
        spellings = {resolve_synonym(name): name for name in self.user_labels}
        return spellings.get(resolve_synonym(label), label)

    def _check_class_count(self) -> None:
        if len(self.user_labels) > MAX_USER_CLASS_COUNT:
            raise InputError(
                f"at most {MAX_USER_CLASS_COUNT} classes can be taught: forget one first"
            )
