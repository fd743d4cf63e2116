"""A generated example data set: brushed, painted surfaces with a scratch, a dent or a stain.

Each defect is a map of gains that multiplies a surface image.
"""

import math

import cv2
import numpy as np

from bio_vision.asm3d.datasets.photos import BACKGROUND_CLASS, PHOTO_SIZE_PX
from bio_vision.core.arrays import Array

PIXEL_Y, PIXEL_X = np.indices((PHOTO_SIZE_PX, PHOTO_SIZE_PX), np.float32)


def generate_defect_photos(count: int, seed: int = 0) -> dict[str, Array]:
    """Return (count, 48, 48, 3) uint8 images for each defect class and the background class."""
    rng = np.random.default_rng(seed)
    generators = {
        "dent": _generate_dent,
        BACKGROUND_CLASS: lambda _: 1.0,
        "scratch": _generate_scratch,
        "stain": _generate_stain,
    }
    photos = {}
    for name, generate_defect in generators.items():
        images = (_generate_surface(rng) * generate_defect(rng) for _ in range(count))
        photos[name] = np.stack([image.clip(0, 255).astype(np.uint8) for image in images])
    return photos


def _generate_noise(row_count: int, column_count: int, rng: np.random.Generator) -> Array:
    """Return a grid of Gaussian noise, interpolated to the size of a photo."""
    grid = rng.standard_normal((row_count, column_count), np.float32)
    return cv2.resize(grid, (PHOTO_SIZE_PX, PHOTO_SIZE_PX), interpolation=cv2.INTER_CUBIC)


def _generate_surface(rng: np.random.Generator) -> Array:
    brushing = rng.uniform(0.01, 0.05) * _generate_noise(PHOTO_SIZE_PX, 3, rng)
    grain = 0.02 * _generate_noise(PHOTO_SIZE_PX, PHOTO_SIZE_PX, rng)
    shading = 0.04 * _generate_noise(3, 3, rng)
    color = rng.uniform(100, 180) * rng.uniform(0.85, 1.15, 3)
    return (1 + brushing + grain + shading)[..., None] * color


def _sample_center(rng: np.random.Generator) -> Array:
    return PHOTO_SIZE_PX * rng.uniform(0.2, 0.8, 2)


def _sample_offsets(radius_px: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return each pixel's x and y offset from a random center, in units of `radius_px`."""
    x, y = _sample_center(rng)
    return (PIXEL_X - x) / radius_px, (PIXEL_Y - y) / radius_px


def _generate_scratch(rng: np.random.Generator) -> Array:
    """Return a thin parabolic arc, bright or dark."""
    angle_rad, t = rng.uniform(0, math.pi), np.linspace(-1, 1, 7)[:, None]
    direction = np.array([math.cos(angle_rad), math.sin(angle_rad)])
    points = _sample_center(rng) + rng.uniform(7, 15) * t * direction + rng.normal(0, 1.5, 2) * t**2
    line = np.zeros((PHOTO_SIZE_PX, PHOTO_SIZE_PX), np.uint8)
    cv2.polylines(line, [(16 * points).astype(np.int32)], False, 255, 1, cv2.LINE_AA, shift=4)
    return 1 + rng.choice([-1, 1]) * rng.uniform(0.3, 0.6) * line[..., None] / 255


def _generate_dent(rng: np.random.Generator) -> Array:
    """Return the shading of a Gaussian depression that is lit from a random direction."""
    (x, y), light_rad = _sample_offsets(rng.uniform(3.5, 6.5), rng), rng.uniform(0, math.tau)
    slope = (x * math.cos(light_rad) + y * math.sin(light_rad)) * np.exp(-(x**2) - y**2)
    return 1 + rng.uniform(0.6, 1.1) * slope[..., None]


def _generate_stain(rng: np.random.Generator) -> Array:
    """Return a dark, tinted disk with a noisy edge."""
    distance = np.hypot(*_sample_offsets(rng.uniform(3.5, 7), rng))
    distance = distance + 0.2 * _generate_noise(10, 10, rng)
    return 1 - rng.uniform(0.15, 0.5, 3) * (3 * (1.2 - distance)).clip(0, 1)[..., None]
