"""The where pathway, which chooses the next view, and the baselines that it is compared with.

No policy sees a part's identity or appearance, so each carries over to other parts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bio_vision.asm3d.joint_limits import JointLimits
from bio_vision.asm3d.model.actions import apply_action
from bio_vision.asm3d.parts.parameters import WhereParameters
from bio_vision.core.arrays import Array
from bio_vision.sim.cube.orbit import pose_to_position, wrap_angle

ELEVATION_STEP_DEG = 22.5
ELEVATIONS_DEG = ELEVATION_STEP_DEG * np.arange(4)
AZIMUTHS_DEG = 22.5 * np.arange(-7, 9)
MOVES_RAD = np.radians(np.stack(np.meshgrid(AZIMUTHS_DEG, ELEVATIONS_DEG), -1).reshape(-1, 2))
"""(moves, 2): relative azimuth and absolute elevation."""
MIN_SEPARATION_DEG = 10
"""A goal that is nearer to an earlier view is taken only if there is no other."""
COVERAGE_VIEW_COUNT, MIN_GAP_RATIO = 3, 0.61
"""After this many views, a goal's azimuth is at least this fraction of the farthest goal's from the
earlier ones, because two parts may differ on one side only."""
SEPARATION_BINS_DEG = (35, 70, 110)
TIE_BREAKERS = 1e-4 * np.abs(MOVES_RAD[:, 0]) + 1e-6 * np.arange(len(MOVES_RAD))
"""Prefers the shorter move, and keeps rounding errors from deciding between mirrored moves."""


@dataclass(frozen=True)
class ViewHistory:
    """The views so far of a batch of searches."""

    poses_rad: Array
    """(searches, views, 2) joint positions."""
    log_novelty: Array
    """(searches, views)."""
    log_aspect: Array
    """(searches, views): of the object's width over its height."""
    probabilities: Array
    """(searches, classes + 1), after the last view."""


type Policy = Callable[[ViewHistory, JointLimits], Array]
"""Returns the (searches, 2) joint positions of the next views."""


def make_learned_policy(parameters: WhereParameters) -> Policy:
    def compute_values(history: ViewHistory, goals_rad: Array) -> Array:
        features = compute_move_features(history, goals_rad)
        hidden = np.maximum(features @ parameters.hidden_weights + parameters.hidden_biases, 0)
        return hidden @ parameters.output_weights

    return partial(_select_best_goal, compute_values)


def make_information_policy(parameters: WhereParameters) -> Policy:
    """Choose the view with the greatest expected reduction of entropy."""
    return partial(
        _select_best_goal,
        lambda history, goals_rad: parameters.information_table[find_bins(history, goals_rad)],
    )


def make_random_policy(seed: int) -> Policy:
    rng = np.random.default_rng(seed)
    return partial(_select_best_goal, lambda _, goals_rad: rng.random(goals_rad.shape[:-1]))


def make_sweep_policy(step_deg: float, elevation_deg: float) -> Policy:
    move_rad = np.radians([step_deg, elevation_deg])
    return lambda history, limits: limits.project_pose(
        apply_action(history.poses_rad[:, -1], move_rad)
    )


def list_goals(history: ViewHistory, limits: JointLimits) -> Array:
    """Return the (searches, moves, 2) joint positions that the moves reach."""
    return limits.project_pose(apply_action(history.poses_rad[:, -1:], MOVES_RAD))


def compute_move_features(history: ViewHistory, goals_rad: Array) -> Array:
    """Return (searches, moves, features).

    The harmonics of the azimuth, weighted by each earlier view's novelty and aspect ratio, let the
    policy turn toward a side that was taught, or toward a long side. The differences in
    elevation let it find the height from which the photos were taken.
    """
    offsets_rad = goals_rad[:, :, None, 0] - history.poses_rad[:, None, :, 0]
    log_novelty = history.log_novelty
    view_weights = np.stack(
        [
            np.ones_like(log_novelty),
            log_novelty - log_novelty.mean(1, keepdims=True),
            history.log_aspect,
            history.poses_rad[..., 1],
        ],
        -1,
    )[:, None]
    harmonics = np.cos(offsets_rad[:, :, None] * np.array([[1], [2], [4]]))
    azimuth_features = (harmonics @ view_weights / log_novelty.shape[1]).reshape(
        *goals_rad.shape[:2], -1
    )
    climbs_rad = np.abs(goals_rad[:, :, None, 1] - history.poses_rad[:, None, :, 1])
    state = np.column_stack(
        [
            history.probabilities[:, :-1].max(1),
            history.probabilities[:, -1],
            log_novelty.min(1),
            np.full(len(log_novelty), 1 / log_novelty.shape[1]),
            history.poses_rad[..., 1].mean(1),
        ]
    )
    return np.dstack(
        [
            goals_rad[..., 1],
            np.cos(4 * goals_rad[..., 1]),
            np.radians(compute_separation_deg(history, goals_rad)),
            azimuth_features,
            climbs_rad.min(-1),
            (climbs_rad * view_weights[..., 1]).mean(-1),
            np.broadcast_to(state[:, None], (*goals_rad.shape[:2], state.shape[1])),
        ]
    )


def compute_separation_deg(history: ViewHistory, goals_rad: Array) -> Array:
    """Return the (searches, moves) angle from each goal to the nearest earlier view."""
    directions = pose_to_position(history.poses_rad, 1.0).transpose(0, 2, 1)
    cosines = pose_to_position(goals_rad, 1.0) @ directions
    return np.degrees(np.arccos(cosines.max(-1).clip(-1, 1)))


def find_bins(history: ViewHistory, goals_rad: Array) -> tuple[Array, Array]:
    """Return each goal's row and column in `information_table`."""
    rows = (np.degrees(goals_rad[..., 1]) / ELEVATION_STEP_DEG).round().astype(int)
    columns = np.digitize(compute_separation_deg(history, goals_rad), SEPARATION_BINS_DEG)
    return rows.clip(0, len(ELEVATIONS_DEG) - 1), columns


def _select_best_goal(
    compute_values: Callable[[ViewHistory, Array], Array], history: ViewHistory, limits: JointLimits
) -> Array:
    goals_rad = list_goals(history, limits)
    values = compute_values(history, goals_rad) - TIE_BREAKERS
    is_repeated = compute_separation_deg(history, goals_rad) < MIN_SEPARATION_DEG
    penalty = np.ptp(values) + 1
    if history.poses_rad.shape[1] >= COVERAGE_VIEW_COUNT:
        offsets_rad = goals_rad[:, :, None, 0] - history.poses_rad[:, None, :, 0]
        gaps_rad = np.abs(wrap_angle(offsets_rad)).min(-1)
        values -= penalty * (gaps_rad < MIN_GAP_RATIO * gaps_rad.max(1, keepdims=True))
    values -= 2 * penalty * is_repeated
    return goals_rad[np.arange(len(values)), values.argmax(1)]
