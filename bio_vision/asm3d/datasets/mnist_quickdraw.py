"""MNIST and QuickDraw, read from a data directory or downloaded to the cache."""

import gzip
import http.client
import io
import logging
import urllib.error
import urllib.request
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import platformdirs

from bio_vision.core.arrays import Array
from bio_vision.core.errors import InputError
from bio_vision.outputs.atomic_file import replace_atomically, translate_write_errors
from bio_vision.sim.cube.dataset import interleave_classes

log = logging.getLogger(__name__)

SIZE_PX = 28

MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist"
QUICKDRAW_URL = "https://storage.googleapis.com/quickdraw_dataset/full/numpy_bitmap"
QUICKDRAW_CLASSES = (
    *("apple", "bicycle", "bowtie", "cat", "diamond"),
    *("eye", "fish", "lollipop", "rainbow", "train"),
)
QUICKDRAW_PER_CLASS = 7000
QUICKDRAW_TEST_PER_CLASS = 300


def load_mnist(data_directory: Path | None) -> list[tuple[Array, Array]]:
    """Return (images, labels) of the train, validation and test splits."""

    def load_idx_pair(prefix: str) -> tuple[Array, Array]:
        images, labels = (
            _load_array(
                data_directory,
                f"mnist/{prefix}-{kind}-ubyte.gz",
                MNIST_URL,
                _read_whole_file,
                _parse_idx,
            )
            for kind in ("images-idx3", "labels-idx1")
        )
        if images.shape != (*labels.shape, SIZE_PX, SIZE_PX) or set(labels) != set(range(10)):
            raise InputError(f"mnist/{prefix}-*: expected 28 x 28 images with labels from 0 to 9")
        return images, labels.astype(np.int64)

    images, labels = load_idx_pair("train")
    train_count = len(labels) * 4 // 5
    return [
        (images[:train_count], labels[:train_count]),
        (images[train_count:], labels[train_count:]),
        load_idx_pair("t10k"),
    ]


def load_quickdraw(data_directory: Path | None) -> list[tuple[Array, Array]]:
    """Return (images, labels) of the train, validation and test splits."""
    drawings_by_class = [
        _load_array(
            data_directory,
            f"quickdraw/{name}.npy",
            QUICKDRAW_URL,
            _read_first_drawings,
            _parse_drawings,
        )
        for name in QUICKDRAW_CLASSES
    ]
    # A fifth is for validation, as in the paper. Like the test split, it is class-balanced.
    test_count = QUICKDRAW_TEST_PER_CLASS
    validation_count = (min(map(len, drawings_by_class)) - test_count) // 5
    boundaries = [-test_count - validation_count, -test_count]
    class_splits = [np.split(drawings, boundaries) for drawings in drawings_by_class]
    return [interleave_classes(split) for split in zip(*class_splits, strict=True)]


def _load_array(
    data_directory: Path | None,
    name: str,
    base_url: str,
    read_response: Callable[[BinaryIO], bytes],
    parse: Callable[[bytes], Array],
) -> Array:
    """Parse the file at the relative path `name`. Without `data_directory`, download it once."""
    path = (data_directory or platformdirs.user_cache_path("bio_vision") / "data") / name
    is_local = data_directory is not None or path.exists()
    try:
        if is_local:
            return parse(path.read_bytes())
        log.info("downloading %s/%s", base_url, path.name)
        with urllib.request.urlopen(f"{base_url}/{path.name}", timeout=30) as response:
            content = read_response(response)
        array = parse(content)
    except (OSError, ValueError, EOFError, zlib.error, http.client.HTTPException) as error:
        if is_local:
            cause = getattr(error, "strerror", None) or error
            raise InputError(
                f"cannot read {path}: {cause} (--data must be a directory that contains {name})"
            ) from error
        # The scheme is dropped, because error output masks the path of a URL.
        location = f"{base_url.partition('://')[2]}/{path.name}"
        raise InputError(
            f"cannot download {location}: {_describe_download_error(error)}; try again online, or "
            f"copy the file to DIR/{name} and pass --data DIR"
        ) from error
    with replace_atomically(path) as temporary_path, translate_write_errors(path):
        temporary_path.write_bytes(content)
    return array


def _describe_download_error(error: Exception) -> str:
    if isinstance(error, urllib.error.HTTPError):
        return f"the server answered {error.code} {error.reason}"
    if isinstance(error, urllib.error.URLError):
        cause = getattr(error.reason, "strerror", None) or error.reason
        return f"no network connection to the server ({cause})"
    return f"the transfer failed or the file is damaged ({error})"


def _read_whole_file(response: BinaryIO) -> bytes:
    return response.read()


def _read_first_drawings(response: BinaryIO) -> bytes:
    """Return the first `QUICKDRAW_PER_CLASS` rows as a .npy file. The whole is about 100 MB."""
    np.lib.format.read_magic(response)
    np.lib.format.read_array_header_1_0(response)
    pixels = np.frombuffer(response.read(QUICKDRAW_PER_CLASS * SIZE_PX**2), np.uint8)
    content = io.BytesIO()
    np.save(content, pixels.reshape(QUICKDRAW_PER_CLASS, SIZE_PX**2))
    return content.getvalue()


def _parse_idx(content: bytes) -> Array:
    raw = gzip.decompress(content)
    if raw[:4] not in (b"\0\0\x08\x01", b"\0\0\x08\x03"):
        raise ValueError("not an IDX file of images or labels")
    shape = np.frombuffer(raw, ">u4", raw[3], offset=4)
    return np.frombuffer(raw, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def _parse_drawings(content: bytes) -> Array:
    drawings = np.lib.format.read_array(io.BytesIO(content))
    if drawings.dtype != np.uint8 or drawings.shape[1:] != (SIZE_PX**2,):
        raise ValueError(f"expected an N x {SIZE_PX**2} uint8 array")
    if len(drawings) < 2 * QUICKDRAW_TEST_PER_CLASS:
        raise ValueError(f"fewer than {2 * QUICKDRAW_TEST_PER_CLASS} drawings")
    return drawings.reshape(-1, SIZE_PX, SIZE_PX)
