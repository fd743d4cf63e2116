"""Atomic replacement of output files."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bio_vision.core.errors import InputError

log = logging.getLogger(__name__)


@contextmanager
def translate_write_errors(name: object) -> Iterator[None]:
    """Convert an OSError, such as a full disk, to an InputError that names the output."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {name}: {error.strerror}") from None


@contextmanager
def replace_atomically(path: Path, keep_partial: bool = False) -> Iterator[Path]:
    """Yield an empty temporary file beside `path`, which replaces `path` on success.

    Args:
        path: The output file. It is left as it was if the block deletes the temporary file.
        keep_partial: After an error, keep what was written: as `path` if that does not exist,
            and otherwise under the temporary name.
    """
    with translate_write_errors(path):
        if path.is_dir():
            raise InputError(f"cannot write {path}: it is a directory")
        is_special_file = path.exists() and not path.is_file()
    if is_special_file:  # A pipe or /dev/null is written to, never replaced.
        yield path
        return
    target = path.resolve()
    with translate_write_errors(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = _create_temporary_file(target)
    try:
        with translate_write_errors(path):
            if target.exists():
                target.open("ab").close()  # A write-protected file is refused.
                shutil.copymode(target, temporary_path)
        yield temporary_path
        with translate_write_errors(path):
            if temporary_path.exists():
                temporary_path.replace(target)
    except BaseException:
        if keep_partial and temporary_path.exists() and temporary_path.stat().st_size:
            with suppress(OSError):
                temporary_path = (
                    temporary_path if target.exists() else temporary_path.rename(target)
                )
            log.warning("the output up to the failure is in %s", temporary_path)
        else:
            temporary_path.unlink(missing_ok=True)
        raise


def _create_temporary_file(target: Path) -> Path:
    # In a container every run has the same PID, and a killed run's file must not be overwritten.
    suffix_number = os.getpid()
    while True:
        temporary_path = target.with_name(f"{target.name}.{suffix_number}.part")
        with suppress(FileExistsError):
            temporary_path.touch(exist_ok=False)
            return temporary_path
        suffix_number += 1
