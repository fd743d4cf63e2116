"""A data set of the user's photos: a directory with one subdirectory per class."""

from pathlib import Path

import cv2
import numpy as np

from bio_vision.cameras.photos import list_photos, read_photo
from bio_vision.core.arrays import Array
from bio_vision.core.errors import InputError
from bio_vision.sim.cube.dataset import Dataset, Split, interleave_classes

PHOTO_SIZE_PX = 48
"""Approximately the width of a face in a frontal view."""
BACKGROUND_CLASS = "good"
"""The subdirectory of photos without a target."""
MIN_PHOTOS_PER_CLASS = 10
HOLDOUT_RATIO = 0.15
"""The fraction of each class in the validation split, and again in the test split."""
IGNORED_PREFIXES = (".", "__MACOSX", "Thumbs.db", "desktop.ini")


def read_photo_directory(directory: Path) -> dict[str, Array]:
    """Return the (N, 48, 48, 3) uint8 photos of each subdirectory, by its name."""
    try:
        return {path.name: _read_class(path) for path in _list_entries(directory) if path.is_dir()}
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from error


def write_photo_directory(directory: Path, photos: dict[str, Array]) -> None:
    """Create `directory`, which must not exist, with one subdirectory of PNG files per class."""
    try:
        directory.mkdir(parents=True)
        for name, images in photos.items():
            (directory / name).mkdir()
            for index, image in enumerate(images):
                cv2.imencode(".png", image)[1].tofile(directory / name / f"{index}.png")
    except OSError as error:
        raise InputError(f"cannot create {directory}: {error.strerror}") from error


def build_photo_dataset(photos: dict[str, Array], dataset_name: str) -> Dataset:
    """Split each class, in order, into train, validation and test photos."""
    background_names = [name for name in photos if name.lower() == BACKGROUND_CLASS]
    classes = tuple(name for name in photos if name not in background_names)
    if not classes:
        raise InputError(
            f"{dataset_name} needs a subdirectory of photos for each class, "
            f"besides {BACKGROUND_CLASS}/"
        )
    target_splits = zip(*(_split_photos(photos[name]) for name in classes), strict=True)
    background_splits = (
        _split_photos(np.concatenate([photos[name] for name in background_names]))
        if background_names
        else [None] * 3
    )
    return Dataset(
        *(
            Split(*interleave_classes(targets), classes, channels=3, backgrounds=backgrounds)
            for targets, backgrounds in zip(target_splits, background_splits, strict=True)
        )
    )


def _list_entries(directory: Path) -> list[Path]:
    return sorted(
        path for path in directory.iterdir() if not path.name.startswith(IGNORED_PREFIXES)
    )


def _read_class(directory: Path) -> Array:
    paths = list_photos(directory)
    if other_paths := set(_list_entries(directory)) - set(paths):
        raise InputError(f"{min(other_paths)} is not an image: move it out of the class directory")
    if len(paths) < MIN_PHOTOS_PER_CLASS:
        raise InputError(
            f"{directory} needs at least {MIN_PHOTOS_PER_CLASS} photos, and has {len(paths)}"
        )
    size = (PHOTO_SIZE_PX, PHOTO_SIZE_PX)
    return np.stack(
        [cv2.resize(read_photo(path), size, interpolation=cv2.INTER_AREA) for path in paths]
    )


def _split_photos(photos: Array) -> list[Array]:
    holdout_count = max(2, round(HOLDOUT_RATIO * len(photos)))
    return np.split(photos, [-2 * holdout_count, -holdout_count])
