"""Reads photos, and a directory of photos as a frame sequence."""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image as Pillow

from bio_vision.cameras.file_types import PHOTO_SUFFIXES, FileType, identify_header
from bio_vision.cameras.heif import convert_heif_to_png
from bio_vision.cameras.intensity import IntensityScaler
from bio_vision.cameras.source import Frame, Source
from bio_vision.core.arrays import Array, Image
from bio_vision.core.errors import InputError
from bio_vision.core.limits import IMAGE_LIMIT, check_image_size

FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM")
GRAY_OR_BGR = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
CAMERA_RAW_SUFFIXES = (".dng", ".nef", ".nrw", ".arw", ".pef", ".srw")
"""These start as a TIFF does, and its first image is only a thumbnail."""


class PhotoSequence(Source):
    def __init__(self, name: str, files: list[Path], rate_hz: float) -> None:
        self.name, self.files, self.rate_hz, self.frame_count = name, files, rate_hz, len(files)
        read_photo(files[0])  # Fail early, before any model is loaded.

    def __iter__(self) -> Iterator[Frame]:
        scaler = IntensityScaler()
        for index, path in enumerate(self.files):
            yield Frame(read_photo(path, scaler), index / self.rate_hz)


def list_photos(directory: Path) -> list[Path]:
    """List the images in natural order, without hidden files such as `._1.jpg`.

    Raises:
        InputError: `directory` contains no image.
    """
    files = [
        path
        for path in directory.iterdir()
        if path.suffix.lower() in PHOTO_SUFFIXES
        and not path.name.startswith(".")
        and path.is_file()
    ]
    if not files:
        suffixes = sorted({path.suffix or path.name for path in directory.iterdir()})
        contents_hint = f", only {', '.join(suffixes[:10])}" if suffixes else ""
        raise InputError(
            f"{directory} holds no images ({', '.join(PHOTO_SUFFIXES)}){contents_hint}"
        )
    return sorted(files, key=_get_natural_sort_key)


def read_photo(path: Path, scaler: IntensityScaler | None = None) -> Image:
    """Return the upright 8-bit BGR image. The frames of one sequence share a `scaler`."""
    try:
        image = _decode_photo(path.read_bytes(), path.suffix.lower())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if image is None:
        raise InputError(f"cannot read {path}: it is damaged or not an image")
    image = (scaler or IntensityScaler()).convert_to_uint8(image)
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image


def _decode_photo(data: bytes, suffix: str) -> Array | None:
    file_type = identify_header(data)
    if file_type == FileType.CAMERA_RAW or suffix in CAMERA_RAW_SUFFIXES:
        raise InputError("it is a camera's raw photo; export it as JPEG or PNG")
    if file_type == FileType.HEIF:
        flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
        return decode_image(convert_heif_to_png(data), flags)
    image = decode_image(data, GRAY_OR_BGR)
    if image is not None and _has_several_frames(data):
        raise InputError(
            "it is an animation or a stack of images; save its frames as the files of a directory"
        )
    return image


def _has_several_frames(data: bytes) -> bool:
    """A second image of another size is a thumbnail, and a JPEG's is a gain map or a preview."""
    with warnings.catch_warnings(action="ignore"), suppress(OSError, ValueError, EOFError):
        header = Pillow.open(BytesIO(data), formats=("PNG", "WEBP", "TIFF"))
        first_size = header.size
        header.seek(1)
        return header.size == first_size
    return False


def decode_image(data: bytes, flags: int = cv2.IMREAD_COLOR) -> Image | None:
    """Return None if `data` cannot be decoded. Raises InputError if its header is oversized."""
    try:
        with warnings.catch_warnings(action="ignore"):
            size = Pillow.open(BytesIO(data), formats=FORMATS).size
    except Pillow.DecompressionBombError:
        raise InputError(f"the image is too large: {IMAGE_LIMIT}") from None
    except (OSError, ValueError):
        size = 0, 0  # OpenCV reads more than Pillow does, such as a TIFF of three float planes.
    check_image_size(*size)
    try:
        return cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        return None


def _get_natural_sort_key(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name
