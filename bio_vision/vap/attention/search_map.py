"""How outdated the detector's last search is, for each image cell and object size."""

import cv2
import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import compute_ioa
from bio_vision.vap.attention.config import AttentionConfig
from bio_vision.vap.attention.detector_input import compute_size_detectability

GRID_SIDE = 8
SIZE_RATIOS = 2.0 ** np.arange(-5.0, -1)
"""Object sizes, relative to the image's mean side. OpenCV warps at most four channels."""
UNSEEN_AGE_S = 2.0
"""The age given to area that has just come into view."""


def compute_size_weights(sides: Array, reference_side: float) -> Array:
    """The loss of an object below `reference_side` is proportional to its area."""
    return np.minimum(sides / reference_side, 1) ** 2


class SearchMap:
    def __init__(self, image_size: tuple[int, int], config: AttentionConfig) -> None:
        self._config = config
        self._cell_size = np.array(image_size) / GRID_SIDE
        corners = np.indices((GRID_SIDE, GRID_SIDE))[::-1].reshape(2, -1).T * self._cell_size
        self._cells = np.hstack([corners, corners + self._cell_size])
        self._sides = SIZE_RATIOS * np.sqrt(np.prod(image_size))
        self._ages_s: Array = np.full((GRID_SIDE**2, len(SIZE_RATIOS)), UNSEEN_AGE_S, np.float32)
        self._activity = np.zeros_like(self._ages_s)

    def advance(
        self, elapsed_s: float, homography: Array | None, change_mask: Array | None
    ) -> None:
        """Age the cells: at the full rate from a change of pixels until a search covers them.

        Without `change_mask` every cell counts as changed.
        """
        if change_mask is None:
            self._activity[:] = 1
        else:
            blocks = cv2.resize(change_mask, (4 * GRID_SIDE, 4 * GRID_SIDE))
            self._activity[blocks.reshape(GRID_SIDE, 4, GRID_SIDE, 4).any((1, 3)).ravel()] = 1
        if homography is not None:
            width, height = self._cell_size
            to_image = np.array([[width, 0, width / 2], [0, height, height / 2], [0, 0, 1]])
            self._ages_s = cv2.warpPerspective(
                self._ages_s.reshape(GRID_SIDE, GRID_SIDE, -1),
                np.linalg.inv(to_image) @ homography @ to_image,
                (GRID_SIDE, GRID_SIDE),
                borderValue=(UNSEEN_AGE_S,) * 4,
            ).reshape(self._ages_s.shape)
        self._ages_s += elapsed_s * np.maximum(self._activity, self._config.static_activity)

    def compute_gains(self, regions: Array, scales: Array, reference_side: float) -> Array:
        """For each region at its scale, the expected loss from undiscovered objects it removes."""
        weights = self._config.discovery_weight * compute_size_weights(self._sides, reference_side)
        losses = np.square(self._ages_s) * weights / GRID_SIDE**2
        return ((compute_ioa(self._cells, regions).T @ losses) * self._get_recall(scales).T).sum(1)

    def mark_searched(self, regions: Array, scales: Array) -> None:
        recall = compute_ioa(self._cells, regions)[:, None] * self._get_recall(scales)
        remainder = 1 - recall.max(2).clip(0, 1)
        self._ages_s *= np.sqrt(remainder)
        self._activity *= remainder

    def _get_recall(self, scales: Array) -> Array:
        return compute_size_detectability(self._sides, scales, self._config.detectable_side_px)
