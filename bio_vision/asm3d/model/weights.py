"""Weight files: safetensors, with the recipe and the stopping rule as JSON in the metadata."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from bio_vision.asm3d.datasets import BUILT_IN_DATASETS, get_dataset_id
from bio_vision.asm3d.model.network import Network
from bio_vision.asm3d.model.race import Race
from bio_vision.asm3d.recipe import Recipe, Task
from bio_vision.core.errors import InputError
from bio_vision.outputs.atomic_file import replace_atomically, translate_write_errors

SHIPPED_WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "trained"


def save_weights(path: Path, network: Network, race: Race) -> None:
    """Save in float16. To evaluate the saved values, call `network.half().float()` first."""
    tensors = {
        name: tensor.half() if tensor.ndim else tensor
        for name, tensor in network.state_dict().items()
    }
    metadata = {
        "recipe": network.recipe.model_dump(),
        "classes": network.classes,
        "channels": network.channels,
        "race": race.to_dict(),
    }
    write_tensors(path, tensors, metadata)


def get_run_directory(task: Task) -> Path:
    """Return the default output directory for training on `task`."""
    return Path("out", "asm3d", task.name)


def find_weights(task: Task) -> Path:
    """Return the shipped weights for `task`, or else those in its default run directory."""
    trained_path = get_run_directory(task) / "weights.safetensors"
    for path in (SHIPPED_WEIGHTS_DIRECTORY / f"{task.name}.safetensors", trained_path):
        if path.is_file():
            return path
    raise InputError(
        f"no weights are shipped for {task.name}, and {trained_path} does not exist: "
        "run `bio-vision asm3d train` with the same options, or pass a weights file"
    )


def load_weights(task: Task, path: Path | None = None) -> tuple[Network, Race]:
    """Load a network, in evaluation mode, and its stopping rule.

    Args:
        task: The data set and object that the weights must have been trained on.
        path: A weights file of either policy. By default, `find_weights(task)`.

    Raises:
        InputError: The file is missing or invalid, or was trained for another task.
    """
    path = path or find_weights(task)
    with open_tensors(path, "ASM-3D weights") as (tensors, metadata):
        recipe = Recipe.model_validate(metadata["recipe"])
        network = Network(recipe, tuple(metadata["classes"]), metadata["channels"])
        network.load_state_dict(tensors)
        race = Race.from_dict(metadata["race"])
    # A photo directory may be renamed, so callers that load one compare its classes instead.
    dataset_ids = {recipe.dataset, get_dataset_id(task.dataset)}
    if len(dataset_ids) > 1 and dataset_ids.intersection(BUILT_IN_DATASETS):
        raise InputError(f"{path} was trained on {recipe.dataset}, not on {task.dataset}")
    if recipe.body != task.body:
        raise InputError(f"{path} was trained with shape {recipe.shape} and faces {recipe.faces}")
    return network.eval(), race


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, Any]) -> None:
    contiguous = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    content = safetensors.torch.save(contiguous, {"asm3d": json.dumps(metadata)})
    with replace_atomically(path) as temporary_path, translate_write_errors(path):
        temporary_path.write_bytes(content)


@contextmanager
def open_tensors(
    path: Path, description: str
) -> Iterator[tuple[dict[str, Tensor], dict[str, Any]]]:
    """Yield the tensors and metadata that `write_tensors` wrote.

    Raises:
        InputError: The file is missing or invalid, or the `with` block fails on its contents.
            The message names the expected contents by `description`.
    """
    if not path.is_file():
        raise InputError(f"cannot read {description}: there is no file {path}")
    try:
        with safetensors.safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            yield tensors, json.loads(file.metadata()["asm3d"])
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} does not contain {description} that this version can load"
        ) from error
