"""What is known of an id, and the stretch of a track whose id is still to be settled."""

import math
from dataclasses import dataclass, field

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import compute_centers, compute_mean_sides, compute_sizes
from bio_vision.vap.tracker.association import compute_robust_cost
from bio_vision.vap.tracker.config import TrackerConfig
from bio_vision.vap.tracker.gallery import Gallery
from bio_vision.vap.tracker.object_file import ObjectFile

DEGREES_OF_FREEDOM = 4
"""Of the Student's t distribution of position errors: objects turn, and cameras move unseen."""
MAX_RESULT_GAP = 16
"""Bounds the prior against an id, so that appearance can outweigh a long absence."""
EXIT_TIME_S, MIN_EXIT_SHIFT_RATIO = 0.3, 0.1
"""An object has left if, this long after its last detection, its box crosses the image's border and
has moved by this fraction of its size. The fraction is low, since a box that the border cuts
moves at as little as a quarter of its object's speed."""
MIN_CIRCUIT_TIME_S = 10.0
"""The time that an object needs to pass around the view and enter on the opposite side."""


@dataclass(eq=False)
class Identity:
    """Outlives its object file by up to `lost_after_s`."""

    object_file: ObjectFile
    """The last one that was settled under this id."""
    box: Array
    """The state at the last detection. Flow may have carried the object file off since."""
    velocity: Array
    stamp: float
    result_index: int
    """The number of detector results with a match, when this state was recorded."""
    gallery: Gallery = field(default_factory=Gallery)
    view_stamp: float = -math.inf
    """Of the last unoccluded view."""


@dataclass(eq=False)
class Tracklet:
    """An object file's detections since its birth, an occlusion or a gap."""

    stamp: float
    result_index: int
    box: Array
    """The first detection."""
    continuity_logits: dict[int, float]
    """By id: the evidence from the boxes that the Kalman filters predicted for that detection."""
    gallery: Gallery = field(default_factory=Gallery)
    view_stamp: float = -math.inf


def compute_position_logits(
    predicted: Array, stds: Array, boxes: Array, image_size: Array, config: TrackerConfig
) -> Array:
    """The log likelihood ratio of `boxes`, against a new object anywhere in the image.

    It fades to 0 as `stds` grow.

    Args:
        predicted: (N, 4) or (M, N, 4) boxes.
        stds: (M, N) standard errors of their centers, relative to their mean sides.
        boxes: (M, 4) detections.
    """
    sizes = np.maximum(compute_sizes(predicted), 1)
    centers = compute_centers(predicted)
    area = float(np.prod(image_size))
    # Both boxes are single detections, so the base variance is doubled.
    relative_variance = 2 * config.association_position_std**2 + stds**2
    variance = np.minimum(relative_variance * sizes.prod(-1), area / (2 * np.pi))
    offsets = compute_centers(boxes)[:, None] - centers.clip(0, image_size)
    errors = (offsets**2).sum(2) / variance / DEGREES_OF_FREEDOM
    logits = np.log(area / (2 * np.pi * variance)) - (DEGREES_OF_FREEDOM / 2 + 1) * np.log1p(errors)
    ratios = np.maximum(compute_sizes(boxes), 1)[:, None] / sizes
    size_variance = 2 * config.association_size_std**2 * (1 + stds)
    # An object that left the image may return where it left, but new ones enter there as often.
    has_left = ((centers < 0) | (centers > image_size)).any(-1)
    logits = np.where(has_left, np.minimum(logits, 0), logits)
    return logits - compute_robust_cost(np.log(ratios) ** 2 / size_variance[..., None] / 2).sum(2)


def compute_anchor_logits(
    tracklets: list[Tracklet], identities: list[Identity], image_size: Array, config: TrackerConfig
) -> Array:
    """Tracklets x identities: the evidence from each identity's last detection and velocity."""
    anchors = np.array([each.box for each in identities])
    velocities = np.array([each.velocity for each in identities])
    speeds = 1 + np.linalg.norm(velocities, axis=1) / compute_mean_sides(anchors)
    stamps = np.array([each.stamp for each in identities])
    gaps_s = np.array([[each.stamp] for each in tracklets]) - stamps
    predicted = anchors + np.tile(velocities, 2) * gaps_s[..., None]
    stds = config.coast_position_std * speeds * abs(gaps_s)
    boxes = np.array([each.box for each in tracklets])
    return compute_position_logits(predicted, stds, boxes, image_size, config)


def find_successors(
    tracklets: list[Tracklet], velocities: Array, identities: list[Identity], image_size: Array
) -> Array:
    """Tracklets x identities: whether the tracklet follows an object that has just left the image.

    On a conveyor or a road the next object may look the same. The first would return through the
    border where it left, and in the opposite direction. All motion is that in the image, since a
    belt that fills the view is taken for the camera's motion.

    Args:
        velocities: (M, 2) of the tracklets' objects, in pixels a second.
    """
    anchors = np.array([each.object_file.image_box for each in identities])
    exit_velocities = np.array([each.object_file.image_velocity for each in identities])
    sizes, shifts = compute_sizes(anchors), exit_velocities * EXIT_TIME_S
    has_exited = np.where(
        shifts > 0, anchors[:, 2:] + shifts > image_size, anchors[:, :2] + shifts < 0
    )
    has_exited &= abs(shifts) > MIN_EXIT_SHIFT_RATIO * sizes
    centers = compute_centers(np.array([each.box for each in tracklets]))
    lags_px = (compute_centers(anchors) - centers[:, None]) * np.sign(shifts)
    is_parallel = velocities[:, None] * exit_velocities > exit_velocities**2 / 2
    is_behind = lags_px > np.where(is_parallel, sizes, image_size / 2)
    gaps_s = np.subtract.outer(
        [each.stamp for each in tracklets], [each.stamp for each in identities]
    )
    return (has_exited & is_behind).any(2) & (gaps_s < MIN_CIRCUIT_TIME_S)


def compute_prior_logits(tracklets: list[Tracklet], identities: list[Identity]) -> Array:
    """Tracklets x identities: the prior log odds, which fall with each result that missed the id.

    A blackout has no results, so objects are expected after one.
    """
    gaps = np.subtract.outer(
        [each.result_index for each in tracklets], [each.result_index for each in identities]
    )
    return np.log(2 / gaps.clip(1, MAX_RESULT_GAP))
