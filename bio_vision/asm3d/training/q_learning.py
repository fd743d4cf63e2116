"""The second training stage: Q-learning of the whole network (equations 11 to 14)."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from bio_vision.asm3d.model.actions import apply_action, build_action_table, compute_view_quality
from bio_vision.asm3d.model.network import ADVANTAGE_SCALE, Network, NetworkOutput, RecurrentState
from bio_vision.asm3d.model.race import Race, get_top_class
from bio_vision.asm3d.model.search import SearchHistory
from bio_vision.asm3d.training.stage import TrainingStage
from bio_vision.core.arrays import Array
from bio_vision.sim.cube.dataset import Split
from bio_vision.sim.renderer import Renderer

ABSENCE_THRESHOLD = 0.995


class Transitions(NamedTuple):
    """One step of N searches as (N,) arrays, or T steps stacked as (T, N)."""

    reward: Array
    """The reward of the action that led to this view."""
    bootstrap_value: Array
    """The target network's maximum Q-value at this view; 0 if the race ended the search."""
    is_done: Array
    is_greedy: Array
    """Whether the next action has the online network's maximum Q-value."""
    action_gap: Array
    """The target network's maximum Q-value minus its Q-value for the next action."""


def compute_returns(transitions: Transitions, discount: float, trace_decay: float) -> Array:
    """Return the (T - 1, N) returns of Watkins's Q(lambda). `trace_decay` 0 gives equation 12."""
    returns = np.array(transitions.bootstrap_value, float)
    trace = trace_decay * (transitions.is_greedy & ~transitions.is_done)
    for step in reversed(range(len(returns) - 1)):
        next_value = transitions.bootstrap_value[step + 1]
        next_value = next_value + trace[step + 1] * (returns[step + 1] - next_value)
        returns[step] = transitions.reward[step + 1] + discount * next_value
    return returns[:-1]


class QLearning(TrainingStage):
    """Runs `recipe.cameras` searches in parallel. A finished search restarts on a new cube."""

    def __init__(self, network: Network, renderer: Renderer, split: Split) -> None:
        super().__init__(network, renderer, split)
        recipe = self._recipe
        self._race = Race(recipe.reward_threshold, recipe.patience, ABSENCE_THRESHOLD)
        self._actions_rad = build_action_table(recipe)
        for pretrained_layer in (network.features, network.what.feed):
            pretrained_layer.requires_grad_(not recipe.freeze)
        self._target_network = copy.deepcopy(network).requires_grad_(False).eval()
        self._initial_state = network.make_initial_state(recipe.cameras)

    def begin_round(self, rng: np.random.Generator) -> None:
        """Reset all searches, so that a checkpoint needs only the weights and the optimizer."""
        self._rng = rng
        self._network.train(not self._recipe.freeze)
        self._target_network.load_state_dict(self._network.state_dict())
        self._cubes = self._sample_cubes(self._recipe.cameras, self._recipe.empty_share)
        self._pose_rad = self._cubes.start_rad.copy()
        self._history = SearchHistory(self._recipe, self._pose_rad)
        self._is_target_seen = np.zeros(self._recipe.cameras, bool)
        self._state = self._target_state = self._initial_state

    def run_batch(self, update_index: int) -> tuple[Tensor, float]:
        """Return the total loss and the mean reward of the next `recipe.unroll` steps."""
        recipe, network = self._recipe, self._network
        if update_index % recipe.target_every == 0:
            self._target_network.load_state_dict(network.state_dict())
        epsilon = max(recipe.explore_floor, 0.99 * recipe.explore_decay**update_index)
        progress = update_index / recipe.search_updates
        imitation_weight = recipe.imitation * recipe.imitation_left**progress
        self._state = RecurrentState(*(tensor.detach() for tensor in self._state))
        losses, q_values, steps = zip(
            *(self._run_step(epsilon, imitation_weight) for _ in range(recipe.unroll)), strict=True
        )
        transitions = Transitions(*map(np.stack, zip(*steps, strict=True)))
        returns = compute_returns(transitions, recipe.discount, recipe.trace)
        td_targets = returns - recipe.gap * transitions.action_gap[:-1]
        is_active = network.to_tensor(~transitions.is_done[:-1])
        td_errors = (network.to_tensor(td_targets) - torch.stack(q_values[:-1])) * is_active
        loss = torch.stack(losses).mean() + recipe.td_weight * td_errors.square().mean()
        return loss, transitions.reward.mean()

    def _run_step(
        self, epsilon: float, imitation_weight: float
    ) -> tuple[Tensor, Tensor, Transitions]:
        """Return the supervised loss, the chosen actions' Q-values, and the transitions."""
        recipe, network, cubes, pose_rad = self._recipe, self._network, self._cubes, self._pose_rad
        views = self._render_views(cubes, pose_rad)
        pose_features = self._history.record_pose(pose_rad)
        inputs = network.encode_views(views, pose_features)
        outputs, self._state = network(inputs, self._state)
        with torch.no_grad():
            if not recipe.freeze:  # Frozen features are the same in both networks.
                inputs = self._target_network.encode_views(views, pose_features)
            target_outputs, self._target_state = self._target_network(inputs, self._target_state)
        # The paper's policy classifies the current view; saccades classify all views so far.
        is_visible = cubes.is_target_visible(pose_rad, recipe.sight_deg)
        self._is_target_seen = is_visible | (self._is_target_seen & recipe.uses_saccades)
        loss, _ = self._compute_recognition_loss(outputs, cubes, pose_rad, self._is_target_seen)
        if (action_features := pose_features.action_features) is not None:
            loss = loss + self._compute_saccade_loss(outputs, action_features, imitation_weight)

        probabilities = self._state.probabilities.cpu().numpy()
        absence_probability = outputs.absence_logit.detach().sigmoid().cpu().numpy()
        is_found, is_done = self._history.apply_race(probabilities, absence_probability, self._race)
        reward = is_found & (get_top_class(probabilities) == cubes.label)
        is_timed_out = self._history.view_count == recipe.max_views
        if not recipe.patience:  # As in the paper, the episode continues after a reward.
            is_done = is_timed_out
        is_terminal = is_done & ~is_timed_out

        greedy_action = self._state.q_values.cpu().numpy().argmax(1)
        random_action = self._rng.integers(network.action_count, size=len(cubes))
        action = np.where(self._rng.random(len(cubes)) < epsilon, random_action, greedy_action)
        q_value = outputs.q_values.gather(1, network.to_tensor(action[:, None]))[:, 0]
        target_q_values = target_outputs.q_values.cpu().numpy()
        max_q_value = target_q_values.max(1)
        action_gap = max_q_value - target_q_values[np.arange(len(action)), action]
        self._pose_rad = apply_action(pose_rad, self._actions_rad[action])
        if is_done.any():
            self._reset_searches(is_done)
        is_greedy = action == greedy_action
        transitions = Transitions(
            reward, max_q_value * ~is_terminal, is_done, is_greedy, action_gap
        )
        return loss, q_value, transitions

    def _compute_saccade_loss(
        self, outputs: NetworkOutput, action_features: Array, imitation_weight: float
    ) -> Tensor:
        """Return the absence loss plus the weighted loss on imitating an oracle.

        The oracle scores each action by the quality of the view of the target that it leads to.
        """
        network = self._network
        is_empty = network.to_tensor(self._cubes.label == len(network.classes)).float()
        bearing = self._compute_true_bearing(self._cubes, self._pose_rad)
        oracle_scores = compute_view_quality((bearing[:, None] @ action_features[:, :3])[:, 0])
        errors = outputs.q_values / ADVANTAGE_SCALE - network.to_tensor(oracle_scores)
        # Only the differences between actions matter, so the mean error is not penalized.
        imitation_loss = mse_loss(errors, errors.mean(1, keepdim=True).expand_as(errors))
        absence_loss = binary_cross_entropy_with_logits(outputs.absence_logit, is_empty)
        return absence_loss + imitation_weight * imitation_loss

    def _reset_searches(self, mask: Array) -> None:
        self._cubes[mask] = new_cubes = self._sample_cubes(mask.sum(), self._recipe.empty_share)
        self._pose_rad[mask], self._is_target_seen[mask] = new_cubes.start_rad, False
        self._history.reset_rows(mask, new_cubes.start_rad)
        mask_tensor = self._network.to_tensor(mask)
        self._state = self._state.reset_rows(mask_tensor, self._initial_state)
        self._target_state = self._target_state.reset_rows(mask_tensor, self._initial_state)
