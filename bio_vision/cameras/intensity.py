"""Converts 16-bit and floating-point images to 8 bits, for every kind of source."""

import math

import cv2
import numpy as np

from bio_vision.core.arrays import Array

SAMPLE_COUNT = 8192
PERCENTILES = (1, 99)
"""The bounds of a frame's range, so that hot pixels and a row of metadata do not count."""
MIN_FULL_SCALE_RATIO = 0.2
"""A frame whose range covers this much of its bit depth is only shifted."""
MARGIN_RATIO = 0.15
"""Headroom on each side of a stretched range, so that the mapping rarely has to change."""
MIN_SPAN_COUNTS = 64
"""Limits the amplification of noise."""
MIN_USED_RATIO = 0.15
NARROWING_DELAY_FRAMES = 3
CONFIRMATION_FRAMES = 10
"""After this many frames that fill a bit depth, a narrow range is darkness, and stays dark."""
FLOAT_COUNTS_PER_UNIT = 65535


class IntensityScaler:
    """Maps one camera's frames to 8 bits, with a mapping that stays constant while they fit it.

    A sensor that fills 8 to 16 bits gives the image that its top 8 bits would. A narrow range, as
    a thermal camera's, is stretched.
    """

    def __init__(self) -> None:
        self._range: tuple[float, float] | None = None
        self._narrow_frame_count = 0
        self._full_scale_frame_count = 0

    def convert_to_uint8(self, pixels: Array) -> Array:
        """Scale an (H, W) or (H, W, C) array. uint8 is returned as it is."""
        if pixels.dtype == np.uint8:
            return pixels
        counts = pixels.astype(np.float32, order="C")
        if pixels.dtype.kind == "f":
            counts = np.nan_to_num(counts * FLOAT_COUNTS_PER_UNIT, posinf=0, neginf=0)
        low, high = self._update_range(*_measure_range(counts))
        gain = 256 / (high - low)
        # OpenCV saturates and rounds. The offset turns its rounding into a shift's truncation.
        scaled = cv2.addWeighted(counts, gain, counts, 0, -low * gain - 0.499, dtype=cv2.CV_8U)
        return scaled.reshape(pixels.shape)

    def _update_range(self, low: float, high: float) -> tuple[float, float]:
        if self._range is not None:
            range_low, range_high = self._range
            used_ratio = max(high - low, MIN_SPAN_COUNTS) / (range_high - range_low)
            is_narrow = used_ratio < MIN_USED_RATIO
            self._narrow_frame_count = self._narrow_frame_count + 1 if is_narrow else 0
            self._full_scale_frame_count += range_low == 0 and not is_narrow
            should_narrow = (
                self._narrow_frame_count >= NARROWING_DELAY_FRAMES
                and self._full_scale_frame_count < CONFIRMATION_FRAMES
            )
            if range_low <= low and high <= range_high and not should_narrow:
                return self._range
        self._range = _choose_range(low, high)
        self._narrow_frame_count = self._full_scale_frame_count = 0
        return self._range


def _measure_range(counts: Array) -> tuple[float, float]:
    # An odd step visits every color of a Bayer mosaic.
    step = math.isqrt(counts.shape[0] * counts.shape[1] // SAMPLE_COUNT) | 1
    samples = np.atleast_3d(counts[::step, ::step])[..., :3]
    # These two values mark dead pixels, saturation and the border of a rectified image.
    valid_samples = samples[(samples != 0) & (samples != 65535)]
    low, high = np.percentile(valid_samples if valid_samples.size else samples, PERCENTILES)
    return float(low), float(high)


def _choose_range(low: float, high: float) -> tuple[float, float]:
    bit_count = max(8, int(high).bit_length())
    full_scale = 2 ** (bit_count + bit_count % 2)  # Sensors have an even number of bits.
    if low >= 0 and (low == high or high - low >= MIN_FULL_SCALE_RATIO * full_scale):
        return 0, full_scale
    half_span = max((0.5 + MARGIN_RATIO) * (high - low), MIN_SPAN_COUNTS / 2)
    return (low + high) / 2 - half_span, (low + high) / 2 + half_span
