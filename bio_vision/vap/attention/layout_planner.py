"""The inputs that a given network accepts for a given image size."""

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import clip_boxes, compute_centers, compute_sizes
from bio_vision.core.limits import MAX_SIDE_PX
from bio_vision.models.detector_profile import DetectorProfile
from bio_vision.vap.attention.detector_input import InputLayout
from bio_vision.vap.attention.token_bucket import CALL_OVERHEAD_COST

SCALE_STEPS = 2.0 ** (np.arange(-5, 6) / 2)
"""Scales relative to the one at which the whole frame has the network's nominal area."""
INPUT_SIDES = np.outer(2 ** np.arange(10), [128, 192]).ravel()
"""Few, since the first call at each input size is slow."""
SIDE_TOLERANCE = 0.9
"""A window is shrunk by up to this factor to fit the next smaller side."""
MAX_UPSCALE = 4.0
MIN_FILLER_TILE_PX = 96
_HALVES = np.array([[0, 0.6], [0.4, 1], [0, 1]])
_UNIT_WINDOWS = np.array([[x[0], y[0], x[1], y[1]] for x in _HALVES for y in _HALVES])
"""Overlapping quadrants and halves of the image, and the whole image last."""


class LayoutPlanner:
    def __init__(self, image_size: tuple[int, int], profile: DetectorProfile) -> None:
        self._profile = profile
        self._image_size = np.array(image_size)
        self._windows = _UNIT_WINDOWS * np.tile(image_size, 2)
        if profile.fixed_input_size:
            self._nominal_scale = float((profile.fixed_input_size / self._image_size).min())
        else:
            self._nominal_scale = float(np.sqrt(profile.nominal_area / self._image_size.prod()))
        scales = self._nominal_scale * SCALE_STEPS
        self._scales = scales[scales <= max(MAX_UPSCALE, self._nominal_scale)]

    def compute_costs(self, input_sizes: Array) -> Array:
        """In tokens."""
        area_ratios = input_sizes[..., 0] * input_sizes[..., 1] / self._profile.nominal_area
        return CALL_OVERHEAD_COST + (1 - CALL_OVERHEAD_COST) * area_ratios

    def list_candidates(self, targets: Array) -> tuple[Array, Array, Array]:
        """Regions, input sizes and scales of the calls to choose from.

        The regions cover fixed windows, each of `targets`, and the first n targets together.
        """
        targets = clip_boxes(targets, self._image_size)
        unions = np.hstack(
            [np.minimum.accumulate(targets[:, :2]), np.maximum.accumulate(targets[:, 2:])]
        )
        windows = np.vstack([self._windows, targets, unions[1:]])
        scales = np.tile(self._scales, len(windows))
        return self._fit_windows(windows.repeat(len(self._scales), 0), scales)

    def build_nominal_layout(self) -> InputLayout:
        regions, input_sizes, _ = self._fit_windows(
            self._windows[-1:], np.array([self._nominal_scale])
        )
        return self.build_layout(regions[0], input_sizes[0], np.zeros((0, 4)))

    def build_layout(self, region: Array, input_size: Array, targets: Array) -> InputLayout:
        """`region` fills the input. In a fixed input, enlarged `targets` replace the padding."""
        tile_size, profile = input_size, self._profile
        if profile.fixed_input_size and not profile.is_stretched:
            region_size = compute_sizes(region)
            tile_size = np.maximum(np.rint(region_size * (input_size / region_size).min()), 1)
        regions, tiles = [region], [np.array([0, 0, *tile_size], int)]
        padding_axis = int((input_size - tile_size).argmax())
        side = int(min((input_size - tile_size).max(), input_size[1 - padding_axis]))
        if side >= MIN_FILLER_TILE_PX:
            offsets = range(0, input_size[1 - padding_axis] - side + 1, side)
            for offset, target in zip(offsets, targets, strict=False):
                corner = np.roll([tile_size[padding_axis], offset], padding_axis).astype(int)
                regions.append(self._build_square_region(target, side))
                tiles.append(np.append(corner, corner + side))
        size = int(input_size[0]), int(input_size[1])
        return InputLayout(size, np.array(regions), np.array(tiles))

    def _build_square_region(self, target: Array, tile_px: int) -> Array:
        side = max(compute_sizes(target).max(), tile_px / MAX_UPSCALE)
        return self._position_regions(compute_centers(target), np.array([side, side]))

    def _fit_windows(self, windows: Array, scales: Array) -> tuple[Array, Array, Array]:
        """Expand each window to a valid input size at its scale."""
        profile, scale_column = self._profile, scales[:, None]
        if profile.fixed_input_size:
            input_sizes = np.tile(profile.fixed_input_size, (len(windows), 1))
            scale_column = np.maximum(scale_column, self._nominal_scale)
            region_sizes = input_sizes / scale_column
        else:
            sides = np.maximum(compute_sizes(windows) * scale_column, profile.min_input_side)
            sides = INPUT_SIDES[np.searchsorted(INPUT_SIDES[:-1], sides * SIDE_TOLERANCE)]
            sides[compute_sizes(windows) >= self._image_size] = MAX_SIDE_PX
            sides = np.minimum(sides, self._image_size * scale_column)
            input_sizes = (
                np.maximum(np.rint(sides / profile.stride), 1).astype(int) * profile.stride
            )
            region_sizes = np.maximum(input_sizes / scale_column, compute_sizes(windows))
            is_too_small = input_sizes.prod(1) < profile.min_input_side**2
            is_too_small &= scales != self._nominal_scale
            windows, input_sizes, region_sizes, scale_column = (
                each[~is_too_small] for each in (windows, input_sizes, region_sizes, scale_column)
            )
        regions = self._position_regions(compute_centers(windows), region_sizes)
        return regions, input_sizes, scale_column[:, 0]

    def _position_regions(self, centers: Array, sizes: Array) -> Array:
        """Integer boxes of `sizes` near `centers`, shifted or cropped to lie in the image."""
        sizes = np.minimum(np.maximum(np.rint(sizes), 1), self._image_size)
        corners = np.minimum(np.maximum(np.rint(centers - sizes / 2), 0), self._image_size - sizes)
        return np.concatenate([corners, corners + sizes], -1).astype(int)
