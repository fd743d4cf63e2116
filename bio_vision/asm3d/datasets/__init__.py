"""The target images: the paper's three data sets, generated defects, or a directory of photos."""

from pathlib import Path

from bio_vision.asm3d.datasets.defects import generate_defect_photos
from bio_vision.asm3d.datasets.mnist_quickdraw import QUICKDRAW_CLASSES, load_mnist, load_quickdraw
from bio_vision.asm3d.datasets.photos import build_photo_dataset, read_photo_directory
from bio_vision.core.errors import InputError
from bio_vision.sim.cube.dataset import Dataset, Split

PAPER_STEPS_DEG = {"mnist": 12.0, "rgb-mnist": 20.0, "quickdraw": 20.0}
"""The paper's data sets, each with the camera's azimuth step."""
BUILT_IN_DATASETS = (*PAPER_STEPS_DEG, "defects")
DEFECT_PHOTOS_PER_CLASS = 4000


def load_dataset(name: str, data_directory: Path | None = None) -> Dataset:
    """Load the train, validation and test splits of a data set.

    Args:
        name: One of `BUILT_IN_DATASETS`, or a directory with one subdirectory of photos per class.
        data_directory: Contains mnist/ and quickdraw/. By default they are downloaded and cached.

    Raises:
        InputError: `name` is unknown, or a file is missing, invalid or cannot be downloaded.
    """
    if name == "defects":
        return build_photo_dataset(generate_defect_photos(DEFECT_PHOTOS_PER_CLASS), name)
    if get_dataset_id(name) not in BUILT_IN_DATASETS:
        return build_photo_dataset(read_photo_directory(Path(name).expanduser()), name)
    is_quickdraw = name == "quickdraw"
    splits = load_quickdraw(data_directory) if is_quickdraw else load_mnist(data_directory)
    classes = QUICKDRAW_CLASSES if is_quickdraw else tuple("0123456789")
    channels = 3 if name == "rgb-mnist" else 1
    return Dataset(*(Split(*split, classes, channels, can_mirror=is_quickdraw) for split in splits))


def get_dataset_id(name: str) -> str:
    """Return the name that weight files store. A directory's is prefixed, to avoid collisions."""
    if name in BUILT_IN_DATASETS:
        return name
    if not name or not Path(name).expanduser().is_dir():
        raise InputError(
            f"the data set {name!r} is not a directory or one of {', '.join(BUILT_IN_DATASETS)}"
        )
    return f"own-{Path(name).expanduser().resolve().name}"


def get_step_deg(name: str) -> float:
    """Return the azimuth step of the paper's policy for the data set `name`."""
    return PAPER_STEPS_DEG.get(name, max(PAPER_STEPS_DEG.values()))
