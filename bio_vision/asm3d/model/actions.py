"""The camera's action space, and the quality of a view as a function of its angle."""

import math

import numpy as np

from bio_vision.asm3d.recipe import Recipe
from bio_vision.core.arrays import Array
from bio_vision.sim.cube.objects import SIDE_COUNT

STEP_DIRECTIONS = np.array([-1, 0, 1])
"""The paper's three actions: left, stay, right."""
SACCADE_AZIMUTHS_DEG = np.arange(-165, 181, 15)
SACCADE_ELEVATIONS_DEG = (-75, -40, 0, 40, 75)
MIN_VIEW_COSINE = math.cos(math.radians(65))


def build_action_table(recipe: Recipe) -> Array:
    """Return (actions, 2) radians: each action's relative azimuth and absolute elevation."""
    azimuths = SACCADE_AZIMUTHS_DEG if recipe.uses_saccades else recipe.step_deg * STEP_DIRECTIONS
    elevations = SACCADE_ELEVATIONS_DEG if recipe.faces > SIDE_COUNT else (0,)
    return np.radians(np.stack(np.meshgrid(azimuths, elevations), -1).reshape(-1, 2))


def apply_action(pose_rad: Array, action_rad: Array) -> Array:
    """Return the pose after `action_rad`, a row of the action table."""
    return pose_rad * [1, 0] + action_rad


def compute_view_quality(cosine: Array) -> Array:
    """Map the cosine between a view and a face's normal to 1 when frontal and 0 when grazing.

    The qualities of two faces viewed across their common edge sum to more than 1. Imitation of an
    oracle that maximizes this therefore teaches the camera to view edges until it finds the target.
    """
    return ((cosine - MIN_VIEW_COSINE) / (1 - MIN_VIEW_COSINE)).clip(0) ** 0.7
