"""Composes a detector's input from regions of a frame, and maps its boxes back."""

from dataclasses import dataclass

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Image
from bio_vision.core.boxes import (
    clip_boxes,
    compute_areas,
    compute_centers,
    compute_extents,
    compute_ioa,
    compute_mean_sides,
    compute_sizes,
    pad_boxes,
)
from bio_vision.core.frame import downscale_image

PADDING_LEVEL = 114
EDGE_TOLERANCE_PX, EDGE_TOLERANCE_RATIO = 2, 0.06


@dataclass(frozen=True)
class InputLayout:
    """Each tile is a region of the image, scaled into a rectangle of the input."""

    input_size: tuple[int, int]
    regions: Array
    """Integer boxes inside the image."""
    tiles: Array
    """Integer boxes inside the input."""

    @property
    def scales(self) -> Array:
        """Input pixels for each image pixel, of each tile."""
        return np.sqrt(compute_areas(self.tiles) / compute_areas(self.regions))

    def render(self, image: Image) -> Image:
        canvas = np.full((*self.input_size[::-1], 3), PADDING_LEVEL, np.uint8)
        for region, tile in zip(self.regions, self.tiles, strict=True):
            pixels = image[region[1] : region[3], region[0] : region[2]]
            halving_count = max(
                int(np.log2((compute_sizes(region) / compute_sizes(tile)).min())), 0
            )
            pixels = downscale_image(pixels, 0.5**halving_count)
            pixels = cv2.resize(pixels, compute_sizes(tile).tolist())
            canvas[tile[1] : tile[3], tile[0] : tile[2]] = pixels
        return canvas

    def map_boxes(self, boxes: Array, image_size: tuple[int, int]) -> tuple[Array, Array, Array]:
        """Convert boxes from input pixels to image pixels, without those that a tile cuts off.

        Returns:
            The converted boxes, their indices in `boxes`, and the scale at which each was detected.
        """
        centers = compute_centers(boxes)[:, None]
        in_tile = ((centers >= self.tiles[:, :2]) & (centers < self.tiles[:, 2:])).all(2)
        tile_indices = in_tile.argmax(1)
        tiles, regions = self.tiles[tile_indices], self.regions[tile_indices]
        unit_boxes = (boxes - np.tile(tiles[:, :2], 2)) / compute_extents(tiles)
        mapped = unit_boxes.clip(0, 1) * compute_extents(regions) + np.tile(regions[:, :2], 2)
        scales = self.scales[tile_indices]
        is_inner_edge = regions != (0, 0, *image_size)
        tolerances = EDGE_TOLERANCE_PX / scales + EDGE_TOLERANCE_RATIO * compute_mean_sides(mapped)
        is_cut = (np.abs(mapped - regions) < tolerances[:, None]) & is_inner_edge
        indices = np.flatnonzero(in_tile.any(1) & ~is_cut.any(1))
        return mapped[indices], indices, scales[indices]

    def compute_detectability(
        self, boxes: Array, image_size: tuple[int, int], side_px: float
    ) -> Array:
        """For each box, its highest detectability in any tile."""
        return compute_detectability(boxes, self.regions, self.scales, side_px, image_size).max(1)


def compute_detectability(
    boxes: Array, regions: Array, scales: Array, side_px: Array | float, image_size: tuple[int, int]
) -> Array:
    """Boxes x regions: the probability that a call on the region, at its scale, finds the box."""
    padded_boxes = clip_boxes(pad_boxes(boxes, 2 * EDGE_TOLERANCE_RATIO), image_size)
    is_contained = compute_ioa(padded_boxes, regions) > 0.999
    return is_contained * compute_size_detectability(compute_mean_sides(boxes), scales, side_px)


def compute_size_detectability(sides: Array, scales: Array, side_px: Array | float) -> Array:
    """Sides x scales: a logistic function of the logarithm of the side in input pixels."""
    squared_ratio = np.square((side_px / sides)[:, None] / scales)
    return 1 / (1 + squared_ratio * squared_ratio)
