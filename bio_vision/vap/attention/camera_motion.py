"""Estimates the camera's motion between frames from the image alone."""

from dataclasses import dataclass

import cv2
import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import compute_ioa
from bio_vision.core.frame import PreprocessedFrame
from bio_vision.vap.attention.config import AttentionConfig
from bio_vision.vap.attention.optical_flow import track_points

GRID_SIDE = 9
LEVEL_COUNT = 3
MIN_POINT_COUNT = 10
MIN_CORNER_RESPONSE = 1e-4
REFERENCE_INTERVAL_S = 1.0
MAX_DEFORMATION_RATIO = 0.1
"""A homography that moves the image's corners further, relative to each other, is a misfit."""


@dataclass(frozen=True)
class CameraMotionEstimate:
    homography: Array
    """From the previous frame to this one, in the image's pixels."""
    is_moving: bool
    fits_background: bool
    """False under parallax."""


class CameraMotionEstimator:
    """A static camera retains its reference frame, so that slow drift becomes measurable."""

    def __init__(self, frame: PreprocessedFrame, config: AttentionConfig) -> None:
        self._config = config
        self._last_homography: Array | None = None
        self._inlier_ratio, self._stamp = 1.0, frame.stamp
        self._rate: Array | None = None
        """The change of the homography in a second."""
        self._set_reference(frame)

    def update(self, frame: PreprocessedFrame, moving_boxes: Array) -> CameraMotionEstimate:
        """Points inside `moving_boxes`, the objects that move by themselves, are not used."""
        homography, inlier_ratio = self._estimate_homography(frame, moving_boxes)
        self._last_homography = homography
        self._inlier_ratio = min((inlier_ratio + self._inlier_ratio) / 2, inlier_ratio)
        is_expired = frame.stamp - self._reference_stamp > REFERENCE_INTERVAL_S
        if homography is not None or is_expired or len(self._corners) < MIN_POINT_COUNT:
            self._set_reference(frame)
        fits_background = self._inlier_ratio > self._config.min_camera_inlier_ratio
        elapsed_s, self._stamp, self._rate = frame.stamp - self._stamp, frame.stamp, None
        if homography is None:
            return CameraMotionEstimate(np.eye(3), False, fits_background)
        to_work = np.array([frame.work_scale, frame.work_scale, 1])
        homography = homography * to_work / to_work[:, None]
        if elapsed_s:
            self._rate = (homography - np.eye(3)) / elapsed_s
        return CameraMotionEstimate(homography, True, fits_background)

    def predict_homography(self, stamp: float) -> Array | None:
        """The motion since the last update at an unchanged rate, or None for a static camera."""
        return None if self._rate is None else np.eye(3) + self._rate * (stamp - self._stamp)

    def _set_reference(self, frame: PreprocessedFrame) -> None:
        self._reference, self._reference_stamp = frame.gray, frame.stamp
        self._corners = 2 * _find_corners(frame.pyramid[frame.work_level + 1]) + 0.5

    def _estimate_homography(
        self, frame: PreprocessedFrame, moving_boxes: Array
    ) -> tuple[Array | None, float]:
        """The homography at the work level, or None for a static camera, and its inlier ratio."""
        patches = np.hstack([self._corners - 3, self._corners + 3])
        points = self._corners[~compute_ioa(patches, moving_boxes * frame.work_scale).any(1)]
        if len(points) < MIN_POINT_COUNT:
            return None, 1.0
        tolerance = self._config.camera_inlier_px
        if self._last_homography is None:
            # Without the pyramid, at whose top one object can drag a low-contrast background.
            predicted_points = points
            moved_points, is_tracked = track_points(self._reference, frame.gray, points, points, 0)
            if _is_static(points[is_tracked], moved_points[is_tracked], tolerance):
                return None, 1.0
        else:
            predicted_points = _warp_points(points, self._last_homography)
        moved_points, is_tracked = track_points(
            self._reference, frame.gray, points, predicted_points, LEVEL_COUNT
        )
        points, moved_points = points[is_tracked], moved_points[is_tracked]
        if len(points) < MIN_POINT_COUNT or _is_static(points, moved_points, tolerance):
            return None, 1.0
        homography, inliers = cv2.findHomography(
            points, moved_points, cv2.RANSAC, tolerance, maxIters=50
        )
        inlier_ratio = 0.0 if homography is None else float(inliers.mean())
        if inlier_ratio > self._config.min_camera_inlier_ratio and _is_plausible(homography, frame):
            return homography, inlier_ratio
        # With parallax or clustered points a homography extrapolates badly.
        similarity, _ = cv2.estimateAffinePartial2D(points, moved_points, method=cv2.LMEDS)
        if similarity is None:
            return None, 0.0
        homography = np.vstack([similarity, [0, 0, 1]])
        return (homography if _is_plausible(homography, frame) else None), inlier_ratio


def _find_corners(gray: Array) -> Array:
    """The strongest corner of each grid cell, so that no single object holds most of them."""
    response: Array = cv2.cornerMinEigenVal(gray, 3)[3:-3, 3:-3]
    height, width = response.shape[0] // GRID_SIDE, response.shape[1] // GRID_SIDE
    if not height or not width:
        return np.zeros((0, 2), np.float32)
    response = response[: height * GRID_SIDE, : width * GRID_SIDE]
    cells: Array = response.reshape(GRID_SIDE, height, GRID_SIDE, width).swapaxes(1, 2)
    cells = cells.reshape(GRID_SIDE**2, -1)
    row, column = np.divmod(np.arange(GRID_SIDE**2), GRID_SIDE)
    y, x = np.divmod(cells.argmax(1), width)
    corners = np.stack([column * width + x, row * height + y], 1) + 3
    return corners[cells.max(1) > MIN_CORNER_RESPONSE].astype(np.float32)


def _is_static(points: Array, moved_points: Array, tolerance_px: float) -> bool:
    is_static = np.linalg.norm(moved_points - points, axis=1) < tolerance_px / 2
    return bool(2 * is_static.sum() > len(points))


def _warp_points(points: Array, homography: Array) -> Array:
    return cv2.perspectiveTransform(points[None], homography)[0]


def _is_plausible(homography: Array, frame: PreprocessedFrame) -> bool:
    corners = (np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * frame.work_size).astype(np.float32)
    shifts = _warp_points(corners, homography) - corners
    deformation_px = np.abs(shifts - shifts.mean(0)).max()
    return bool(deformation_px < MAX_DEFORMATION_RATIO * max(frame.work_size))
