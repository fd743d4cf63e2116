"""Moves boxes from one frame to the next by optical flow, without a network."""

from dataclasses import dataclass

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import (
    build_boxes,
    compute_centers,
    compute_iou,
    compute_nesting,
    compute_sizes,
    warp_boxes_clamped,
)
from bio_vision.core.frame import PreprocessedFrame
from bio_vision.core.records import TrackTable
from bio_vision.vap.attention.background import Foreground, measure_mask_ratios
from bio_vision.vap.attention.config import AttentionConfig
from bio_vision.vap.attention.optical_flow import build_flow_grid, track_boxes

UNMATCHED, MERGED = -1, -2


@dataclass(frozen=True)
class FrameState:
    frame: PreprocessedFrame
    foreground: Foreground | None
    tracks: TrackTable
    """With the boxes propagated to `frame`."""
    homography: Array
    """The camera's motion since the previous state."""


def propagate_tracks(
    previous: FrameState,
    frame: PreprocessedFrame,
    tracks: TrackTable,
    is_selected: Array,
    homography: Array | None,
    change_mask: Array | None,
    config: AttentionConfig,
) -> tuple[Array, Array]:
    """Each track's box in `frame`, and its flow confidence.

    Args:
        is_selected: The tracks to measure. The others are extrapolated, with a confidence of 0.
        homography: The camera's motion since `previous`, or None if it is static.
        change_mask: At the work level. A box without a changed pixel needs no optical flow.
    """
    warped_boxes, confidence = tracks.boxes, np.zeros(len(tracks.boxes))
    if homography is not None:
        warped_boxes = warp_boxes_clamped(warped_boxes, homography, frame.image_size)
    elapsed_s = frame.stamp - previous.frame.stamp
    boxes = build_boxes(
        compute_centers(warped_boxes) + tracks.velocity * elapsed_s,
        compute_sizes(warped_boxes) * np.exp(tracks.growth_rate[:, None] * elapsed_s),
    )
    if change_mask is not None:
        is_static = is_selected & (measure_mask_ratios(change_mask, boxes, frame.work_scale) == 0)
        is_static &= ~tracks.has_moved | (tracks.time_since_update_s == 0)
        boxes[is_static], confidence[is_static] = tracks.boxes[is_static], 1
        is_selected = is_selected & ~is_static
    boxes[is_selected], confidence[is_selected] = propagate_boxes(
        previous.frame,
        frame,
        tracks.boxes,
        warped_boxes,
        boxes,
        tracks.has_velocity,
        is_selected,
        previous.foreground,
        config,
    )
    return boxes, confidence


def propagate_boxes(
    before: PreprocessedFrame,
    after: PreprocessedFrame,
    boxes: Array,
    warped_boxes: Array,
    predicted_boxes: Array,
    has_velocity: Array,
    is_selected: Array,
    foreground: Foreground | None,
    config: AttentionConfig,
) -> tuple[Array, Array]:
    """The `is_selected` rows of `boxes` in `after`, and the flow confidence of each.

    Args:
        warped_boxes: `boxes` with only the camera's motion applied.
        has_velocity: The objects whose prediction is reliable. Where they overlap, it tells which
            of them a point belongs to, so no depth order is assumed.
        foreground: That of `before`.
    """
    rows = np.flatnonzero(is_selected)
    if not len(rows):
        return boxes[rows], np.zeros(0)
    scale = before.work_scale
    grid = build_flow_grid(boxes[rows] * scale, before.work_size, config)
    left, top, right, bottom = (boxes * scale).T
    is_rival = has_velocity & has_velocity[rows, None] & (rows[:, None] != np.arange(len(boxes)))
    in_columns = (grid.x[..., None] > left) & (grid.x[..., None] < right) & is_rival[:, None]
    in_rows = (grid.y[..., None] > top) & (grid.y[..., None] < bottom)
    covers = (in_rows[:, :, None] & in_columns[:, None]).reshape(len(rows), -1, len(boxes))
    shifts = compute_centers(predicted_boxes - boxes)
    relative_shifts = shifts - shifts[rows, None]
    distances = covers * np.abs(relative_shifts).sum(2)[:, None]
    is_covered = covers.any(2)
    rival_shifts = relative_shifts[np.arange(len(rows))[:, None], distances.argmax(2)]
    rival_shifts *= is_covered[..., None]

    weights = np.ones(grid.in_image.shape)
    if foreground is not None:
        weights = np.where(grid.read(foreground.mask), 1, config.off_object_weight)
        weights /= weights.max((1, 2), keepdims=True)
    background_shifts = (compute_centers(warped_boxes - predicted_boxes) * has_velocity[:, None])[
        rows
    ]
    predicted_boxes = predicted_boxes[rows]
    weights *= grid.in_image & build_flow_grid(predicted_boxes, after.image_size, config).in_image
    weights = weights.reshape(len(rows), -1)
    return track_boxes(
        before,
        after,
        boxes[rows],
        predicted_boxes,
        weights,
        rival_shifts,
        background_shifts,
        config,
    )


def assign_blobs(blobs: Array, boxes: Array, config: AttentionConfig) -> Array:
    """For each blob, the index of the one box that it measures, or UNMATCHED or MERGED.

    A MERGED blob is a part of a box, or covers several.
    """
    if not (len(blobs) and len(boxes)):
        return np.full(len(blobs), UNMATCHED)
    overlaps = compute_nesting(blobs, boxes) > 0.5
    iou = compute_iou(blobs, boxes)
    indices = iou.argmax(1)
    is_best = iou.argmax(0)[indices] == np.arange(len(blobs))
    is_match = is_best & (iou.max(1) > config.min_blob_iou) & (overlaps.sum(1) <= 1)
    return np.where(is_match, indices, np.where(overlaps.any(1), MERGED, UNMATCHED))
