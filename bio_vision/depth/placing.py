"""Back-projects tracks to 3D, from the depth samples in and around their boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bio_vision.core.arrays import Array, Floats
from bio_vision.core.boxes import build_boxes, compute_centers, compute_sizes
from bio_vision.core.frame import SampleGrid
from bio_vision.core.lens import Lens
from bio_vision.core.records import Track

BOX_SAMPLE_COUNT, MARGIN_SAMPLE_COUNT = 20, 3
"""Samples across a box, and beyond each of its sides."""
CENTER_WEIGHT_STD = 0.25
"""The standard deviation of the samples' Gaussian weights, in box sizes."""
OVERLAP_WEIGHT = 0.2
"""The weight factor of a sample that also lies in another track's box."""
MIN_VALID_RATIO = 0.35
"""A box with less of its weight on valid depths gets no position."""
SURFACE_TOLERANCE_RATIO = 0.04
"""Depths within this fraction of each other belong to one surface."""
SURROUND_SMOOTHING = 0.1
BOX_ANCHORS = np.array([(0.5, 0.5), (0, 0.5), (1, 0.5), (0.5, 0), (0.5, 1)])
"""The centre of a box, then the midpoints of its left, right, top and bottom edges."""

_SAMPLE_OFFSETS = (
    np.arange(-MARGIN_SAMPLE_COUNT, BOX_SAMPLE_COUNT + MARGIN_SAMPLE_COUNT) + 0.5
) / BOX_SAMPLE_COUNT - 0.5
_IS_IN_BOX = np.maximum.outer(np.abs(_SAMPLE_OFFSETS), np.abs(_SAMPLE_OFFSETS)) < 0.5
_CENTER_WEIGHTS = _IS_IN_BOX * np.exp(
    -0.5 * np.add.outer(_SAMPLE_OFFSETS**2, _SAMPLE_OFFSETS**2) / CENTER_WEIGHT_STD**2
)


@dataclass(frozen=True)
class Track3D:
    """A track in the camera's optical frame, in metres: x right, y down and z forward."""

    track: Track
    position: Array
    """(3,) center of the box, at the depth of the surface that faces the camera."""
    size: Array
    """(3,) width and height at that depth, and the depth range of the surface."""


def place(
    tracks: Sequence[Track],
    depth_m: Floats,
    lens: Lens | tuple[float, float, float, float],
    image_size: tuple[int, int],
) -> list[Track3D]:
    """Compute the 3D position and size of each track from a depth image.

    Args:
        tracks: One frame's tracks, as `Pipeline.update` returns them.
        depth_m: (H, W) metres along the optical axis, aligned with the image, at any resolution. 0,
            NaN and infinity mean no measurement.
        lens: The image's `Lens`, or (fx, fy, cx, cy) in pixels for one without distortion.
        image_size: The width and height, in pixels, of the image that the boxes refer to.

    Returns:
        The tracks in their input order, without those that are only predicted or have too few valid
            depths.
    """
    # For a track that is only predicted, the depth would be the occluder's.
    tracks = [track for track in tracks if track.seen]
    if not tracks:
        return []
    boxes = np.array([track.box for track in tracks], float).reshape(-1, 4)
    rays = Lens(*lens).unproject(boxes[:, None, :2] + boxes[:, None, 2:] * BOX_ANCHORS)
    depth_size = depth_m.shape[1], depth_m.shape[0]
    boxes_xyxy = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    boxes_xyxy *= np.tile(np.divide(depth_size, image_size), 2)
    padded_boxes = build_boxes(
        compute_centers(boxes_xyxy),
        compute_sizes(boxes_xyxy) * len(_SAMPLE_OFFSETS) / BOX_SAMPLE_COUNT,
    )
    grid = SampleGrid(padded_boxes, len(_SAMPLE_OFFSETS), len(_SAMPLE_OFFSETS), depth_size)
    samples = np.where(grid.in_image, grid.read(depth_m), 0)
    is_overlapped = np.zeros(samples.shape, bool)
    for row, box in enumerate(boxes_xyxy):
        is_overlapped |= grid.within(box) & (np.arange(len(boxes_xyxy)) != row)[:, None, None]
    tracks_3d = []
    for track, anchor_rays, depths, overlap_mask in zip(
        tracks, rays, samples, is_overlapped, strict=True
    ):
        if len(surface := _select_surface_depths(depths, overlap_mask)):
            depth = float(np.median(surface))
            center, left, right, top, bottom = anchor_rays * depth
            extent = np.array([right[0] - left[0], bottom[1] - top[1], np.ptp(surface)])
            tracks_3d.append(Track3D(track, np.append(center, depth), extent))
    return tracks_3d


def _select_surface_depths(depths: Array, is_overlapped: Array) -> Array:
    """Return the depths that are frequent in the box's center and rare around the box.

    This rejects backgrounds and occluders, which both extend beyond the box.
    """
    is_valid = np.isfinite(depths) & (depths > 0)
    if _CENTER_WEIGHTS[is_valid].sum() < MIN_VALID_RATIO * _CENTER_WEIGHTS.sum():
        return np.zeros(0)
    order = np.argsort(depths[is_valid])
    sorted_depths, is_outside = depths[is_valid][order], ~_IS_IN_BOX[is_valid][order]
    weights = (_CENTER_WEIGHTS * np.where(is_overlapped, OVERLAP_WEIGHT, 1))[is_valid][order]
    start, end = np.searchsorted(
        sorted_depths,
        np.outer([1 - SURFACE_TOLERANCE_RATIO, 1 + SURFACE_TOLERANCE_RATIO], sorted_depths),
    )

    def compute_window_ratios(values: Array) -> Array:
        cumulative = np.append(0, np.cumsum(values))
        return (cumulative[end] - cumulative[start]) / max(cumulative[-1], 1e-9)

    scores = compute_window_ratios(weights) / (
        compute_window_ratios(is_outside) + SURROUND_SMOOTHING
    )
    best_index = int(np.argmax(scores * ~is_outside))
    return sorted_depths[start[best_index] : end[best_index]][
        ~is_outside[start[best_index] : end[best_index]]
    ]
