"""The appearance descriptor: a color histogram of each of three horizontal stripes of a box."""

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Floats
from bio_vision.core.boxes import build_boxes, compute_centers, compute_sizes
from bio_vision.core.frame import PreprocessedFrame, SampleGrid
from bio_vision.core.records import APPEARANCE_LENGTH
from bio_vision.vap.attention.background import Foreground
from bio_vision.vap.attention.config import AttentionConfig

STRIPE_COUNT = 3
STRIPE_SIDE = 6
"""Each stripe has this many rows and columns of samples."""


def _build_soft_bins(bin_centers: list[int]) -> Floats:
    """For each 8-bit value, its linear weight in each bin."""
    weights = [np.interp(np.arange(256), bin_centers, row) for row in np.eye(len(bin_centers))]
    return np.array(weights, np.float32).T


_LUMA_BINS = _build_soft_bins([20, 55, 100, 155, 220])
_CHROMA_BINS = _build_soft_bins([112, 128, 144])
_CHROMA_PAIR_BINS = np.einsum("ra,bc->rbac", _CHROMA_BINS, _CHROMA_BINS).reshape(256 * 256, -1)


def compute_appearance(
    frame: PreprocessedFrame, foreground: Foreground | None, boxes: Array, config: AttentionConfig
) -> Floats:
    """Unit rows whose dot product is the Bhattacharyya coefficient."""
    if not len(boxes):
        return np.zeros((0, APPEARANCE_LENGTH), np.float32)
    cores = build_boxes(compute_centers(boxes), compute_sizes(boxes) * config.flow_core_ratio)
    lattice = STRIPE_SIDE, STRIPE_SIDE * STRIPE_COUNT
    grid = SampleGrid(cores * frame.base_scale, *lattice, frame.base_image.shape[1::-1])
    shape = len(boxes), STRIPE_COUNT, STRIPE_SIDE**2
    pixels = grid.read(frame.base_image).reshape(len(boxes), -1, 3)
    ycrcb: Array = cv2.cvtColor(pixels, cv2.COLOR_BGR2YCrCb)
    luma, red, blue = np.moveaxis(ycrcb, 2, 0)
    luma_bins = _LUMA_BINS.take(luma.reshape(shape), 0)
    if foreground is not None:
        mask = SampleGrid(cores * foreground.scale, *lattice, frame.work_size).read(foreground.mask)
        luma_bins[mask.reshape(shape) == 0] *= config.off_object_weight
    chroma_bins = _CHROMA_PAIR_BINS.take((red * np.int32(256) + blue).reshape(shape), 0)
    counts = luma_bins.swapaxes(2, 3) @ chroma_bins
    ratios = counts / (STRIPE_COUNT * counts.sum((2, 3), keepdims=True))
    return np.sqrt(ratios).reshape(len(boxes), APPEARANCE_LENGTH)
