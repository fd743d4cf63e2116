"""Converts tracks to joint angles, which do not change when the camera turns."""

import math
from dataclasses import dataclass

import numpy as np

from bio_vision.cameras.mount import Pose
from bio_vision.core.arrays import Array
from bio_vision.core.boxes import compute_centers, compute_sizes
from bio_vision.core.lens import Lens
from bio_vision.core.records import Labels, TrackTable

MIN_TOP_SCORE_RATIO = 0.75
"""A track is certain only if its top class has this fraction of the total score."""
MIN_DETECTOR_SCORE = 0.5
DIFFERENCE_STEP_S = 0.05
"""The finite-difference step that converts pixel velocity to angular velocity."""


@dataclass(frozen=True)
class Sighting:
    """One track in one frame, in the mount's joint space."""

    track_id: int
    label: str
    name: str | None
    score: float
    is_confirmed: bool
    is_certain: bool
    has_moved: bool
    stamp: float
    """The capture time in seconds."""
    time_since_update_s: float
    bearing: Array
    """The pan and tilt, in radians, that would center the track."""
    offset_rad: Array
    """`bearing` relative to the mount's pose."""
    velocity_rad_s: Array
    size_rad: Array
    """Width and height."""
    size_px: float
    """The square root of the box's area."""

    def predict_bearing(self, stamp: float) -> Array:
        return self.bearing + self.velocity_rad_s * (stamp - self.stamp)


def compute_focal_length(field_of_view_deg: float, width_px: float) -> float:
    return width_px / 2 / math.tan(math.radians(field_of_view_deg) / 2)


def compute_bearings(offsets: Array, pose: Pose, has_swapped_axes: bool = False) -> Array:
    """Return the (N, 2) pan and tilt, in radians, that would center each point.

    Args:
        offsets: (N, 2) normalized image coordinates: right and down, in focal lengths.
        pose: The mount's pose at the image's capture time.
        has_swapped_axes: Whether the tilt axis carries the pan axis.
    """
    if has_swapped_axes:  # The same geometry, mirrored about the image's diagonal.
        return -compute_bearings(offsets[:, ::-1], Pose(-pose.tilt_rad, -pose.pan_rad))[:, ::-1]
    right, y = offsets.T
    cos, sin = math.cos(pose.tilt_rad), math.sin(pose.tilt_rad)
    down, forward = y * cos + sin, cos - y * sin
    pan_rad = pose.pan_rad - np.arctan2(right, forward)
    return np.stack([pan_rad, np.arctan2(down, np.hypot(right, forward))], -1)


def build_sightings(
    tracks: TrackTable, labels: Labels, pose: Pose, lens: Lens, stamp: float, has_swapped_axes: bool
) -> list[Sighting]:
    """`lens` is that of this frame, zoom included."""
    centers, sizes_px = compute_centers(tracks.boxes), compute_sizes(tracks.boxes)
    bearings = compute_bearings(lens.unproject(centers), pose, has_swapped_axes)
    # Track velocity is measured from the images alone, so an uncalibrated delay cannot feed the
    # camera's motion back into it.
    next_bearings = compute_bearings(
        lens.unproject(centers + tracks.velocity * DIFFERENCE_STEP_S), pose, has_swapped_axes
    )
    velocities_rad_s = (next_bearings - bearings) / DIFFERENCE_STEP_S
    sizes_rad = sizes_px / (lens.fx, lens.fy)
    has_dominant_class = tracks.scores.max(1, initial=0) >= MIN_TOP_SCORE_RATIO * tracks.scores.sum(
        1
    )
    is_certain = (
        has_dominant_class & (tracks.detector_score >= MIN_DETECTOR_SCORE) & (tracks.is_confirmed)
    )
    return [
        Sighting(
            track_id=int(tracks.track_id[row]),
            label=labels[scores.argmax()] if scores.any() else "",
            name=str(tracks.name[row]) or None,
            score=float(scores.max()),
            is_confirmed=bool(tracks.is_confirmed[row]),
            is_certain=bool(is_certain[row]),
            has_moved=bool(tracks.has_moved[row]),
            stamp=stamp,
            time_since_update_s=float(tracks.time_since_update_s[row]),
            bearing=bearings[row],
            offset_rad=bearings[row] - pose[:2],
            velocity_rad_s=velocities_rad_s[row],
            size_rad=sizes_rad[row],
            size_px=float(np.sqrt(sizes_px[row].prod())),
        )
        for row, scores in enumerate(tracks.scores)
    ]
