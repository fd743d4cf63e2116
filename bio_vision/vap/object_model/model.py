"""One object's template and color likelihood, as in Staple (Bertinetto et al., 2016)."""

from functools import cached_property

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Floats, Image
from bio_vision.core.frame import PreprocessedFrame
from bio_vision.vap.object_model.config import ObjectModelConfig

OBJECT_PX = 16
"""The width and height of the object's box in a patch."""
MARGIN_PX = 20
PATCH_PX = OBJECT_PX + 2 * MARGIN_PX
CORE_INSET_PX = 2
"""A box's outer pixels are mostly background, and are excluded from the object's colors."""
COLOR_SHIFT = 5
COLOR_BIN_COUNT = (256 >> COLOR_SHIFT) ** 3
SURROUNDINGS_WEIGHT = 0.5
OFFSETS = np.stack(np.meshgrid(*[np.arange(-MARGIN_PX, MARGIN_PX + 1) / OBJECT_PX] * 2), -1)
"""The x and y of each cell of a score map, relative to the box's width and height."""
_BOX = np.s_[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]
_CORE = (np.s_[MARGIN_PX + CORE_INSET_PX : -MARGIN_PX - CORE_INSET_PX],) * 2
_CENTERS = (np.s_[OBJECT_PX // 2 : PATCH_PX - OBJECT_PX // 2 + 1],) * 2
_IS_DISTRACTOR = np.abs(OFFSETS).max(2) >= 0.6
_BIN_STRIDES = np.array([[1, 8, 64]], np.float32)


def extract_patch(frame: PreprocessedFrame, box: Array) -> Image:
    """`box` stretched to OBJECT_PX square, with MARGIN_PX of its surroundings."""
    left, top, right, bottom = (box * frame.base_scale).tolist()
    x_step, y_step = (right - left) / OBJECT_PX / 2, (bottom - top) / OBJECT_PX / 2
    offset = 2 * MARGIN_PX - 0.5
    transform = [
        [x_step, 0, left - 0.5 - offset * x_step],
        [0, y_step, top - 0.5 - offset * y_step],
    ]
    # Four samples for each pixel limit aliasing, at a cost that is independent of the box's size.
    samples = cv2.warpAffine(
        frame.base_image,
        np.array(transform),
        (2 * PATCH_PX, 2 * PATCH_PX),
        flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return cv2.resize(samples, (PATCH_PX, PATCH_PX), interpolation=cv2.INTER_AREA)


class ObjectModel:
    """Fitted on first use, since most models are replaced by a later detection before that."""

    def __init__(self, patch: Image, config: ObjectModelConfig) -> None:
        self._patch, self._config = patch, config

    def compute_scores(self, patch: Image) -> Floats:
        """The score of the box at each of OFFSETS in `patch`. The learned view scores 1."""
        correlation = cv2.matchTemplate(patch, self._patch[_BOX], cv2.TM_CCOEFF_NORMED)
        likelihood = self._color_likelihood.take(_quantize_colors(patch))
        color = cv2.blur(likelihood, (OBJECT_PX - 2 * CORE_INSET_PX,) * 2)[_CENTERS]
        weight = self._config.color_weight
        return (1 - weight) * correlation + weight * np.minimum(color, 1)

    def is_match(self, score: float) -> bool:
        """A match needs a higher score if the surroundings resemble the object."""
        config = self._config
        if score < config.min_score:
            return False
        return score >= self._distractor_score + config.min_distractor_margin

    @cached_property
    def _distractor_score(self) -> float:
        return float(self.compute_scores(self._patch)[_IS_DISTRACTOR].max())

    @cached_property
    def _color_likelihood(self) -> Floats:
        """For each color bin, P(object | color), scaled to a mean of 1 on the learned view."""
        bins = _quantize_colors(self._patch)
        patch_counts, box_counts, core_counts = (
            np.bincount(each.ravel(), minlength=COLOR_BIN_COUNT)
            for each in (bins, bins[_BOX], bins[_CORE])
        )
        total_counts = core_counts + SURROUNDINGS_WEIGHT * (patch_counts - box_counts) + 1
        likelihood = core_counts / total_counts
        return (likelihood / np.average(likelihood, weights=core_counts)).astype(np.float32)


def _quantize_colors(patch: Image) -> Array:
    return cv2.transform((patch >> COLOR_SHIFT).astype(np.uint16), _BIN_STRIDES)
