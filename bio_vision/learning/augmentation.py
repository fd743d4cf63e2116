"""Renders an example at the sizes, orientations and illuminations that its templates average."""

from dataclasses import dataclass

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Image
from bio_vision.core.boxes import boxes_to_slices, build_boxes
from bio_vision.core.crops import CROP_MARGIN, MAX_CROP_STRETCH
from bio_vision.core.records import CROP_SIZE
from bio_vision.learning.teaching_photos import compute_object_mask
from bio_vision.memory.examples import Example

MAX_ASPECT_RATIO = 8.0
FEATHER_STD_PX = 5


@dataclass(frozen=True)
class Variation:
    side_px: float
    """The square root of the object's area."""
    rotation_deg: float = 0.0
    gains: tuple[float, float, float] = (1.0, 1.0, 1.0)
    """Of blue, green and red, which model another camera's exposure and white balance."""
    backdrop_level: int = 128
    """The gray that replaces a photo's plain background."""


def extract_object(example: Example) -> Array:
    """The object's box at its true aspect ratio: float BGR, and a mask of 0 on plain background."""
    shape = np.array([example.aspect, 1.0])
    size = CROP_SIZE * shape / (CROP_MARGIN * np.maximum(shape, shape.max() / MAX_CROP_STRETCH))
    box = build_boxes(np.full((1, 2), CROP_SIZE / 2), size[None])
    pixels = np.dstack([example.crop, compute_object_mask(example.crop)]).astype(np.float32)
    shape = np.maximum(shape / shape.max(), 1 / MAX_ASPECT_RATIO)
    patch = pixels[boxes_to_slices(box, (CROP_SIZE, CROP_SIZE))[0]]
    return cv2.resize(patch, np.rint(shape * size.max()).astype(int).tolist())


def render_object(
    pixels: Array, variation: Variation, margin_px: int, scene: Image | None = None
) -> tuple[Image, Array]:
    """Return an image with the result of `extract_object` at its center, and the object's box.

    Args:
        scene: The background, which sets the image's size. None selects the color of the object's
            border, `margin_px` wide.
    """
    size = np.array(pixels.shape[1::-1], float)
    size = np.maximum(np.rint(size * variation.side_px / np.sqrt(size.prod())), 1).astype(int)
    pixels = cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA)
    mask = pixels[..., 3:]
    colors = pixels[..., :3] * np.array(variation.gains, np.float32) * mask
    colors += variation.backdrop_level * (1 - mask)
    image_size = size + 2 * margin_px if scene is None else np.array(scene.shape[1::-1])
    affine = cv2.getRotationMatrix2D((size / 2).tolist(), variation.rotation_deg, 1)
    affine[:, 2] += (image_size - size) / 2
    foreground = cv2.warpAffine(
        colors, affine, image_size.tolist(), borderMode=cv2.BORDER_REPLICATE
    )
    alpha = cv2.warpAffine(mask, affine, image_size.tolist())
    if mask.min() == 1:  # The edge of a tight crop is not an edge of the object.
        alpha = np.maximum(
            alpha, np.minimum(2 * cv2.GaussianBlur(alpha, (0, 0), FEATHER_STD_PX), 1)
        )
    border = np.vstack([colors[0], colors[-1], colors[:, 0], colors[:, -1]])
    background = np.median(border, 0) if scene is None else scene
    image = background + alpha[..., None] * (foreground - background)
    return image.clip(0, 255).astype(np.uint8), build_boxes(image_size / 2, size)
