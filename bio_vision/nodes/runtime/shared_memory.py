"""Frees the shared memory segments of our killed processes, which Fast DDS would leak."""

import fcntl
import re
from contextlib import suppress
from pathlib import Path

SHARED_MEMORY_DIRECTORY = Path("/dev/shm")
MARKER_PREFIX = "bio_vision_"
LOCK_FILE_PATTERN = re.compile(r"fast(dds|rtps)_[0-9a-f]{16}_el")
"""Fast DDS holds this file locked for as long as the segment of that name is in use."""


def mark_own_segments() -> None:
    """Creates a marker file per segment of this process. Only marked segments are ever freed."""
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if LOCK_FILE_PATTERN.fullmatch(name := descriptor.readlink().name):
                (SHARED_MEMORY_DIRECTORY / f"{MARKER_PREFIX}{name}").touch()


def free_abandoned_segments() -> None:
    for marker in SHARED_MEMORY_DIRECTORY.glob(f"{MARKER_PREFIX}fast*"):
        lock = marker.with_name(marker.name.removeprefix(MARKER_PREFIX))
        if LOCK_FILE_PATTERN.fullmatch(lock.name):
            with suppress(OSError):  # It is in use, or it is another user's.
                with suppress(FileNotFoundError), lock.open() as lock_file:
                    fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    lock.with_name(lock.name.removesuffix("_el")).unlink(missing_ok=True)
                    lock.unlink()
                marker.unlink()
