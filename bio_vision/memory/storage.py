"""The files of a memory: a marker, a JSON file for each generation, and the arrays they share.

Files are immutable. Each is created by an atomic rename, a generation after its arrays.
"""

import hashlib
import io
import json
import os
import re
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct, convert, field, to_builtins

from bio_vision.core.arrays import Array
from bio_vision.core.errors import InputError
from bio_vision.core.labels import get_scene_names
from bio_vision.core.records import CROP_SIZE
from bio_vision.memory.contents import Contents, NamedSiteCounts
from bio_vision.memory.examples import Example

FORMAT_VERSION = 2
"""Format 2 adds optional keys to a generation, which a reader of format 1 would discard."""
MARKER_KIND = "bio_vision memory"
MARKER_NAME = "memory.json"
TEMP_PREFIX = ".bio_vision.draft"
SUBDIRECTORIES = ("arrays", "generations")
FSYNC_THREAD_COUNT = 16
"""Concurrent fsync calls share a commit of the file system's journal."""
MAX_FILE_SIZE_MB = {".json": 4, ".npy": 64}
"""Enough for 20,000 examples, and for the counts of 4,000 classes."""

type Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
type Event = Literal["run", "teach", "forget", "rollback"]


class DamagedFileError(InputError):
    """A file of a memory is missing or fails its checksum."""


# msgspec, since importing pydantic would double the time of the memory commands. The stored keys
# are those of format 1, and the checksum covers them.
class StoredExample(Struct):
    crop: Digest
    label: str
    is_held_out: bool = field(name="held_out")
    is_user_labeled: bool = field(name="taught")
    aspect: Annotated[float, Meta(gt=0, le=sys.float_info.max)]
    features: Digest | None


class Generation(Struct):
    time: Annotated[datetime, Meta(tz=True)]
    event: Event
    parent_generation: Annotated[int, Meta(ge=0)] = field(name="undo")
    """The generation that a rollback of this one restores. 0 is the empty memory."""
    examples: list[StoredExample]
    feature_network: str
    classes: list[str]
    scene_counts: Digest
    pair_counts: Digest
    texts: dict[str, str] = {}
    individual_views: list[StoredExample] = []

    @property
    def digests(self) -> set[str]:
        digests = [each for example in self.examples for each in (example.crop, example.features)]
        digests += [view.crop for view in self.individual_views]
        return {self.scene_counts, self.pair_counts, *filter(None, digests)}


class Storage:
    """Reads a memory's files. A caller that writes must hold the directory's lock."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._verified_digests: set[str] = set()
        self._is_marker_outdated = False

    def check_marker(self, allow_damaged: bool = False) -> bool:
        """Raise InputError unless this is a memory that this version reads.

        With `allow_damaged`, its subdirectories suffice to identify it. Returns whether the
        marker is intact.
        """
        allow_damaged &= all((self.directory / name).is_dir() for name in SUBDIRECTORIES)
        if not allow_damaged and not (self.directory / MARKER_NAME).exists():
            reason = (
                f"it has no {MARKER_NAME}"
                if self.directory.exists()
                else "there is no such directory"
            )
            raise InputError(f"{self.directory} is not a memory: {reason}")
        try:
            with self._read_file(MARKER_NAME) as data:
                marker = json.loads(data)
                if not isinstance(marker, dict) or marker.get("kind") != MARKER_KIND:
                    raise InputError(
                        f"{self.directory} is not a memory: its {MARKER_NAME} has another kind"
                    )
                is_newer = marker["format"] > FORMAT_VERSION
                self._is_marker_outdated = marker["format"] < FORMAT_VERSION
        except DamagedFileError:
            if allow_damaged:
                return False
            raise
        if is_newer:
            raise InputError(
                f"the memory {self.directory} has format {marker['format']}, and this "
                f"version reads only up to {FORMAT_VERSION}: upgrade bio_vision"
            )
        return True

    def write_marker(self) -> None:
        text = json.dumps({"kind": MARKER_KIND, "format": FORMAT_VERSION}) + "\n"
        _write(self.directory, {MARKER_NAME: text.encode()})
        self._is_marker_outdated = False

    def list_generations(self) -> list[int]:
        """The generations' numbers, oldest first."""
        return sorted(int(path.stem) for path in self._list_files("generations", r"[0-9]{8}\.json"))

    def read_generation(self, number: int) -> Generation:
        with self._read_file(_get_generation_path(number)) as data:
            stored = json.loads(data)
            if stored["checksum"] != _compute_checksum(stored["generation"]):
                raise ValueError
            return convert(stored["generation"], Generation)

    def read_contents(self, number: int, skip_damaged: bool = False) -> Contents:
        """With `skip_damaged`, damaged crops, features and counts are omitted, not refused."""
        if not number:
            return Contents()
        stored = self.read_generation(number)
        skipped_errors = (DamagedFileError,) if skip_damaged else ()
        examples, individual_views = (
            self._read_examples(each, skipped_errors)
            for each in (stored.examples, stored.individual_views)
        )
        counts = NamedSiteCounts()
        with suppress(*skipped_errors):
            count = len(stored.classes)
            scenes = self._read_array(
                stored.scene_counts, (len(get_scene_names()), count), np.float32
            )
            pairs = self._read_array(stored.pair_counts, (count, count), np.float32)
            counts = NamedSiteCounts(tuple(stored.classes), scenes, pairs)
        return Contents(examples, counts, stored.feature_network, stored.texts, individual_views)

    def compute_digests(self, contents: Contents) -> set[str]:
        """The digests of the examples' crops and features."""
        arrays = [
            array for example in contents.examples for array in (example.crop, example.features)
        ]
        arrays += [view.crop for view in contents.individual_views]
        return {self._encode_array(array, {}) for array in arrays if array is not None}

    def write(
        self,
        number: int,
        contents: Contents,
        *,
        time: datetime,
        event: Event,
        parent_generation: int,
    ) -> Generation:
        for name in SUBDIRECTORIES:
            (self.directory / name).mkdir(0o700, exist_ok=True)
        new_arrays: dict[str, bytes] = {}
        body: dict[str, object] = {
            "time": time,
            "event": event,
            "undo": parent_generation,
            "examples": [
                self._encode_example(example, new_arrays) for example in contents.examples
            ],
            "feature_network": contents.feature_network,
            "classes": list(map(str, contents.counts.names)),
            "scene_counts": self._encode_array(contents.counts.scenes, new_arrays),
            "pair_counts": self._encode_array(contents.counts.pairs, new_arrays),
            "texts": dict(contents.texts),
            "individual_views": [
                self._encode_example(view, new_arrays) for view in contents.individual_views
            ],
        }
        generation = convert(body, Generation)
        if self._is_marker_outdated:
            self.write_marker()
        _write(
            self.directory / "arrays",
            {f"{digest}.npy": data for digest, data in new_arrays.items()},
        )
        self._verified_digests.update(new_arrays)
        _fsync_path(self.directory)
        body = to_builtins(generation)
        text = json.dumps({"checksum": _compute_checksum(body), "generation": body}) + "\n"
        _write(
            self.directory / "generations", {Path(_get_generation_path(number)).name: text.encode()}
        )
        return generation

    def delete(self, numbers: set[int], retained_digests: set[str]) -> None:
        for number in sorted(numbers):  # If interrupted, the newest generation remains.
            (self.directory / _get_generation_path(number)).unlink(missing_ok=True)
        if numbers:
            _fsync_path(self.directory / "generations")
        self._verified_digests &= retained_digests
        for path in self._list_files("arrays", rf"[0-9a-f]{{32}}\.npy|{TEMP_PREFIX}[0-9]*"):
            if path.stem not in retained_digests:  # A temporary file's stem is never a digest.
                path.unlink()

    def _list_files(self, subdirectory: str, pattern: str) -> list[Path]:
        directory = self.directory / subdirectory
        paths = directory.iterdir() if directory.exists() else ()
        return [path for path in paths if re.fullmatch(pattern, path.name)]

    def _read_examples(
        self, stored: list[StoredExample], skipped_errors: tuple[type[Exception], ...]
    ) -> tuple[Example, ...]:
        examples = []
        for example in stored:
            with suppress(*skipped_errors):
                crop = self._read_array(example.crop, (CROP_SIZE, CROP_SIZE, 3), np.uint8)
                examples.append(
                    Example(
                        crop,
                        example.label,
                        example.is_held_out,
                        example.is_user_labeled,
                        example.aspect,
                    )
                )
                if example.features:
                    examples[-1].features = self._read_array(example.features, None, np.float32)
        return tuple(examples)

    def _read_array(self, digest: str, shape: tuple[int, ...] | None, dtype: type) -> Array:
        with self._read_file(f"arrays/{digest}.npy") as data:
            if _compute_digest(data) != digest:
                raise ValueError
            array = np.load(io.BytesIO(data), allow_pickle=False)
            if shape not in (None, array.shape) or array.dtype != dtype:
                raise ValueError
        self._verified_digests.add(digest)
        return array

    def _encode_example(self, example: Example, new_arrays: dict[str, bytes]) -> dict[str, object]:
        features = example.features
        return {
            "crop": self._encode_array(example.crop, new_arrays),
            "label": str(example.label),
            "held_out": bool(example.is_held_out),
            "taught": bool(example.is_user_labeled),
            "aspect": float(example.aspect),
            "features": None if features is None else self._encode_array(features, new_arrays),
        }

    def _encode_array(self, array: Array, new_arrays: dict[str, bytes]) -> str:
        """Return the array's digest, and add its bytes to `new_arrays` unless it is stored."""
        buffer = io.BytesIO()
        np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
        digest = _compute_digest(buffer.getvalue())
        if digest not in self._verified_digests:
            new_arrays[digest] = buffer.getvalue()
        return digest

    @contextmanager
    def _read_file(self, name: str) -> Iterator[bytes]:
        try:
            path = self.directory / name
            if path.stat().st_size > (max_size_mb := MAX_FILE_SIZE_MB[path.suffix]) * 2**20:
                raise InputError(
                    f"the memory {self.directory} is too large: {name} is over {max_size_mb} MB"
                )
            yield path.read_bytes()
        except InputError:
            raise
        except (
            FileNotFoundError,
            ValueError,
            KeyError,
            TypeError,
            EOFError,
            RecursionError,
        ) as error:
            condition = "missing" if isinstance(error, FileNotFoundError) else "corrupt"
            remedy = (
                ""
                if name == MARKER_NAME
                else "; `bio-vision memory rollback` may find an intact generation"
            )
            raise DamagedFileError(
                f"the memory {self.directory} is damaged: {name} is {condition}{remedy}"
            ) from None


@contextmanager
def translate_os_errors(operation: str, directory: Path) -> Iterator[None]:
    """Convert an OSError, such as a full disk or a missing permission, to an InputError."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {operation} the memory {directory}: {error.strerror}") from None


def _get_generation_path(number: int) -> str:
    return f"generations/{number:08}.json"


def _compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _compute_checksum(value: object) -> str:
    return _compute_digest(json.dumps(value, sort_keys=True).encode())


def _write(directory: Path, data_by_name: dict[str, bytes]) -> None:
    temp_paths = {
        name: directory / f"{TEMP_PREFIX}{number or ''}" for number, name in enumerate(data_by_name)
    }
    try:
        for name, temp_path in temp_paths.items():
            with open(temp_path, "wb", opener=partial(os.open, mode=0o600)) as file:
                file.write(data_by_name[name])
        _fsync_paths(list(temp_paths.values()))
        for name, temp_path in temp_paths.items():
            temp_path.replace(directory / name)
    finally:
        for temp_path in temp_paths.values():
            temp_path.unlink(missing_ok=True)
    _fsync_path(directory)


def _fsync_paths(paths: list[Path]) -> None:
    try:
        with ThreadPoolExecutor(FSYNC_THREAD_COUNT) as pool:
            list(pool.map(_fsync_path, paths))
    except RuntimeError:  # No thread can start at interpreter shutdown, as in atexit.
        for path in paths:
            _fsync_path(path)


def _fsync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
