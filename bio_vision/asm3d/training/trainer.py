"""Runs both training stages in rounds, with a checkpoint after each, and tunes the race."""

import logging
import math
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from bio_vision.asm3d.evaluation.evaluator import Evaluator
from bio_vision.asm3d.evaluation.metrics import Outcome
from bio_vision.asm3d.evaluation.plots import plot_training
from bio_vision.asm3d.model.network import Network
from bio_vision.asm3d.model.race import Race
from bio_vision.asm3d.model.weights import open_tensors, save_weights, write_tensors
from bio_vision.asm3d.recipe import Recipe
from bio_vision.asm3d.training.equivariance import EquivariantPretraining
from bio_vision.asm3d.training.pretraining import Pretraining
from bio_vision.asm3d.training.q_learning import QLearning
from bio_vision.asm3d.training.stage import TrainingStage
from bio_vision.core.errors import InputError
from bio_vision.sim.cube.dataset import Dataset
from bio_vision.sim.cube.opengl_renderer import CubeRenderer

log = logging.getLogger(__name__)

ROUND_VALIDATION_COUNT = 250
"""Validation searches after each round of Q-learning."""
CLASSIFIER_PREFIXES = ("features.", "what.feed.", "join_what.", "class_head.", "bearing_head.")


def train_network(
    recipe: Recipe,
    dataset: Dataset,
    output_directory: Path,
    device: str = "cpu",
    classifier_path: Path | None = None,
) -> Path:
    """Train a network, and return the path of its weights.

    Args:
        recipe: The architecture and the hyperparameters.
        dataset: Target images. The test split is not used.
        output_directory: Created if missing. Training resumes from a checkpoint in it.
        device: A torch device.
        classifier_path: Another run's classifier.safetensors, to initialize the classifier.

    Raises:
        InputError: A file cannot be read or written, or the checkpoint is from another recipe or
            data set.
    """
    with closing(CubeRenderer(dataset.train.channels, recipe.body)) as renderer:
        trainer = Trainer(recipe, dataset, renderer, output_directory, device, classifier_path)
        trainer.pretrain_classifier()
        trainer.run_stage("search", QLearning, recipe.search_updates, recipe.search_rate)
        return trainer.export_weights()


class Trainer:
    """The state of one run. The arguments are those of `train_network`."""

    def __init__(
        self,
        recipe: Recipe,
        dataset: Dataset,
        renderer: CubeRenderer,
        output_directory: Path,
        device: str,
        classifier_path: Path | None = None,
    ) -> None:
        torch.manual_seed(recipe.seed)
        self._recipe, self._dataset, self._output_directory = recipe, dataset, output_directory
        self._network = Network(recipe, dataset.train.classes, dataset.train.channels).to(device)
        self._evaluator = Evaluator(self._network, renderer)
        self._optimizer = torch.optim.AdamW(
            self._network.parameters(), weight_decay=recipe.weight_decay, fused=True
        )
        self._history: list[dict[str, Any]] = []
        self._checkpoint_path = output_directory / "checkpoint.safetensors"
        try:
            output_directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot create the directory {output_directory}: {error.strerror}"
            ) from error
        if self._checkpoint_path.exists():
            self._load_checkpoint()
        elif classifier_path:
            self._load_classifier(classifier_path)

    def pretrain_classifier(self) -> None:
        recipe = self._recipe
        stage_type = EquivariantPretraining if recipe.share_turns else Pretraining
        self.run_stage("pretraining", stage_type, recipe.pretrain_updates, recipe.pretrain_rate)
        # A run that resumes during Q-learning no longer has the pretrained values.
        if all(row["stage"] == "pretraining" for row in self._history):
            path = self._output_directory / "classifier.safetensors"
            write_tensors(path, self._get_classifier_tensors(), {})

    def run_stage(
        self,
        name: str,
        stage_type: type[Pretraining | QLearning],
        update_count: int,
        learning_rate: float,
    ) -> None:
        """Run those of the stage's `update_count` updates that the history does not yet record."""
        recipe = self._recipe
        stage = stage_type(self._network, self._evaluator.renderer, self._dataset.train)
        done_count = max(
            (row["updates"] for row in self._history if row["stage"] == name), default=0
        )
        if not done_count:
            self._optimizer.state.clear()
        round_size = math.ceil(update_count / recipe.rounds) or 1
        with tqdm(
            desc=name, total=update_count, initial=done_count, unit="batch", mininterval=1
        ) as progress_bar:
            for round_start in range(done_count, update_count, round_size):
                start_s, round_end = time.monotonic(), min(round_start + round_size, update_count)
                stage.begin_round(np.random.default_rng([recipe.seed, len(self._history), 2]))
                scores = []
                for index in range(round_start, round_end):
                    loss, score = stage.run_batch(index)
                    factor = _compute_rate_factor(index / update_count) if recipe.anneal else 1
                    self._update_weights(stage, loss, learning_rate * factor)
                    scores.append(score)
                    progress_bar.update()
                if stage_type is QLearning:
                    metrics = self._validate_policy() | {"reward": float(np.mean(scores))}
                else:
                    metrics = {"accuracy": float(np.mean(scores))}
                progress_bar.set_postfix(metrics)
                elapsed_s = time.monotonic() - start_s
                self._history.append(
                    {"stage": name, "updates": round_end, **metrics, "seconds": elapsed_s}
                )
                self._save_checkpoint()

    def export_weights(self) -> Path:
        """Tune the stopping rule for the float16 weights, and save both. Return their path."""
        log.info("choosing the threshold on validation data")
        self._network.half().float()
        race = self._evaluator.tune_race(self._dataset.validation)
        path = self._output_directory / "weights.safetensors"
        save_weights(path, self._network, race)
        plot_training(self._history, self._output_directory / "training.png")
        return path

    def _get_classifier_tensors(self) -> dict[str, torch.Tensor]:
        tensors = self._network.state_dict().items()
        return {name: tensor for name, tensor in tensors if name.startswith(CLASSIFIER_PREFIXES)}

    def _load_classifier(self, path: Path) -> None:
        with open_tensors(path, "a classifier of this recipe's shape") as (tensors, _):
            classifier = {name: tensors[name] for name in self._get_classifier_tensors()}
            self._network.load_state_dict(classifier, strict=False)

    def _update_weights(
        self, stage: TrainingStage, loss: torch.Tensor, learning_rate: float
    ) -> None:
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0, foreach=True)
        stage.apply_gradients(self._optimizer)

    def _validate_policy(self) -> dict[str, float]:
        race = Race(self._recipe.reward_threshold, self._recipe.patience)
        trace = self._evaluator.search_split(self._dataset.validation, ROUND_VALIDATION_COUNT, race)
        outcome = Outcome(trace, race)
        return {"accuracy": outcome.is_correct.mean(), "views": outcome.view_count.mean()}

    def _save_checkpoint(self) -> None:
        moments = {
            f"adam/{index}/{name}": tensor
            for index, state in self._optimizer.state_dict()["state"].items()
            for name, tensor in state.items()
        }
        metadata = {
            "recipe": self._recipe.model_dump(),
            "history": self._history,
            "pictures": self._dataset.train.digest,
        }
        write_tensors(self._checkpoint_path, self._network.state_dict() | moments, metadata)

    def _load_checkpoint(self) -> None:
        with open_tensors(self._checkpoint_path, "a checkpoint") as (tensors, metadata):
            saved_recipe = Recipe.model_validate(metadata["recipe"])
            self._history, saved_digest = metadata["history"], metadata["pictures"]
        for name, value in saved_recipe:
            if value != getattr(self._recipe, name):
                raise InputError(
                    f"{self._output_directory} contains a run whose {name} is {value}: "
                    "repeat its options to resume it, or pass another --output"
                )
        if saved_digest != self._dataset.train.digest:
            raise InputError(
                f"{self._output_directory} contains a run on different images: "
                "delete it, or pass another --output"
            )
        parameters = list(self._network.parameters())
        for key in [key for key in tensors if key.startswith("adam/")]:
            _, index, name = key.split("/")
            parameter, moment = parameters[int(index)], tensors.pop(key)
            # The fused optimizer requires each moment to have its parameter's memory layout.
            buffer = torch.empty_like(parameter) if moment.ndim else parameter.new_empty(())
            self._optimizer.state[parameter][name] = buffer.copy_(moment)
        self._network.load_state_dict(tensors)
        log.info("resuming after round %d", len(self._history))


def _compute_rate_factor(progress: float) -> float:
    """Return the learning-rate factor at `progress` from 0 to 1: linear warm-up, cosine decay."""
    return min(0.02 + progress / 0.05, 1) * (1 + math.cos(math.pi * progress)) / 2
