"""Clutter, colors and augmentation for face textures, which are (N, faces, size, size[, C])."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bio_vision.core.arrays import Array
from bio_vision.sim.cube.dataset import Split

PATCHES_PER_FACE = 6
PATCH_SIZE_RATIO = 8 / 28
MIN_CONTRAST = 96
"""Foreground and background colors differ by at least this in one channel."""


def make_clutter(
    images: Array, target_indices: Array, face_count: int, rng: np.random.Generator
) -> Array:
    """Return faces with random patches of any of `images` but each object's own target.

    The background is black for drawings, and the mean color of the first patch for photos.
    """
    shape, size = (len(target_indices), face_count, PATCHES_PER_FACE), images.shape[1]
    patch_shape = (round(size * PATCH_SIZE_RATIO),) * 2
    source_indices = (target_indices[:, None, None] + rng.integers(1, len(images), shape)) % len(
        images
    )
    crop_y, crop_x, paste_y, paste_x = rng.integers(size - patch_shape[0] + 1, size=(4, *shape))
    patches = sliding_window_view(images, patch_shape, (1, 2))[source_indices, crop_y, crop_x]
    faces = np.zeros((*shape[:2], *images.shape[1:]), np.uint8)
    if has_photos := images.ndim == 4:
        faces[:] = patches[:, :, 0].mean((-2, -1))[:, :, None, None]
    windows = sliding_window_view(faces, patch_shape, (2, 3), writeable=True)
    cube_indices, face_indices = np.indices(shape[:2])
    for index in range(PATCHES_PER_FACE):
        region = (cube_indices, face_indices, paste_y[..., index], paste_x[..., index])
        windows[region] = np.maximum(0 if has_photos else windows[region], patches[:, :, index])
    return faces


def colorize_faces(faces: Array, rng: np.random.Generator) -> Array:
    """Give each grayscale face random foreground and background colors."""
    foreground, background = colors = np.zeros((2, *faces.shape[:2], 3), np.float32)
    while (is_low_contrast := np.abs(foreground - background).max(-1) < MIN_CONTRAST).any():
        colors[:, is_low_contrast] = rng.integers(256, size=(2, is_low_contrast.sum(), 3))
    levels = np.linspace(0, 1, 256, dtype=np.float32)[:, None]
    tables = background[:, :, None] + levels * (foreground - background)[:, :, None]
    return _apply_lookup_tables(np.stack([faces] * 3, -1), tables)


def randomize_lighting(faces: Array, strength: float, rng: np.random.Generator) -> Array:
    """Apply a random gain, tint, gamma and black level to each face."""
    shape = (*faces.shape[:2], 1, 1)
    tint = rng.normal(0, 0.05, (*shape[:3], faces.shape[-1]))
    gain = 1 + strength * (rng.uniform(-0.45, 0.1, shape) + tint)
    gamma = np.exp(strength * rng.normal(0, 0.25, shape))
    black_level = strength * rng.normal(0, 15, shape).clip(0)
    curve = np.linspace(0, 1, 256, dtype=np.float32)[:, None] ** gamma.astype(np.float32)
    tables = curve * (255 * gain).astype(np.float32) + black_level.astype(np.float32)
    return _apply_lookup_tables(faces, tables)


def warp_images(split: Split, images: Array, strength: float, rng: np.random.Generator) -> Array:
    """Apply a small random affine transform to each image, and a flip if `split.can_mirror`."""
    count, size = images.shape[:2]
    rotation = rng.normal(0, 0.12 * strength, (count, 1, 1)) * [[0, -1], [1, 0]]
    linear = np.eye(2) + rotation + rng.normal(0, 0.07 * strength, (count, 2, 2))
    if split.can_mirror:
        linear[:, :, 0] *= rng.choice([-1, 1], (count, 1))
    center = np.full(2, (size - 1) / 2)
    translation = center - linear @ center + rng.normal(0, size / 35 * strength, (count, 2))
    transforms = np.concatenate([linear, translation[..., None]], -1)
    interpolation = cv2.INTER_LINEAR if split.has_photos else cv2.INTER_CUBIC
    border = cv2.BORDER_REFLECT if split.has_photos else cv2.BORDER_CONSTANT
    return np.stack(
        [
            cv2.warpAffine(image, transform, (size, size), None, interpolation, border)
            for image, transform in zip(images, transforms, strict=True)
        ]
    )


def _apply_lookup_tables(faces: Array, tables: Array) -> Array:
    """Map each face through its own table, from (N, faces, 256, C) `tables`."""
    tables = (tables + 0.5).clip(0, 255).astype(np.uint8).reshape(-1, 1, *tables.shape[2:])
    pairs = zip(faces.reshape(-1, *faces.shape[2:]), tables, strict=True)
    return np.reshape([cv2.LUT(face, table) for face, table in pairs], faces.shape)
