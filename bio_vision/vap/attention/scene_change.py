"""Decides when the scene classifier, which is expensive, needs a new glance."""

import numpy as np

from bio_vision.core.arrays import Array, Image
from bio_vision.core.crops import resize_to_square
from bio_vision.core.frame import PreprocessedFrame
from bio_vision.core.records import GLANCE_SIZE

CHECK_INTERVAL_S = 60.0
THUMBNAIL_PX = 8
MIN_MEAN_DIFFERENCE = 25


class SceneChangeDetector:
    def __init__(self) -> None:
        self._check_stamp = -np.inf
        self._thumbnail: Array | None = None

    def update(self, frame: PreprocessedFrame) -> Image | None:
        """A glance of the frame if it differs from the last one that gave a glance."""
        if abs(frame.stamp - self._check_stamp) < CHECK_INTERVAL_S:
            return None
        self._check_stamp = frame.stamp
        thumbnail, previous = (
            resize_to_square(frame.gray, THUMBNAIL_PX).astype(float),
            self._thumbnail,
        )
        if previous is not None and np.abs(thumbnail - previous).mean() < MIN_MEAN_DIFFERENCE:
            return None
        self._thumbnail = thumbnail
        return resize_to_square(frame.image, GLANCE_SIZE)
