"""SigLIP embeddings of images and of texts, whose dot product is the logit of a match."""

import hashlib
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np

from bio_vision.core.arrays import Floats, Image
from bio_vision.core.errors import InputError
from bio_vision.models.model_cache import get_model_directory
from bio_vision.models.network import SIZE_AXES, ExportSpec
from bio_vision.models.runtime import expand_home, load_network, run_in_subprocess

log = logging.getLogger(__name__)


class ImageEncoder:
    def __init__(self, name: str, device: str) -> None:
        name = expand_home(name)
        build_spec = partial(_build_export_spec, name)
        self._network = load_network("text model", name, build_spec, device)
        self.input_side_px: int = self._network.metadata["input_side_px"]

    def __call__(self, image: Image) -> Floats:
        """The unit-length embedding, followed by a 1 that multiplies a text's bias."""
        return np.append(self._network(image[None])[0][0], np.float32(1))


def build_prompt(text: str) -> str:
    return f"a photo of {text}."


def embed_texts(name: str, texts: Sequence[str]) -> Floats:
    """A row for each text, such as "a pear": its scaled embedding, followed by the logit bias.

    Rows are cached on disk, so the text tower runs only for a new text, in another process.

    Raises:
        InputError: The model `name` cannot be loaded, or the cache cannot be written.
    """
    name = expand_home(name)
    directory = get_model_directory("text embeddings", name, Path(name))
    paths = {
        prompt: directory / f"{hashlib.sha256(prompt.encode()).hexdigest()[:32]}.npy"
        for prompt in map(build_prompt, texts)
    }
    missing = {prompt: str(path) for prompt, path in paths.items() if _read_row(path) is None}
    cause = ""
    if missing:
        log.info("embedding %d texts with %s", len(missing), name)
        cause = run_in_subprocess(partial(_write_rows, name, missing))
    rows = [_read_row(paths[build_prompt(text)]) for text in texts]
    if any(row is None for row in rows):
        raise InputError(f"cannot load the text model {name!r}: {cause}")
    return np.array(rows, np.float32)


def _read_row(path: Path) -> Floats | None:
    try:
        return np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError):
        return None


def _write_rows(name: str, path_by_prompt: dict[str, str]) -> None:
    from bio_vision.models.siglip import embed_prompts, load_siglip

    model = load_siglip(name)
    embeddings = embed_prompts(model, name, list(path_by_prompt)).numpy()
    for path, embedding in zip(map(Path, path_by_prompt.values()), embeddings, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=path.parent, delete=False) as file:
            np.save(file, np.append(embedding, model.logit_bias.item()))
        Path(file.name).replace(path)


def _build_export_spec(name: str) -> ExportSpec:
    from bio_vision.models.siglip import ImageTower, load_siglip

    module = ImageTower(load_siglip(name))
    shape = (1, module.size, module.size, 3)
    return ExportSpec(module, shape, {"input_side_px": module.size}, SIZE_AXES)
