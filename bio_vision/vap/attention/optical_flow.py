"""Sparse optical flow of points, and of boxes.

Each box is resampled from both frames into a tile of one size, at its previous and its predicted
position. Near and far objects then have the same search range and the same cost.
"""

import cv2
import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import build_boxes, compute_centers, compute_mean_sides, compute_sizes
from bio_vision.core.frame import PreprocessedFrame, SampleGrid
from bio_vision.vap.attention.config import AttentionConfig

WINDOW_PX = 8
"""A multiple of 8, which OpenCV vectorizes fully."""
GRID_SIDE = 5
TILE_PX = 64
TILE_BOX_PX = 28
"""A box's mean side in its tile."""
TILE_LEVEL_COUNT = 2
MIN_INTERVAL_S = 0.02
"""Between closer frames, image noise and not deformation limits the accuracy."""
_TERMINATION = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.06)
_UNIT_GRID = (np.indices((GRID_SIDE, GRID_SIDE))[::-1].reshape(2, -1).T + 0.5) / GRID_SIDE - 0.5


def track_points(
    before: Array,
    after: Array,
    points: Array,
    predicted_points: Array,
    level_count: int,
    window_px: int = WINDOW_PX,
) -> tuple[Array, Array]:
    """Lucas-Kanade: the points' positions in `after`, and which of them were tracked."""
    if not len(points):
        return points, np.zeros(0, bool)
    moved_points, status, _ = cv2.calcOpticalFlowPyrLK(
        before,
        after,
        points,
        predicted_points.astype(np.float32),
        winSize=(window_px, window_px),
        maxLevel=level_count,
        criteria=_TERMINATION,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW | cv2.OPTFLOW_LK_GET_MIN_EIGENVALS,
    )
    return moved_points, status[:, 0] > 0


def build_flow_grid(boxes: Array, size: tuple[int, int], config: AttentionConfig) -> SampleGrid:
    """The points that `track_boxes` follows."""
    cores = build_boxes(compute_centers(boxes), compute_sizes(boxes) * config.flow_core_ratio)
    return SampleGrid(cores, GRID_SIDE, GRID_SIDE, size)


def track_boxes(
    before: PreprocessedFrame,
    after: PreprocessedFrame,
    boxes: Array,
    predicted_boxes: Array,
    point_weights: Array,
    rival_shifts: Array,
    background_shifts: Array,
    config: AttentionConfig,
) -> tuple[Array, Array]:
    """The boxes in `after`, and a confidence from 0 to 1 for each.

    Args:
        point_weights: Boxes x points of `build_flow_grid`: the weight of each point's vote.
        rival_shifts: Boxes x points x 2: the predicted shift, relative to the box's own, of another
            object that covers the point, or 0. A point that moves so belongs to that object.
        background_shifts: Boxes x 2: the same for the background, or 0 where it is not known.
    """
    sizes = np.maximum(compute_sizes(boxes), 1)
    predicted_sizes = np.maximum(compute_sizes(predicted_boxes), 1)
    tile_sizes = sizes * (TILE_BOX_PX / compute_mean_sides(boxes))[:, None]
    tile_sizes = tile_sizes.clip(TILE_BOX_PX / 2, TILE_PX - WINDOW_PX)
    steps, predicted_steps = sizes / tile_sizes, predicted_sizes / tile_sizes
    levels = np.log2(np.maximum(before.base_scale * steps.min(1), 1)).round()
    levels = np.minimum(levels.astype(int), len(before.pyramid) - 1)
    first = _render_tiles(before, compute_centers(boxes), steps, levels)
    second = _render_tiles(after, compute_centers(predicted_boxes), predicted_steps, levels)

    offsets = _UNIT_GRID * config.flow_core_ratio * tile_sizes[:, None]
    tile_centers = (TILE_PX - 1) / 2 + np.arange(len(boxes))[:, None] * [0, TILE_PX]
    points = (tile_centers[:, None] + offsets).astype(np.float32)
    weights, residuals = point_weights.astype(np.float32), np.zeros_like(points)
    is_used = weights > 0
    start = points[is_used]
    forward, is_tracked = track_points(first, second, start, start, TILE_LEVEL_COUNT)
    # A consistent point returns to `start`, so the search begins there and needs no pyramid.
    backward, is_returned = track_points(second, first, forward, start, 0)
    tolerance = config.flow_tolerance_px * max(after.stamp - before.stamp, MIN_INTERVAL_S) ** 0.5
    weights[is_used] *= is_tracked * is_returned * _compute_likelihood(backward - start, tolerance)
    residuals[is_used] = forward - start
    rival_likelihood = _compute_likelihood(residuals - rival_shifts / steps[:, None], tolerance)
    own_likelihood = _compute_likelihood(residuals, tolerance)
    weights *= np.minimum(own_likelihood / rival_likelihood, 1)
    background_likelihood = _compute_likelihood(
        residuals - (background_shifts / steps)[:, None], tolerance
    )
    weights *= (own_likelihood / background_likelihood).clip(config.off_object_weight, 1)

    weights = _weight_inliers(residuals, weights, tolerance)[..., None]
    total_weight = weights.sum(1) + 1e-6
    shift = (weights * residuals).sum(1) / total_weight
    centroid = (weights * offsets).sum(1) / total_weight
    spread = offsets - centroid[:, None]
    # The ridge term keeps a few adjacent points from determining the scale.
    leverages = (weights * spread**2).sum(1) + TILE_BOX_PX**2 / 8
    moments = (weights * spread * residuals).sum(1)
    growth = moments.sum(1, keepdims=True) / leverages.sum(1, keepdims=True)
    # Width and height change separately, as in a turn, only as far as the object is rigid.
    growth = growth + (total_weight / GRID_SIDE**2) ** 2 * (moments / leverages - growth)
    centers = compute_centers(predicted_boxes) + (shift - growth * centroid) * predicted_steps
    confidence = total_weight[:, 0] / (GRID_SIDE**2 * config.full_confidence_inlier_ratio)
    return build_boxes(centers, predicted_sizes * (1 + growth)), np.minimum(confidence, 1)


def _compute_likelihood(errors: Array, tolerance: float) -> Array:
    """A heavy-tailed kernel of 2D errors: 1 at zero, and 0.44 at `tolerance`."""
    return 1 / np.square(1 + (errors[..., 0] ** 2 + errors[..., 1] ** 2) / (2 * tolerance**2))


def _weight_inliers(residuals: Array, weights: Array, tolerance: float) -> Array:
    """Scale `weights` by each point's agreement with the mode of its box's residuals."""
    agreement = _compute_likelihood(residuals[:, :, None] - residuals[:, None], tolerance)
    support = (agreement @ weights[..., None])[..., 0] * (weights > 0)
    # Of two similar modes, the one nearer to the predicted motion wins.
    mode_index = (support * _compute_likelihood(residuals, 4 * tolerance)).argmax(1)
    return weights * agreement[np.arange(len(weights)), mode_index]


def _render_tiles(frame: PreprocessedFrame, centers: Array, steps: Array, levels: Array) -> Array:
    """A column of tiles. `steps` are the image pixels in one tile pixel, across and down."""
    level_scales = frame.base_scale * 0.5 ** levels[:, None]
    steps = steps * level_scales
    transforms = np.zeros((len(centers), 2, 3))
    transforms[:, 0, 0], transforms[:, 1, 1] = steps.T
    transforms[:, :, 2] = centers * level_scales - 0.5 - steps * (TILE_PX - 1) / 2
    tiles = np.empty((len(centers), TILE_PX, TILE_PX), np.uint8)
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (TILE_PX, TILE_PX)
    for tile, transform, level in zip(tiles, transforms, levels.tolist(), strict=True):
        cv2.warpAffine(frame.pyramid[level], transform, size, tile, flags, cv2.BORDER_REPLICATE)
    return tiles.reshape(-1, TILE_PX)
