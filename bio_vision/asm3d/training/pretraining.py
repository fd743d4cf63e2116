"""The first training stage: supervised classification of single views, from 40 around each cube."""

import numpy as np
import torch
from torch import Tensor

from bio_vision.asm3d.training.stage import TrainingStage
from bio_vision.core.arrays import Array
from bio_vision.sim.cube.objects import SIDE_COUNT, Cubes
from bio_vision.sim.cube.orbit import azimuth_to_pose, compute_angle_between

VIEW_AZIMUTHS_DEG = np.arange(-180, 180, 9)


class Pretraining(TrainingStage):
    def run_batch(self, update_index: int) -> tuple[Tensor, float]:
        """Return the loss and the accuracy on a new batch."""
        cubes = self._sample_cubes(self._recipe.pretrain_cubes)
        poses_rad = self._sample_poses(cubes)
        cubes = cubes[np.arange(len(cubes)).repeat(poses_rad.shape[1])]
        poses_rad = poses_rad.reshape(-1, 2)
        outputs = self._network.classify_views(self._render_views(cubes, poses_rad))
        is_visible = cubes.is_target_visible(poses_rad, self._recipe.sight_deg)
        loss, labels = self._compute_recognition_loss(outputs, cubes, poses_rad, is_visible)
        return loss, torch.eq(outputs.logits.argmax(1), labels).float().mean().item()

    def _sample_poses(self, cubes: Cubes) -> Array:
        """Return (N, clutter_views + target_views, 2) poses, preferring frontal target views."""
        recipe, rng, shape = self._recipe, self._rng, (len(cubes), len(VIEW_AZIMUTHS_DEG))
        if recipe.faces > SIDE_COUNT:
            poses_rad = recipe.body.sample_poses(shape, rng)
        else:
            jitter_deg = rng.uniform(-4.5, 4.5, shape) * bool(recipe.distortion)
            offsets_rad = azimuth_to_pose(np.radians(VIEW_AZIMUTHS_DEG + jitter_deg))
            poses_rad = cubes.target_rad[:, None] + offsets_rad
        angles_deg = np.degrees(compute_angle_between(cubes.target_rad[:, None], poses_rad))
        # Target views sort first and clutter views last, so negative ranks select clutter views.
        is_target_view, noise = angles_deg <= recipe.sight_deg + 1e-4, rng.random(shape)
        sort_keys = np.where(is_target_view, noise * (angles_deg + 30), 1000 + noise)
        ranks = np.arange(-recipe.clutter_views, recipe.target_views)
        return np.take_along_axis(poses_rad, sort_keys.argsort(1)[:, ranks, None], 1)
