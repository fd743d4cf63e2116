"""Assigns detections to object files."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import clip_boxes, compute_centers, compute_mean_sides, compute_sizes
from bio_vision.core.records import Observations
from bio_vision.vap.tracker.config import TrackerConfig
from bio_vision.vap.tracker.object_file import ObjectFile

ROBUST_COST_SCALE = 2.5

type Matches = list[tuple[ObjectFile, int]]


def match_detections(
    object_files: list[ObjectFile], observations: Observations, rows: Array, config: TrackerConfig
) -> Matches:
    """The one-to-one pairs of object file and row that have the least total cost."""
    if not object_files or not len(rows):
        return []
    costs = _compute_costs(object_files, observations, rows, config)
    # A search around a track has already associated its result.
    costs[[[each.track_id] for each in object_files] == observations.track_id[rows]] = 0
    pairs = solve_assignment(config.max_association_cost - costs)
    return [(object_files[index], int(rows[column])) for index, column in pairs]


def solve_assignment(gains: Array) -> list[tuple[int, int]]:
    """The one-to-one pairs with the largest total gain, each with a positive gain."""
    pairs = zip(*linear_sum_assignment(np.maximum(gains, 0), maximize=True), strict=True)
    return [(row, column) for row, column in pairs if gains[row, column] > 0]


def compute_margin(gains: Array, row: int, column: int) -> float:
    """How much the best assignment's total gain falls without the pair of `row` and `column`."""
    reduced = gains.copy()
    reduced[row, column] = 0
    best, second = (sum(each[pair] for pair in solve_assignment(each)) for each in (gains, reduced))
    return float(best - second)


def _compute_costs(
    object_files: list[ObjectFile], observations: Observations, rows: Array, config: TrackerConfig
) -> Array:
    """Object files x rows: the negative log likelihood that they are the same object."""
    boxes, scores = observations.boxes[rows], observations.scores[rows]
    track_boxes = clip_boxes(np.array([each.box for each in object_files]), observations.image_size)
    track_sizes = np.maximum(compute_sizes(track_boxes), 1)[:, None]
    sizes = np.maximum(compute_sizes(boxes), 1)
    track_variance = np.array([each.filter.variance for each in object_files])[:, None]

    base_variance = config.association_position_std**2 * sizes * compute_mean_sides(boxes)[:, None]
    variance = base_variance + track_variance[..., :2] + observations.error_px[rows, None] ** 2
    offsets = compute_centers(track_boxes)[:, None] - compute_centers(boxes)
    costs = (offsets**2 / variance + np.log(variance / base_variance)).sum(2) / 2

    size_variance = config.association_size_std**2 + track_variance[..., 2:] / track_sizes**2 / 4
    costs += compute_robust_cost(np.log(track_sizes / sizes) ** 2 / size_variance / 2).sum(2)
    distances = compute_cosine_distances(
        stack_templates(object_files), observations.appearance[rows]
    )
    costs += compute_robust_cost(config.appearance_weight * distances)
    distances = compute_cosine_distances(
        stack_class_scores(object_files), normalize_class_scores(scores)
    )
    costs += config.class_weight * distances

    track_logits = np.array([each.existence.logit for each in object_files])[:, None]
    surprisal = np.logaddexp(0, -track_logits) / 2 - np.log(np.maximum(scores.max(1), 1e-6))
    return costs + surprisal


def compute_robust_cost(costs: Array) -> Array:
    """Give a cost a heavy tail, since occlusion changes size and appearance abruptly."""
    return ROBUST_COST_SCALE * np.log1p(costs / ROBUST_COST_SCALE)


def stack_templates(object_files: list[ObjectFile]) -> Array:
    return np.array([each.template for each in object_files])


def stack_class_scores(object_files: list[ObjectFile]) -> Array:
    return normalize_class_scores(np.array([each.detector_scores.scores for each in object_files]))


def compute_cosine_distances(a: Array, b: Array) -> Array:
    """Cosine distances of unit rows. A zero row carries no information, and costs nothing."""
    return (1 - a @ b.T) * np.outer(a.any(1), b.any(1))


def normalize_class_scores(scores: Array) -> Array:
    """Unit rows whose dot product is the Bhattacharyya coefficient."""
    return np.sqrt(scores / np.maximum(scores.sum(1, keepdims=True), 1e-9))
