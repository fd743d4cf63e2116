"""Feature maps of image regions, and the mean features in a grid of bins over boxes."""

from dataclasses import dataclass

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Floats, Image
from bio_vision.core.boxes import boxes_to_slices, compute_sizes
from bio_vision.core.frame import downscale_image
from bio_vision.models.feature_map import SIZE_MULTIPLE_PX, STRIDE_PX, FeatureMapNetwork

GRID_SIZE = 4
"""A box is described by the mean features in this many rows and columns of bins."""


@dataclass(frozen=True)
class RegionMap:
    """The feature map of a scaled region. Its input pixels are those of the network's input."""

    features: Floats
    size: Array
    """Width and height of the region in input pixels, without padding."""
    offset: Array
    scale: Array
    """With `offset`: input box = (image box - offset) * scale."""

    @classmethod
    def extract(
        cls, network: FeatureMapNetwork, image: Image, region: Array, scale: float
    ) -> "RegionMap":
        """`region` is an xyxy box inside `image`, and `scale` is input pixels for each pixel."""
        [(rows, columns)] = boxes_to_slices(region[None], np.array(image.shape[1::-1]))
        patch = image[rows, columns]
        patch_size = np.array(patch.shape[1::-1])
        size = np.maximum(np.rint(patch_size * scale), 1).astype(int)
        halving_count = max(int(-np.log2(scale)), 0)
        pixels = cv2.resize(downscale_image(patch, 0.5**halving_count), size.tolist())
        right, bottom = (-size % SIZE_MULTIPLE_PX).tolist()
        pixels = cv2.copyMakeBorder(pixels, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
        offset = np.array([columns.start, rows.start] * 2)
        return cls(network(pixels), size, offset, np.tile(size / patch_size, 2))


def pool_boxes(features: Floats, boxes: Array) -> Floats:
    """Boxes x GRID_SIZE**2 x channels, for xyxy boxes in input pixels."""
    first = np.maximum(boxes[:, :2].min(0) // STRIDE_PX, 0).astype(int)
    last = np.maximum(boxes[:, 2:].max(0) // STRIDE_PX + 2, 1).astype(int)
    first = np.minimum(first, np.array(features.shape[1::-1]) - 1)
    features = features[first[1] : last[1], first[0] : last[0]]
    height, width, channel_count = features.shape
    starts, sizes = boxes[:, :2] - first * STRIDE_PX, compute_sizes(boxes)
    x_weights = _compute_bin_weights(starts[:, 0], sizes[:, :1], GRID_SIZE, width)
    y_weights = _compute_bin_weights(starts[:, 1], sizes[:, 1:], GRID_SIZE, height)
    rows = y_weights.reshape(-1, height) @ features.reshape(height, -1)
    bins = x_weights[:, None] @ rows.reshape(len(boxes), GRID_SIZE, width, channel_count)
    return bins.reshape(len(boxes), -1, channel_count)


def pool_windows(
    features: Floats, x_starts: Array, y_starts: Array, window_size: Array, grid_size: int
) -> Floats:
    """As `pool_boxes`, for a window at each pair of `y_starts` and `x_starts`, row by row."""
    height, width, channel_count = features.shape
    x_weights = _compute_bin_weights(x_starts, window_size[0], grid_size, width)
    y_weights = _compute_bin_weights(y_starts, window_size[1], grid_size, height)
    rows = y_weights.reshape(-1, height) @ features.reshape(height, -1)
    bins = x_weights.reshape(-1, width) @ rows.reshape(-1, width, channel_count)
    bins = bins.reshape(len(y_starts), grid_size, len(x_starts), -1).transpose(0, 2, 1, 3)
    return bins.reshape(-1, grid_size**2, channel_count)


def _compute_bin_weights(starts: Array, lengths: Array, bin_count: int, cell_count: int) -> Floats:
    """Intervals x bins x cells: the fraction of each bin that lies in each cell."""
    edges = (starts[:, None] + lengths * np.arange(bin_count + 1) / bin_count) / STRIDE_PX + 0.5
    covered = np.minimum(np.maximum(edges[..., None] - np.arange(cell_count), 0), 1)
    weights = (covered[:, 1:] - covered[:, :-1]).astype(np.float32)
    weights /= np.maximum(weights.sum(2, keepdims=True), 1e-3)
    return weights
