"""Divides an image pyramid into tiles, and ranks them by how overdue their search is."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import boxes_to_slices, compute_areas, compute_ioa, compute_mean_sides
from bio_vision.core.frame import PreprocessedFrame
from bio_vision.vap.few_shot.config import SearchConfig

CHANGE_LEVEL = 12
"""A pixel of the gray thumbnail has changed if it differs by more than this."""
FULL_CHANGE_PIXEL_COUNT = 4
TILE_OBJECT_SIDE_PX = 60
MAX_OCTAVE_ERROR = 0.6
MAX_AGE_S = 1e4
"""The age of a tile that has never been searched."""


@dataclass(eq=False)
class Tile:
    region: Array
    scale: float
    weight: float
    stamp: float = -np.inf
    thumbnail: Array | None = None
    """The region at its last search."""

    @property
    def input_area(self) -> float:
        return float(compute_areas(self.region)) * self.scale**2


class TileGrid:
    def __init__(self, image_size: tuple[int, int], config: SearchConfig) -> None:
        """The scales are powers of 2, so that each covers one octave of object sizes."""
        self._config = config
        self.tiles: list[Tile] = []
        """Coarsest first."""
        size = np.array(image_size)
        first = min(np.ceil(np.log2(config.min_level_side_px / size.min())), 1)
        last = min(np.floor(np.log2(config.max_level_area / size.prod()) / 2), 1)
        for scale in 2 ** np.arange(min(first, last), last + 1):
            overlap = config.tile_overlap_px / scale
            counts = np.ceil((size - overlap) / (config.max_tile_side_px / scale - overlap))
            counts = np.maximum(counts, 1).astype(int)
            steps = (size - overlap) / counts
            for index in product(*map(range, counts)):
                region = np.append(steps * index, steps * index + steps + overlap)
                self.tiles.append(Tile(region, float(scale), counts.prod() ** -0.5))
        self._regions = np.array([each.region for each in self.tiles])
        self._scales = np.array([each.scale for each in self.tiles])

    def select_next_tile(self, frame: PreprocessedFrame, last_boxes: Array) -> tuple[Tile, float]:
        """A tile, and the time since its last search, weighted by its change and its scale.

        Args:
            last_boxes: Where objects were found last. Their scale and their tile come first.
        """
        config = self._config
        octaves = np.log2(
            compute_mean_sides(last_boxes)[:, None] * self._scales / TILE_OBJECT_SIDE_PX
        )
        is_inside = compute_ioa(last_boxes, self._regions) > 0.5
        weights = (np.abs(octaves) < MAX_OCTAVE_ERROR) * np.where(
            is_inside, config.recent_tile_weight, 1
        )
        weights = np.maximum(weights.max(0, initial=0), [each.weight for each in self.tiles])
        limits = weights * [min(frame.stamp - each.stamp, MAX_AGE_S) for each in self.tiles]
        best_index, best_priority = 0, 0.0
        for index in np.argsort(-limits, kind="stable"):
            if limits[index] <= best_priority:
                break
            priority = limits[index] * max(
                _measure_change(frame, self.tiles[index]), config.static_weight
            )
            if priority > best_priority:
                best_index, best_priority = index, priority
        return self.tiles[best_index], best_priority

    def mark_searched(self, frame: PreprocessedFrame, tile: Tile) -> None:
        tile.stamp, tile.thumbnail = frame.stamp, _get_thumbnail(frame, tile).copy()


def _measure_change(frame: PreprocessedFrame, tile: Tile) -> float:
    """From 0, if the tile is as at its last search, to 1."""
    if tile.thumbnail is None:
        return 1
    difference = cv2.absdiff(tile.thumbnail, _get_thumbnail(frame, tile))
    return min(np.count_nonzero(difference > CHANGE_LEVEL) / FULL_CHANGE_PIXEL_COUNT, 1)


def _get_thumbnail(frame: PreprocessedFrame, tile: Tile) -> Array:
    gray = frame.pyramid[-1]
    size = np.array(gray.shape[::-1])
    return gray[boxes_to_slices(tile.region[None] * size[0] / frame.image_size[0], size)[0]]
