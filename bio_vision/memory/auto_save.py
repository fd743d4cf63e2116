"""Saves a running learner's memory periodically, in a background thread."""

import logging
import threading
from contextlib import ExitStack
from pathlib import Path

from bio_vision.core.errors import InputError
from bio_vision.memory.contents import Contents
from bio_vision.memory.storage import Event
from bio_vision.memory.store import Memory

log = logging.getLogger(__name__)

SAVE_INTERVAL_S = 45.0


class AutoSaver:
    """Uses the wall clock, so that changes are saved even when no frames arrive."""

    def __init__(self, directory: Path, interval_s: float = SAVE_INTERVAL_S) -> None:
        with ExitStack() as stack:
            self.memory = stack.enter_context(Memory(directory))
            self.initial_contents = self.memory.read()
            stack.pop_all()
        self.save_error: str | None = None
        """The error of the last periodic save, until a save succeeds."""
        self._queued_contents: Contents | None = None
        self._saved_contents: Contents | None = None
        self._lock, self._closed = threading.RLock(), threading.Event()
        threading.Thread(target=self._run_save_loop, args=(interval_s,), daemon=True).start()

    def queue_save(self, contents: Contents) -> None:
        self._queued_contents = contents

    def flush(self) -> None:
        with self._lock:
            if (
                contents := self._queued_contents
            ) is not self._saved_contents and contents is not None:
                self.memory.save(contents, "run")
                self._saved_contents, self.save_error = contents, None

    def save(self, contents: Contents, event: Event) -> None:
        """Save a user's change now, after any queued contents, so it can be undone separately."""
        with self._lock:
            self.flush()
            self.memory.save(contents, event)

    def rollback(self, to: str | None) -> tuple[int, Contents]:
        with self._lock:
            self.flush()
            return self.memory.rollback(to)

    def close(self) -> None:
        with self._lock, self.memory:
            if not self._closed.is_set():
                self._closed.set()
                self.flush()

    def _run_save_loop(self, interval_s: float) -> None:
        while not self._closed.wait(interval_s):
            with self._lock:
                try:
                    if not self._closed.is_set():
                        self.flush()
                except InputError as error:
                    self.save_error = str(error)
                    log.warning("%s; trying again in %g s", error, interval_s)
