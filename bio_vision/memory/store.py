"""A memory directory, locked by its single writer."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Self

from bio_vision.core.errors import InputError
from bio_vision.memory.contents import Contents
from bio_vision.memory.history import (
    History,
    HistoryEntry,
    find_rollback_candidates,
    select_retained_generations,
)
from bio_vision.memory.sheet_cache import delete_default_sheet
from bio_vision.memory.storage import TEMP_PREFIX, Event, Storage, translate_os_errors


class Memory:
    """Opening writes nothing, except that `create` initializes a new or empty directory."""

    def __init__(self, directory: Path, create: bool = True) -> None:
        self.directory, self._storage = directory, Storage(directory)
        self._run_parent: int | None = None
        with ExitStack() as stack, translate_os_errors("open", directory):
            if directory.exists() and not directory.is_dir():
                raise InputError(f"{directory} is not a memory: it is a file")
            if create:
                directory.mkdir(0o700, parents=True, exist_ok=True)
            else:
                self._storage.check_marker()
            stack.enter_context(lock_directory(directory))
            if create and all(path.name == TEMP_PREFIX for path in directory.iterdir()):
                directory.chmod(0o700)
                self._storage.write_marker()
            self._storage.check_marker()
            self.current_number = max(self._storage.list_generations(), default=0)
            self._exit_stack = stack.pop_all()

    def read(self) -> Contents:
        with translate_os_errors("read", self.directory):
            return self._storage.read_contents(self.current_number)

    def save(self, contents: Contents, event: Event) -> None:
        """Append a generation. Consecutive "run" saves share a parent, so they roll back as one."""
        if event == "forget":
            with translate_os_errors("delete the sheet of", self.directory):
                delete_default_sheet()
        is_same_run = event == "run" and self._run_parent is not None
        parent_generation = self._run_parent if is_same_run else self.current_number
        self._append(contents, event, parent_generation or 0)
        self._run_parent = parent_generation if event == "run" else None

    def rollback(self, to: str | None = None) -> tuple[int, Contents]:
        """Append a copy of an earlier generation, so that a rollback can itself be undone."""
        with translate_os_errors("read", self.directory):
            for number in find_rollback_candidates(self._history, self.current_number, to):
                with suppress(InputError):
                    contents = self._storage.read_contents(number)
                    break
            else:
                description = "earlier generation" if to is None else f"generation for {to!r}"
                raise InputError(f"the memory {self.directory} has no intact {description}")
        self._append(contents, "rollback", self._history[number].parent_generation if number else 0)
        self._run_parent = None
        return number, contents

    def close(self) -> None:
        self._exit_stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _history(self) -> History:
        return read_history(self._storage)

    def _append(self, contents: Contents, event: Event, parent_generation: int) -> None:
        with translate_os_errors("save", self.directory):
            history, number = self._history, self.current_number + 1
            time = datetime.now(UTC)
            generation = self._storage.write(
                number, contents, time=time, event=event, parent_generation=parent_generation
            )
            history[number], self.current_number = HistoryEntry.from_generation(generation), number
            expired_numbers = set(history) - select_retained_generations(history)
            for expired_number in expired_numbers:
                del history[expired_number]
            digests = set().union(*(entry.digests for entry in history.values()))
            self._storage.delete(expired_numbers, digests)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """The lock is on the directory itself: it needs no file, and ends with the process."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"the memory {directory} is in use by another learner: stop that one, or use "
                "its services"
            ) from None
        yield
    finally:
        os.close(descriptor)


def read_history(storage: Storage) -> History:
    """The generations that can be read."""
    history = {}
    for number in storage.list_generations():
        with suppress(InputError):
            history[number] = HistoryEntry.from_generation(storage.read_generation(number))
    return history
