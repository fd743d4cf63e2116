"""Deletes crops permanently, even from a damaged memory or on a full disk."""

import logging
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from bio_vision.core.errors import InputError
from bio_vision.core.labels import resolve_synonym
from bio_vision.memory.examples import get_display_name
from bio_vision.memory.sheet_cache import delete_default_sheet
from bio_vision.memory.storage import Generation, Storage, translate_os_errors
from bio_vision.memory.store import lock_directory

log = logging.getLogger(__name__)


def erase_memory(directory: Path, class_name: str | None = None) -> None:
    """Delete one class, or everything if `class_name` is None, and all earlier generations."""
    storage = Storage(directory)
    with translate_os_errors("erase", directory):
        is_marker_intact = storage.check_marker(allow_damaged=True)
        with lock_directory(directory):
            if class_name is None:
                storage.delete(set(storage.list_generations()), set())
            else:
                _erase_class(storage, class_name)
            delete_default_sheet()
            if not is_marker_intact:
                storage.write_marker()


def _erase_class(storage: Storage, class_name: str) -> None:
    numbers = storage.list_generations()
    generations: dict[int, Generation] = {}
    for number in numbers:
        with suppress(InputError):
            generations[number] = storage.read_generation(number)
    if numbers and not generations:
        raise InputError(
            f"the memory {storage.directory} is too damaged to tell its classes apart; "
            "erase it without --class"
        )
    base_number = max(generations, default=0)
    contents = storage.read_contents(base_number, skip_damaged=True)
    try:
        contents = contents.remove_class(class_name)
    except InputError:
        # After a plain `forget`, only earlier generations hold the class. A damaged one may too.
        labels = {
            example.label
            for generation in generations.values()
            for example in (*generation.examples, *generation.individual_views)
        }
        labels.update(*(generation.texts for generation in generations.values()))
        names = {resolve_synonym(get_display_name(label)) for label in labels}
        if resolve_synonym(class_name) not in names and len(generations) == len(numbers):
            raise
    base = generations[base_number]
    if base_number != numbers[-1]:
        log.warning("generation %d is damaged; continuing from %d", numbers[-1], base_number)

    def save_and_prune() -> None:
        time = datetime.now(UTC)
        saved = storage.write(
            numbers[-1] + 1, contents, time=time, event="forget", parent_generation=base_number
        )
        storage.delete(set(numbers), saved.digests)

    storage.delete(set(numbers) - {base_number}, base.digests)
    try:
        save_and_prune()
    except OSError:
        # Deleting the class's files frees space. If the save fails again, a rerun recovers.
        storage.delete(set(), storage.compute_digests(contents))
        save_and_prune()
