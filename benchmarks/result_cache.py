"""Caches a benchmark's finished results, so that an interrupted run resumes."""

import hashlib
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import bio_vision


def load_or_compute(path: Path, compute: Callable[[], Any]) -> Any:
    """Return the JSON value at `path`, after writing `compute()` there if the file is missing."""
    if not path.exists():
        write_json(path, compute())
    return json.loads(path.read_bytes())


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_suffix(".tmp")
    temp_path.write_text(json.dumps(value, default=np.ndarray.tolist))
    temp_path.replace(path)


@cache
def compute_code_digest() -> str:
    """A digest of the package's code and data. As a cache key, it invalidates stale results."""
    package, digest = Path(bio_vision.__file__).parent, hashlib.sha256()
    for path in sorted([*package.rglob("*.py"), *package.glob("data/*.*")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
