"""Caches a converted model as compiled for this CPU.

OpenVINO's own cache has no checksum, and damaged weights still load.
"""

import hashlib
import logging
import mmap
import zlib
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bio_vision.models.openvino_core import get_core, import_openvino

log = logging.getLogger(__name__)

CHECKSUM_BYTES = 4
CPU_PROPERTIES = ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")


def compile_with_cache(graph_path: Path, options: dict[str, Any]) -> tuple[Any, mmap.mmap | None]:
    """The `openvino.CompiledModel`, and the mapped file that it reads, which must stay open.

    The file is beside `graph_path`. If it cannot be written, every call compiles the model.
    """
    key = import_openvino().get_version(), _describe_cpu(), options
    path = graph_path.with_name(f"{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}.compiled")
    with suppress(OSError, ValueError, RuntimeError):
        return _import_model(path, options)
    compiled_model = get_core().compile_model(graph_path, "CPU", options)
    try:
        _export_model(compiled_model, path)
        return _import_model(path, options)
    except (OSError, ValueError, RuntimeError) as error:
        log.debug("cannot cache %s: %s", path, error)
        return compiled_model, None


def _describe_cpu() -> list[Any]:
    """Virtual machines of one CPU name can differ in their instruction sets."""
    with Path("/proc/cpuinfo").open(encoding="utf-8") as lines:
        flags = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return [flags, *(get_core().get_property("CPU", name) for name in CPU_PROPERTIES)]


def _import_model(path: Path, options: dict[str, Any]) -> tuple[Any, mmap.mmap]:
    with path.open("rb") as file:
        # A Tensor shares only a writable buffer. OpenVINO does not write to it.
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    content = np.frombuffer(mapping, np.uint8)[:-CHECKSUM_BYTES]
    if _compute_checksum(content) != mapping[-CHECKSUM_BYTES:]:
        raise ValueError("its checksum is wrong")
    tensor = import_openvino().Tensor(content, shared_memory=True)
    return get_core().import_model(tensor, "CPU", options), mapping


def _export_model(compiled_model: Any, path: Path) -> None:
    with TemporaryDirectory(dir=path.parent) as directory:
        content, temporary_path = compiled_model.export_model().getvalue(), Path(directory) / "file"
        with temporary_path.open("wb") as file:
            file.writelines([content, _compute_checksum(content)])
        temporary_path.replace(path)


def _compute_checksum(content: Any) -> bytes:
    return zlib.crc32(content).to_bytes(CHECKSUM_BYTES)
