"""Measures a mount's directions, field of view and delays from its own images."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import least_squares

from bio_vision.cameras.mount import Mount, MountBusyError, Pose
from bio_vision.cameras.source import Frame
from bio_vision.core.arrays import Array, Image
from bio_vision.core.errors import InputError
from bio_vision.core.frame import downscale_image
from bio_vision.gaze.sightings import compute_bearings, compute_focal_length
from bio_vision.mounts.settings import MountSettings
from bio_vision.mounts.trajectory import TrajectoryInterpolator
from bio_vision.vap.attention.optical_flow import track_points

SWEEP_FOV_RATIO = 0.2
"""A fraction of the field of view. Perspective change over such a sweep separates the focal length
from the angle scale.
"""
SWEEP_DURATION_S = 1.5
SETTLING_TIME_S = 1.5
WORKING_WIDTH_PX = 640
MIN_MATCH_COUNT = 30
MIN_SHIFT_PX = 8
MAX_RESIDUAL_PX = 2.0
LOW_TEXTURE_MESSAGE = (
    "the view has too little detail to measure: point the camera at a still, well-lit scene"
)


@dataclass(frozen=True)
class _Sweep:
    """One rotation about one axis. Each array has one element per frame."""

    stamps: Array
    commanded_rad: Array
    measured_rad: Array
    images: list[Image]

    @property
    def angle_rad(self) -> float:
        return float(self.measured_rad[-1] - self.measured_rad[0])


def calibrate_mount(
    frames: Iterator[Frame], mount: Mount, settings: MountSettings
) -> dict[str, float]:
    """Sweep each axis and return to the start pose, then return the measured settings by name.

    Raises:
        InputError: The scene has too little texture, or the images do not follow the mount.
    """
    driver = _SweepDriver(frames, mount, settings.mount_rate_hz)
    home = driver.wait_until_settled()
    _match_features(driver.image, driver.image)
    sweep_rad = SWEEP_FOV_RATIO * math.radians(settings.field_of_view) / home.zoom
    sweeps = []
    for axis in (0, 1):
        # Towards the middle of the range, away from the limits.
        goal = np.array(home)
        goal[axis] -= math.copysign(sweep_rad, home[axis])
        sweeps.append(driver.run_sweep(axis, Pose.from_array(goal)))
        driver.run_sweep(axis, home)
    point_pairs = [_match_features(sweep.images[0], sweep.images[-1]) for sweep in sweeps]
    for sweep, name, (before, after) in zip(sweeps, ("pan", "tilt"), point_pairs, strict=True):
        if abs(sweep.angle_rad) < sweep_rad / 4:
            raise InputError(f"the mount did not {name} when commanded to")
        if np.median(np.linalg.norm(after - before, axis=1)) < MIN_SHIFT_PX:
            raise InputError(f"the mount reports a {name} move, but the image did not move")
    width = driver.image.shape[1]
    initial_focal_px = compute_focal_length(settings.field_of_view, width) * home.zoom
    pan_sweep, tilt_sweep = sweeps
    focal_px, pan_scale, tilt_scale = _fit_geometry(
        pan_sweep.angle_rad,
        tilt_sweep.angle_rad,
        point_pairs,
        initial_focal_px,
        settings.has_swapped_axes,
    )
    commanded_midpoint_s = _find_midpoint_time(pan_sweep.stamps, pan_sweep.commanded_rad)
    measured_midpoint_s = _find_midpoint_time(pan_sweep.stamps, pan_sweep.measured_rad)
    return {
        "field_of_view": round(math.degrees(2 * math.atan(width / 2 / focal_px * home.zoom)), 1),
        "pan_scale": round(pan_scale * settings.pan_scale, 3),
        "tilt_scale": round(tilt_scale * settings.tilt_scale, 3),
        "camera_delay_s": round(_find_image_midpoint_time(pan_sweep) - measured_midpoint_s, 3),
        "mount_delay_s": round(max(0.0, measured_midpoint_s - commanded_midpoint_s), 3),
    }


class _SweepDriver:
    """Commands the mount at the camera node's rate, timed by the frames' stamps."""

    def __init__(self, frames: Iterator[Frame], mount: Mount, rate_hz: float) -> None:
        self._frames, self._mount, self._period_s = frames, mount, 1 / rate_hz
        self._stamp = -math.inf
        self._read_frame()

    def wait_until_settled(self) -> Pose:
        end_s = self._stamp + SETTLING_TIME_S
        while self._stamp < end_s:
            self._read_frame()
        return self._mount.pose()

    def run_sweep(self, axis: int, goal: Pose) -> _Sweep:
        for _ in range(2):  # Discard buffered frames.
            self._read_frame()
        start, start_s, interpolator = self._mount.pose(), self._stamp, TrajectoryInterpolator()
        # The goal is repeated, in case the mount was busy.
        interpolator.set_trajectory(
            start, [goal, goal], [SWEEP_DURATION_S, SWEEP_DURATION_S + SETTLING_TIME_S / 2]
        )
        samples, images = [], []
        while self._stamp < start_s + SWEEP_DURATION_S + SETTLING_TIME_S:
            commanded_rad = np.interp(
                self._stamp - start_s, (0, SWEEP_DURATION_S), (start[axis], goal[axis])
            )
            samples.append((self._stamp, commanded_rad, self._mount.pose()[axis]))
            images.append(self.image)
            if move := interpolator.advance(self._interval_s):
                with suppress(MountBusyError):
                    self._mount.execute(move)
            self._read_frame()
        stamps, commanded_rad, measured_rad = np.transpose(samples)
        return _Sweep(stamps, commanded_rad, measured_rad, images)

    def _read_frame(self) -> None:
        for image, stamp in self._frames:
            if not 0 <= stamp - self._stamp < 0.9 * self._period_s:
                self._interval_s, self._stamp = max(stamp - self._stamp, 0), stamp
                resized = downscale_image(image, min(1, WORKING_WIDTH_PX / image.shape[1]))
                self.image = cv2.cvtColor(resized, cv2.COLOR_BGR2GRAY)
                return
        raise InputError("the source ended: calibration needs the camera that is on the mount")


def _match_features(first_image: Image, second_image: Image) -> tuple[Array, Array]:
    """Return two (N, 2) arrays of matching points, in pixels from the image center."""
    sift = cv2.SIFT.create(1500)
    (keypoints, descriptors), (other_keypoints, other_descriptors) = (
        sift.detectAndCompute(image, None) for image in (first_image, second_image)
    )
    if min(len(keypoints), len(other_keypoints)) < MIN_MATCH_COUNT:
        raise InputError(LOW_TEXTURE_MESSAGE)
    neighbors = cv2.BFMatcher().knnMatch(descriptors, other_descriptors, 2)
    matches = [
        best for best, second_best in neighbors if best.distance < 0.75 * second_best.distance
    ]
    if len(matches) < MIN_MATCH_COUNT:
        raise InputError(
            f"{LOW_TEXTURE_MESSAGE}, and lower field_of_view if the images do not overlap"
        )
    center = (np.array(first_image.shape[::-1]) - 1) / 2
    before = np.array([keypoints[match.queryIdx].pt for match in matches]) - center
    after = np.array([other_keypoints[match.trainIdx].pt for match in matches]) - center
    is_inlier = cv2.findHomography(before, after, cv2.RANSAC, MAX_RESIDUAL_PX)[1].ravel() > 0
    if is_inlier.sum() < MIN_MATCH_COUNT:
        raise InputError(LOW_TEXTURE_MESSAGE)
    return before[is_inlier], after[is_inlier]


def _fit_geometry(
    pan_sweep_rad: float,
    tilt_sweep_rad: float,
    point_pairs: list[tuple[Array, Array]],
    initial_focal_px: float,
    has_swapped_axes: bool,
) -> list[float]:
    """Fit the focal length, pan scale and tilt scale that keep each point's bearing constant."""

    def compute_residuals(values: Array) -> Array:
        # The inner joint's angle at the start is unknown too, since its zero need not be level.
        focal_px, pan_scale, tilt_scale, inner_rad = values
        start = np.array([inner_rad, 0] if has_swapped_axes else [0, inner_rad])
        ends = start + np.diag([pan_scale * pan_sweep_rad, tilt_scale * tilt_sweep_rad])
        residuals = [
            compute_bearings(before / focal_px, Pose(*start), has_swapped_axes)
            - compute_bearings(after / focal_px, Pose(*end), has_swapped_axes)
            for (before, after), end in zip(point_pairs, ends, strict=True)
        ]
        # Residuals are in pixels. In radians, the fit would shrink every angle.
        return focal_px * np.concatenate(residuals).ravel()

    fit = least_squares(
        compute_residuals,
        (initial_focal_px, 0, 0, 0),
        loss="soft_l1",
        x_scale=(initial_focal_px, 1, 1, 1),
    )
    if np.median(np.abs(fit.fun)) > MAX_RESIDUAL_PX:
        raise InputError("the image motion does not fit an upright camera on a pan-tilt mount")
    return fit.x[:3].tolist()


def _find_midpoint_time(stamps: Array, values: Array) -> float:
    progress = np.maximum.accumulate((values - values[0]) / (values[-1] - values[0]))
    return float(np.interp(0.5, progress, stamps))


def _find_image_midpoint_time(sweep: _Sweep) -> float:
    displacements_px = [0.0]
    for before, after in itertools.pairwise(sweep.images):
        corners = cv2.goodFeaturesToTrack(before, 200, 0.01, 12)
        if corners is None:
            raise InputError(LOW_TEXTURE_MESSAGE)
        points = corners[:, 0]
        tracked_points, _ = track_points(before, after, points, points, 3, window_px=15)
        displacements_px.append(
            displacements_px[-1] + float(np.median((tracked_points - points)[:, 0]))
        )
    return _find_midpoint_time(sweep.stamps, np.array(displacements_px))
