"""Motion (VAP, section 4.1): background subtraction, merged with differences over five frames."""

from dataclasses import dataclass

import cv2
import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import boxes_to_slices
from bio_vision.core.frame import PreprocessedFrame, SampleGrid
from bio_vision.core.records import UNKNOWN
from bio_vision.vap.attention.camera_motion import CameraMotionEstimate
from bio_vision.vap.attention.config import AttentionConfig

DIFFERENCE_FRAME_COUNT = 5
MAX_BLOB_COUNT = 24
NOISE_FACTOR = 3.0
"""The three-sigma rule: the multiple of a pixel's mean residual that raises its threshold."""
RATIO_GRID_SIDE = 10
_KERNEL_3, _KERNEL_5 = np.ones((3, 3), np.uint8), np.ones((5, 5), np.uint8)
_CHANNEL_WEIGHTS = np.array([[1.0, 1.0, 1.0]])


@dataclass(frozen=True)
class Foreground:
    """Masks of 0 and 255 at a frame's work level."""

    mask: Array
    change_mask: Array
    """Pixels that changed within the last DIFFERENCE_FRAME_COUNT frames."""
    scale: float
    model_age_s: float
    """Time since the background model was last reset."""

    def find_blobs(self, min_area_ratio: float) -> Array:
        """Boxes of the connected foreground regions that are changing, largest first."""
        closed_mask = cv2.morphologyEx(self.mask, cv2.MORPH_CLOSE, _KERNEL_5)
        contours, _ = cv2.findContours(closed_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        min_area, blobs = min_area_ratio * self.mask.size, []
        for x, y, width, height in map(cv2.boundingRect, contours):
            if width * height >= min_area:
                region = np.s_[y : y + height, x : x + width]
                area = cv2.countNonZero(self.mask[region])
                changed_area = cv2.countNonZero(
                    cv2.bitwise_and(self.mask[region], self.change_mask[region])
                )
                if area >= min_area and 4 * changed_area > area:
                    blobs.append((area, x, y, x + width, y + height))
        table = np.array(sorted(blobs, reverse=True)[:MAX_BLOB_COUNT], np.float32).reshape(-1, 5)
        return table[:, 1:] / self.scale


def compute_change_mask(previous_gray: Array, gray: Array, config: AttentionConfig) -> Array:
    return _threshold(cv2.absdiff(gray, previous_gray), config.change_threshold)


def measure_mask_ratios(mask: Array, boxes: Array, scale: float) -> Array:
    """The fraction of each box in which `mask` is set."""
    grid = SampleGrid(boxes * scale, RATIO_GRID_SIDE, RATIO_GRID_SIDE, mask.shape[::-1])
    return grid.read(mask).sum((1, 2)) / (255 * RATIO_GRID_SIDE**2)


def measure_foreground_ratios(foreground: Foreground | None, boxes: Array) -> Array:
    if foreground is None:
        return np.full(len(boxes), UNKNOWN, np.float32)
    return measure_mask_ratios(foreground.mask, boxes, foreground.scale).astype(np.float32)


class BackgroundSubtractor:
    """A running mean and noise level for each pixel, warped with the camera's motion."""

    _mean: Array
    _noise: Array
    _change_timer: Array
    _ones: Array
    _reset_stamp: float

    def __init__(self, config: AttentionConfig) -> None:
        self._config = config
        self._previous: PreprocessedFrame | None = None

    def apply(self, frame: PreprocessedFrame, camera: CameraMotionEstimate) -> Foreground | None:
        """None under parallax, at the first frame and at a global change of illumination."""
        previous, self._previous = self._previous, frame if camera.fits_background else None
        if not camera.fits_background:
            return None
        if previous is None:
            self._reset(frame)
            return None
        self._elapsed_s, self._is_moving = frame.stamp - previous.stamp, camera.is_moving
        previous_gray = previous.gray
        if camera.is_moving:
            previous_gray = self._warp_model(frame, previous_gray, camera.homography)
        self._compensate_exposure(frame)
        is_changed = compute_change_mask(previous_gray, frame.gray, self._config)
        self._change_timer = cv2.max(
            cv2.subtract(self._change_timer, self._ones), is_changed & DIFFERENCE_FRAME_COUNT
        )
        mask = self._subtract_background(frame)
        if 2 * cv2.countNonZero(mask) > mask.size:
            self._reset(frame)
            return None
        return Foreground(
            cv2.medianBlur(mask, 3),
            _threshold(self._change_timer, 0),
            frame.work_scale,
            frame.stamp - self._reset_stamp,
        )

    def update_background(
        self, frame: PreprocessedFrame, foreground: Foreground, protected_boxes: Array
    ) -> None:
        """Blend the frame into the model, except for the foreground in `protected_boxes`."""
        is_unprotected = np.full_like(frame.gray, 255)
        for region in boxes_to_slices(protected_boxes * frame.work_scale, frame.work_size):
            is_unprotected[region] = 0
        slow_rate, fast_rate = (
            1 - np.exp(-self._elapsed_s / time_s)
            for time_s in (self._config.background_time_s, self._config.absorption_time_s)
        )
        is_background = cv2.bitwise_not(cv2.dilate(foreground.mask, _KERNEL_3))
        # Each warp blurs the model, so a moving camera must renew it quickly.
        rate = fast_rate if self._is_moving else slow_rate
        cv2.accumulateWeighted(frame.ycrcb, self._mean, rate, is_background)
        is_absorbed: Array = foreground.mask & is_unprotected & ~foreground.change_mask
        if cv2.hasNonZero(is_absorbed):
            cv2.accumulateWeighted(frame.ycrcb, self._mean, fast_rate, is_absorbed)
        # Flicker that no track explains, such as foliage or a screen, raises the local threshold.
        limit = 2 * self._config.foreground_threshold
        residual = cv2.threshold(self._residual, limit, 0, cv2.THRESH_TRUNC)[1]
        cv2.accumulateWeighted(residual, self._noise, slow_rate / 2, is_unprotected)

    def _reset(self, frame: PreprocessedFrame) -> None:
        self._mean = frame.ycrcb.astype(np.float32)
        self._noise = np.zeros(frame.gray.shape, np.float32)
        self._change_timer = np.zeros_like(frame.gray)
        self._ones = np.ones_like(frame.gray)
        self._reset_stamp = frame.stamp

    def _subtract_background(self, frame: PreprocessedFrame) -> Array:
        mean = cv2.convertScaleAbs(self._mean)
        self._residual = cv2.transform(cv2.absdiff(frame.ycrcb, mean), _CHANNEL_WEIGHTS)
        config = self._config
        threshold = cv2.convertScaleAbs(
            self._noise, alpha=NOISE_FACTOR, beta=config.foreground_threshold
        )
        if self._is_moving:  # A warp is never exact at sharp edges.
            gradient = cv2.morphologyEx(frame.gray, cv2.MORPH_GRADIENT, _KERNEL_3)
            threshold = cv2.addWeighted(threshold, 1, gradient, 0.5, 0)
        return cv2.compare(self._residual, threshold, cv2.CMP_GT)

    def _compensate_exposure(self, frame: PreprocessedFrame) -> None:
        samples = np.s_[::12, ::12]
        gains = np.sort((frame.gray[samples] + 1.0) / (self._mean[samples][..., 0] + 1), None)
        gain = float(gains[len(gains) // 2])  # The median, without the overhead of np.median.
        if 255 * abs(gain - 1) > self._config.foreground_threshold / 2:
            self._mean[..., 0] = (self._mean[..., 0] + 1) * gain - 1

    def _warp_model(
        self, frame: PreprocessedFrame, previous_gray: Array, homography: Array
    ) -> Array:
        """Align the model with `frame`, which fills new area, and return `previous_gray` so."""
        to_work = np.array([frame.work_scale, frame.work_scale, 1])
        homography = homography * to_work[:, None] / to_work

        def warp_plane(plane: Array, fill: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
            return cv2.warpPerspective(
                plane, homography, frame.work_size, fill, interpolation, cv2.BORDER_TRANSPARENT
            )

        # OpenCV warps four channels in less than half the time of three.
        model = cv2.insertChannel(self._noise, cv2.cvtColor(self._mean, cv2.COLOR_BGR2BGRA), 3)
        fill = cv2.cvtColor(frame.ycrcb, cv2.COLOR_BGR2BGRA)
        fill = cv2.insertChannel(np.zeros_like(frame.gray), fill, 3)
        model = warp_plane(model, fill.astype(np.float32))
        self._mean = cv2.cvtColor(model, cv2.COLOR_BGRA2BGR)
        self._noise = cv2.extractChannel(model, 3)
        self._change_timer = warp_plane(
            self._change_timer, np.zeros_like(frame.gray), cv2.INTER_NEAREST
        )
        return warp_plane(previous_gray, frame.gray.copy())


def _threshold(plane: Array, level: float) -> Array:
    return cv2.threshold(plane, level, 255, cv2.THRESH_BINARY)[1]
