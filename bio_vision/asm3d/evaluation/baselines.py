"""Fixed camera policies, for comparison with the learned ones."""

from dataclasses import dataclass

import numpy as np

from bio_vision.asm3d.model.actions import apply_action, build_action_table
from bio_vision.asm3d.recipe import Recipe
from bio_vision.core.arrays import Array
from bio_vision.sim.cube.objects import FACE_ANGLE_RAD, FACE_POSES_RAD, SIDE_COUNT, Cubes
from bio_vision.sim.cube.orbit import azimuth_to_pose, clip_elevation

SACCADE_SWEEP_STEP_DEG = 100.0


@dataclass(frozen=True)
class Baseline:
    policy: str
    """`sweep`, `tour`, `random`, `still` or `oracle`."""
    step_deg: float | None = None
    """The azimuth step. By default the recipe's, or `SACCADE_SWEEP_STEP_DEG` with saccades."""
    elevation_deg: float = 45.0
    """With six faces, a sweep alternates between this elevation and its negative."""

    def plan_poses(self, cubes: Cubes, recipe: Recipe, rng: np.random.Generator) -> Array:
        """Return the (N, max_views, 2) poses of the search of each cube."""
        start_rad, view_indices = cubes.start_rad[:, None], np.arange(1, recipe.max_views)
        if self.policy == "still":
            return start_rad.repeat(recipe.max_views, 1)
        if self.policy == "oracle":
            return clip_elevation(cubes.target_rad[:, None]).repeat(recipe.max_views, 1)
        if self.policy == "tour":
            return np.concatenate([start_rad, _plan_tour(start_rad, view_indices, recipe.faces)], 1)
        step_deg = self.step_deg or (
            SACCADE_SWEEP_STEP_DEG if recipe.uses_saccades else recipe.step_deg
        )
        shape = len(cubes), len(view_indices)
        if self.policy == "random":
            action_table = build_action_table(recipe.model_copy(update={"step_deg": step_deg}))
            actions_rad = rng.choice(action_table, shape)
        else:
            actions_rad = azimuth_to_pose(np.full(shape, np.radians(step_deg)))
            start_sign = np.where(start_rad[..., 1] < 0, -1, 1) * (recipe.faces > SIDE_COUNT)
            actions_rad[..., 1] = np.radians(self.elevation_deg) * start_sign * (-1) ** view_indices
        actions_rad[..., 0] = actions_rad[..., 0].cumsum(1)
        return np.concatenate([start_rad, apply_action(start_rad, actions_rad)], 1)


def _plan_tour(start_rad: Array, view_indices: Array, face_count: int) -> Array:
    """Return a frontal pose for each face, nearest side last, from the true object orientation."""
    faces = np.array([1, 2, 3, *range(SIDE_COUNT, face_count), 0])[(view_indices - 1) % face_count]
    nearest_side_rad = np.round(start_rad[..., 0] / FACE_ANGLE_RAD) * FACE_ANGLE_RAD
    return clip_elevation(FACE_POSES_RAD[faces] + azimuth_to_pose(nearest_side_rad))
