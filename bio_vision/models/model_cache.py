"""The directories of converted models: their names, contents and checksums."""

import hashlib
import json
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from bio_vision.core.arrays import Array
from bio_vision.models.openvino_core import get_core, import_openvino

CACHE_FORMAT = 4
GRAPH_NAME, WEIGHTS_NAME, METADATA_NAME = "model.xml", "model.bin", "metadata.json"
ARRAYS_NAME, CHECKSUM_NAME = "arrays.npz", "checksum"
CHUNK_BYTES = 1 << 20


def get_cache_directory() -> Path:
    return platformdirs.user_cache_path("bio_vision") / "models"


def get_model_directory(role: str, name: str, source_path: Path) -> Path:
    """The directory for the conversion of model `name`, whether or not it exists."""
    # A local model that is retrained in place must be converted again.
    paths = [source_path, *sorted(source_path.glob("*"))] if source_path.exists() else []
    version = [(str(path.resolve()), path.stat().st_mtime_ns) for path in paths]
    digest = hashlib.sha256(repr((CACHE_FORMAT, role, name, version)).encode()).hexdigest()
    prefix = re.sub(r"\W+", "-", source_path.name)
    return get_cache_directory() / f"{prefix}-{digest[:12]}"


def is_model_intact(directory: Path) -> bool:
    """Whether `directory` holds the bytes that `save_model` wrote. Damaged weights still load."""
    try:
        return (directory / CHECKSUM_NAME).read_bytes() == _compute_checksum(directory)
    except OSError:
        return False


def read_metadata(directory: Path) -> dict[str, Any]:
    return json.loads((directory / METADATA_NAME).read_bytes())


def read_arrays(directory: Path) -> list[Array]:
    if not (directory / ARRAYS_NAME).exists():
        return []
    with np.load(directory / ARRAYS_NAME) as arrays:
        return list(arrays.values())


def check_writable(directory: Path, byte_count: int = 1) -> None:
    """Raises the OSError that writing `byte_count` bytes in `directory` would."""
    directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=directory) as file:
        os.posix_fallocate(file.fileno(), 0, byte_count)


def save_model(
    model: Any,
    metadata: dict[str, Any],
    directory: Path,
    compress: bool = True,
    arrays: Sequence[Array] = (),
) -> None:
    """Writes an `openvino.Model` atomically, replacing a damaged one. `compress` is to f16.

    `arrays` are weights that are applied outside the graph.
    """
    ov = import_openvino()
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
        staging_directory = Path(temporary_directory) / "model"
        staging_directory.mkdir()
        try:
            ov.save_model(model, staging_directory / GRAPH_NAME, compress_to_fp16=compress)
            get_core().read_model(staging_directory / GRAPH_NAME)  # Fails on a truncated file.
        except RuntimeError:
            # OpenVINO's error has no errno, so the write is tried again to get one.
            constants = [node for node in model.get_ops() if node.get_type_name() == "Constant"]
            check_writable(staging_directory, sum(node.get_byte_size() for node in constants))
            raise
        (staging_directory / METADATA_NAME).write_text(json.dumps(metadata))
        if arrays:
            np.savez(staging_directory / ARRAYS_NAME, *arrays)
        (staging_directory / CHECKSUM_NAME).write_bytes(_compute_checksum(staging_directory))
        if not is_model_intact(directory):  # Another node may have converted it meanwhile.
            shutil.rmtree(directory, ignore_errors=True)
            staging_directory.rename(directory)


def _compute_checksum(directory: Path) -> bytes:
    checksum = 0
    paths = [directory / name for name in (GRAPH_NAME, WEIGHTS_NAME, METADATA_NAME)]
    for path in (*paths, *directory.glob(ARRAYS_NAME)):
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                checksum = zlib.crc32(chunk, checksum)
    return b"crc32 %08x\n" % checksum
