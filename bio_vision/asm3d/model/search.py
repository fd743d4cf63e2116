"""Inference: from views to class probabilities and next poses, independent of any simulator."""

from dataclasses import dataclass

import numpy as np
import torch

from bio_vision.asm3d.joint_limits import NO_LIMITS, JointLimits
from bio_vision.asm3d.model.actions import apply_action, build_action_table, compute_view_quality
from bio_vision.asm3d.model.network import Network, PoseFeatures
from bio_vision.asm3d.model.race import Race, has_target
from bio_vision.asm3d.recipe import Recipe
from bio_vision.core.arrays import Array
from bio_vision.sim.cube.objects import SIDE_COUNT
from bio_vision.sim.cube.orbit import (
    compute_camera_axes,
    direction_to_pose,
    pose_to_position,
    wrap_angle,
)


class SearchHistory:
    """The visited poses and view counts of a batch of searches, one row per search."""

    def __init__(self, recipe: Recipe, start_rad: Array) -> None:
        self._recipe, self._actions_rad = recipe, build_action_table(recipe)
        self._start_rad, self._previous_rad = start_rad.copy(), start_rad.copy()
        self._view_directions = np.zeros((len(start_rad), recipe.max_views, 3), np.float32)
        self._target_view_count, self.view_count = np.zeros((2, len(start_rad)), int)

    def record_pose(self, pose_rad: Array) -> PoseFeatures:
        """Record a view from each of the (N, 2) poses, and return the network's input for it."""
        recipe, rows = self._recipe, np.arange(len(pose_rad))
        self._view_directions[rows, self.view_count] = pose_to_position(pose_rad, 1.0)
        self.view_count += 1
        offset_rad = pose_rad[:, 0] - self._start_rad[:, 0]
        step_rad = pose_rad[:, 0] - self._previous_rad[:, 0]
        self._previous_rad = pose_rad.copy()
        if not recipe.uses_saccades:
            angle_rad = offset_rad if recipe.odometry else pose_rad[:, 0]
            position = [np.cos(angle_rad), np.sin(angle_rad)]
            if recipe.odometry:
                has_moved = np.abs(step_rad) > np.radians(recipe.step_deg) / 2
                position += [offset_rad / np.pi, np.sign(step_rad) * has_moved]
            return PoseFeatures(np.stack(position, 1), None)
        goals_rad = apply_action(pose_rad[:, None], self._actions_rad)
        goal_directions = pose_to_position(goals_rad, 1.0).astype(np.float32).transpose(0, 2, 1)
        cosines = self._view_directions[:, : self.view_count.max()] @ goal_directions
        coverage = compute_view_quality(cosines.max(1))
        angles_rad = np.column_stack([step_rad, pose_rad[:, 1]])
        position = [np.cos(angles_rad), np.sin(angles_rad), self.view_count / 4, coverage]
        action_features = [compute_camera_axes(pose_rad) @ goal_directions, coverage[:, None]]
        return PoseFeatures(np.column_stack(position), np.concatenate(action_features, 1))

    def apply_race(
        self, probabilities: Array, absence_probability: Array, race: Race
    ) -> tuple[Array, Array]:
        """Apply the stopping rule once to the latest view. Return masks `is_found`, `is_done`."""
        is_found = race.should_accept(probabilities, self._target_view_count)
        self._target_view_count += has_target(probabilities)
        is_timed_out = self.view_count == self._recipe.max_views
        return is_found, is_found | race.should_reject(absence_probability) | is_timed_out

    def reset_rows(self, mask: Array, start_rad: Array) -> None:
        self._start_rad[mask] = self._previous_rad[mask] = start_rad
        self._view_directions[mask] = self._target_view_count[mask] = self.view_count[mask] = 0

    def keep_rows(self, indices: Array) -> None:
        self._start_rad, self._previous_rad = self._start_rad[indices], self._previous_rad[indices]
        self._view_directions = self._view_directions[indices]
        self._target_view_count = self._target_view_count[indices]
        self.view_count = self.view_count[indices]


@dataclass(frozen=True)
class SearchStep:
    """The result of one view in each of N searches."""

    probabilities: Array
    """(N, classes + 1). The background is last."""
    absence_probability: Array
    """The probability that the object has no target on any face."""
    is_found: Array
    is_done: Array
    face_rad: Array
    """(N, 2): the estimated pose for a frontal view of the target."""
    next_rad: Array
    """(N, 2): the pose after the greedy action."""


class Search:
    """A batch of searches that start at the (N, 2) poses `start_rad`. Azimuths are not wrapped."""

    def __init__(
        self, network: Network, race: Race, start_rad: Array, limits: JointLimits = NO_LIMITS
    ) -> None:
        self._network, self._race, self._limits = network.eval(), race, limits
        self._state = network.make_initial_state(len(start_rad))
        self._history = SearchHistory(network.recipe, start_rad)
        self._actions_rad = build_action_table(network.recipe)

    @torch.inference_mode()
    def update(self, views: Array, pose_rad: Array) -> SearchStep:
        """Process (N, H, W, C) uint8 `views`, taken from the (N, 2) poses `pose_rad`."""
        inputs = self._network.encode_views(views, self._history.record_pose(pose_rad))
        outputs, self._state = self._network(inputs, self._state)
        probabilities = self._state.probabilities.cpu().numpy()
        absence_probability = outputs.absence_logit.sigmoid().cpu().numpy()
        face_normal = outputs.bearing.cpu().numpy()[:, None] @ compute_camera_axes(pose_rad)
        face_rad = direction_to_pose(face_normal[:, 0])
        face_rad[:, 0] = pose_rad[:, 0] + wrap_angle(face_rad[:, 0] - pose_rad[:, 0])
        face_rad[:, 1] *= self._network.recipe.faces > SIDE_COUNT
        is_found, is_done = self._history.apply_race(probabilities, absence_probability, self._race)
        q_values = outputs.q_values.cpu().numpy()
        if self._limits != NO_LIMITS:
            goals_rad = apply_action(pose_rad[:, None], self._actions_rad)
            q_values = np.where(self._limits.is_reachable(goals_rad), q_values, -np.inf)
        next_rad = apply_action(pose_rad, self._actions_rad[q_values.argmax(1)])
        return SearchStep(probabilities, absence_probability, is_found, is_done, face_rad, next_rad)

    def keep_rows(self, indices: Array) -> None:
        """Drop all searches but those at `indices`."""
        self._state = self._state.select_rows(indices)
        self._history.keep_rows(indices)
