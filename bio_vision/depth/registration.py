"""Reprojects a depth image into the color camera."""

import math
from functools import lru_cache

import numpy as np

from bio_vision.core.arrays import Array, Floats
from bio_vision.core.lens import Lens
from bio_vision.depth.transforms import RigidTransform

MAX_POINT_COUNT = 120_000
"""A larger depth image is subsampled."""
OUTPUT_DENSITY = 0.75
"""Output pixels per depth sample along each axis. Below 1, surfaces have no holes."""
MAX_ALIGNED_ERROR = 0.002
"""In radians for rotations and rays, and in metres for translations."""


def is_same_viewpoint(depth_to_color: RigidTransform) -> bool:
    errors = np.linalg.norm(depth_to_color.translation), depth_to_color.rotation.magnitude()
    return bool(max(errors) < MAX_ALIGNED_ERROR)


def register_depth(
    depth_m: Floats,
    depth_lens: Lens,
    depth_to_color: RigidTransform,
    color_lens: Lens,
    color_size: tuple[int, int],
) -> Floats:
    """The depth that the color camera sees, over its whole image, at a resolution of its own.

    Args:
        depth_m: (height, width) metres along the depth camera's axis. 0 and NaN are no depth.
        depth_to_color: The depth camera's optical frame, in the color camera's.
        color_size: Width and height of the image that `color_lens` describes.
    """
    height, width = depth_m.shape
    color_border = _get_border_rays(color_lens, color_size)
    ray_error = np.abs(_get_border_rays(depth_lens, (width, height)) - color_border).max()
    if is_same_viewpoint(depth_to_color) and ray_error < MAX_ALIGNED_ERROR:
        return depth_m
    stride = math.ceil(math.sqrt(depth_m.size / MAX_POINT_COUNT))
    ranges = depth_m[::stride, ::stride].ravel()
    ranges = np.where(np.isfinite(ranges) & (ranges > 0), ranges, np.nan)
    # One float32 array for each axis is several times faster than (N, 3) points.
    ray_x, ray_y = _get_pixel_rays(depth_lens, (width, height), stride)
    matrix = np.column_stack([depth_to_color.rotation.as_matrix(), depth_to_color.translation])
    x, y, z = ((a * ray_x + b * ray_y + c) * ranges + d for a, b, c, d in matrix.tolist())
    # A distortion polynomial folds rays from far outside the field of view back into the image.
    max_radius2 = float(np.square(color_border).sum(1).max())
    is_visible = (z > 0) & (x * x + y * y <= max_radius2 * z * z)
    z = z[is_visible]
    rays = np.stack([x[is_visible], y[is_visible]]) / z
    scale = min(1.0, OUTPUT_DENSITY * depth_lens.fx / stride / color_lens.fx)
    size = np.maximum(np.rint(np.multiply(color_size, scale)), 1).astype(int)
    pixels = color_lens.resize(*size / color_size).project(rays.T)
    columns, rows = np.floor(pixels.T).astype(int)
    is_inside = (columns >= 0) & (columns < size[0]) & (rows >= 0) & (rows < size[1])
    registered = np.full(size.prod(), np.inf, np.float32)
    indices = (rows * size[0] + columns)[is_inside]
    np.minimum.at(registered, indices, z[is_inside].astype(np.float32))
    return registered.reshape(size[::-1])


@lru_cache(8)
def _get_border_rays(lens: Lens, size: tuple[int, int]) -> Array:
    """The rays of the image's corners, edge midpoints and centre."""
    return lens.unproject(np.mgrid[:3, :3].reshape(2, -1).T / 2 * size)


@lru_cache(4)
def _get_pixel_rays(lens: Lens, size: tuple[int, int], stride: int) -> Array:
    """(2, N) rays of every `stride`th pixel, row by row."""
    rows, columns = np.mgrid[: size[1] : stride, : size[0] : stride].reshape(2, -1) + 0.5
    return np.ascontiguousarray(lens.unproject(np.column_stack([columns, rows])).T, np.float32)
