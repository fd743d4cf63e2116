"""Identifies examples by their crops, so that an id survives saves, restarts and relabeling."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from bio_vision.core.errors import InputError
from bio_vision.memory.contents import Contents
from bio_vision.memory.examples import Example, get_display_name, parse_label

ID_LENGTH, MIN_PREFIX_LENGTH = 12, 6

_ids: WeakKeyDictionary[Example, str] = WeakKeyDictionary()
"""Hashing a full memory for each request would delay several frames."""


def get_example_id(example: Example) -> str:
    if example not in _ids:
        _ids[example] = hashlib.sha256(example.crop.tobytes()).hexdigest()[:ID_LENGTH]
    return _ids[example]


def describe_contents(contents: Contents) -> dict[str, Any]:
    """Return JSON values: the `examples` and `individual_views`, oldest first, and the `texts`."""
    return {
        "examples": _describe_examples(contents.examples),
        "individual_views": _describe_examples(contents.individual_views),
        "texts": {get_display_name(label): text for label, text in contents.texts.items()},
    }


def find_examples(contents: Contents, ids: Sequence[str]) -> list[Example]:
    """Return the examples with these ids. A prefix of MIN_PREFIX_LENGTH characters suffices.

    Raises:
        InputError: `ids` is empty, or one of them is unknown or ambiguous.
    """
    if not ids:
        raise InputError("ids is empty; expected the id of at least one example")
    known_ids = set(map(get_example_id, contents.examples))
    selected_ids = {_resolve_prefix(prefix, known_ids) for prefix in ids}
    return [example for example in contents.examples if get_example_id(example) in selected_ids]


def delete_examples(contents: Contents, ids: Sequence[str]) -> Contents:
    """Return a copy without the examples and the views of individuals that have these ids."""
    examples = *contents.examples, *contents.individual_views
    deleted = set(find_examples(replace(contents, examples=examples), ids))
    contents = contents.replace_individual_views(
        [view for view in contents.individual_views if view not in deleted]
    )
    return replace(contents, examples=tuple(e for e in contents.examples if e not in deleted))


def relabel_examples(contents: Contents, ids: Sequence[str], name: str) -> Contents:
    """Return a copy in which the selected examples are taught examples of the class `name`."""
    label = parse_label(name)
    return contents.add_user_examples(
        [
            Example(example.crop, label, is_user_labeled=True, aspect=example.aspect)
            for example in find_examples(contents, ids)
        ]
    )


def format_count(ids: Sequence[str]) -> str:
    count = len(set(ids))
    return f"{count} example{'s' * (count != 1)}"


def _describe_examples(examples: Sequence[Example]) -> list[dict[str, Any]]:
    return [
        {"id": key, "label": get_display_name(each.label), "is_taught": each.is_user_labeled}
        for key, each in {get_example_id(each): each for each in examples}.items()
    ]


def _resolve_prefix(prefix: str, known_ids: Iterable[str]) -> str:
    matches = [known_id for known_id in known_ids if known_id.startswith(prefix)]
    if not matches:
        raise InputError(f"no example has the id {prefix!r}")
    if len(matches) > 1 or len(prefix) < MIN_PREFIX_LENGTH:
        raise InputError(f"the id {prefix!r} is too short; give all {ID_LENGTH} characters")
    return matches[0]
