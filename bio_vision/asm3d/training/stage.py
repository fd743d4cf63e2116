"""The base class of the two training stages: sampling, rendering and the classification loss."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

from bio_vision.asm3d.model.network import Network, NetworkOutput
from bio_vision.core.arrays import Array
from bio_vision.sim.cube.dataset import Split
from bio_vision.sim.cube.objects import Cubes, make_cubes
from bio_vision.sim.cube.orbit import PoseNoise, compute_camera_axes, pose_to_position
from bio_vision.sim.renderer import Renderer


class TrainingStage:
    def __init__(self, network: Network, renderer: Renderer, split: Split) -> None:
        self._network, self._renderer, self._split = network, renderer, split
        self._recipe = network.recipe

    def begin_round(self, rng: np.random.Generator) -> None:
        """Prepare for the batches up to the next checkpoint."""
        self._rng = rng
        self._network.train()

    def apply_gradients(self, optimizer: torch.optim.Optimizer) -> None:
        optimizer.step()

    def _sample_cubes(self, count: int, empty_ratio: float = 0.0) -> Cubes:
        rng, recipe = self._rng, self._recipe
        return make_cubes(
            self._split,
            recipe.body,
            self._split.sample_indices(count, rng),
            rng,
            empty=rng.random(count) < empty_ratio,
            distortion=recipe.distortion,
            lighting=recipe.lighting,
        )

    def _render_views(self, cubes: Cubes, pose_rad: Array) -> Array:
        noise = PoseNoise(self._recipe.slop_deg, self._recipe.slop_distance)
        return self._renderer.render(cubes.faces, noise.sample_positions(pose_rad, self._rng))

    def _compute_recognition_loss(
        self, outputs: NetworkOutput, cubes: Cubes, pose_rad: Array, is_target_seen: Array
    ) -> tuple[Tensor, Tensor]:
        """Return equation 10 plus the weighted bearing loss, and the label of each view."""
        network, background_label = self._network, len(self._network.classes)
        labels = network.to_tensor(np.where(is_target_seen, cubes.label, background_label))
        true_bearing = network.to_tensor(self._compute_true_bearing(cubes, pose_rad))
        bearing_loss = mse_loss(outputs.bearing, true_bearing)
        class_loss = cross_entropy(outputs.logits, labels)
        return class_loss + self._recipe.bearing_weight * bearing_loss, labels

    def _compute_true_bearing(self, cubes: Cubes, pose_rad: Array) -> Array:
        """Return each target face's normal in camera axes, or zeros for a cube without a target."""
        normals = pose_to_position(cubes.target_rad, 1.0)
        bearing = (compute_camera_axes(pose_rad) @ normals[..., None])[..., 0]
        return bearing * (cubes.label < len(self._network.classes))[:, None]
