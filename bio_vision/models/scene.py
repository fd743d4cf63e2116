"""The scene classifier: SigLIP with a prompt for each scene of Places365."""

import logging
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import softmax

from bio_vision.core.arrays import Floats, Image
from bio_vision.core.errors import InputError
from bio_vision.core.heap import trim_heap
from bio_vision.core.labels import add_article, get_scene_names
from bio_vision.core.threads import limit_library_threads_temporarily
from bio_vision.models.image_text import build_prompt
from bio_vision.models.model_cache import check_writable, get_model_directory
from bio_vision.models.runtime import expand_home, run_in_subprocess
from bio_vision.models.siglip_numpy import embed_image

log = logging.getLogger(__name__)

ARCHIVE_NAME = "weights.npz"


def classify_scene(name: str, thumbnail: Image) -> Floats:
    """The probability of each of `get_scene_names()` for a square BGR `thumbnail`.

    It runs on the CPU, and holds no memory between calls.

    Raises:
        InputError: The model `name` cannot be downloaded, converted or stored.
    """
    name, prompts = expand_home(name), _build_prompts()
    path = get_model_directory(f"scene model for {prompts}", name, Path(name)) / ARCHIVE_NAME
    try:
        return _classify_with_archive(path, thumbnail)
    except Exception:  # The parsers of a damaged .npz file share no error type.
        if path.parent.exists():
            log.warning("%s is damaged; converting the scene model again", path)
        else:
            log.info("preparing the scene model %s", name)
    cause = run_in_subprocess(partial(_write_archive, name, prompts, str(path)))
    try:
        return _classify_with_archive(path, thumbnail)
    except Exception:
        raise InputError(f"scene_model: cannot load {name!r}: {cause}") from None


def _build_prompts() -> list[str]:
    # Places365 puts a qualifier last, as in "church/outdoor".
    return [
        build_prompt(add_article(" ".join(reversed(scene.replace("_", " ").split("/")))))
        for scene in get_scene_names()
    ]


def _classify_with_archive(path: Path, thumbnail: Image) -> Floats:
    # Each array is checked against its CRC as it is read.
    with (
        path.open("rb") as file,
        np.load(file, allow_pickle=False) as weights,
        limit_library_threads_temporarily(),
    ):
        probabilities = softmax(weights["prompt_embeddings"] @ embed_image(weights, thumbnail))
    trim_heap()
    return probabilities


def _write_archive(name: str, prompts: list[str], path_name: str) -> None:
    from bio_vision.models.siglip import embed_prompts, export_image_weights, load_siglip

    path = Path(path_name)
    check_writable(path.parent.parent)
    model = load_siglip(name)
    arrays = export_image_weights(model)
    arrays["prompt_embeddings"] = embed_prompts(model, name, prompts).numpy()
    with TemporaryDirectory(dir=path.parent.parent) as directory:
        temporary_path = Path(directory) / path.name
        np.savez(temporary_path, allow_pickle=False, **arrays)
        path.parent.mkdir(exist_ok=True)
        temporary_path.replace(path)
