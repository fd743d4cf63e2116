"""Fits an image to a detector's input."""

from math import sqrt

import cv2

from bio_vision.core.arrays import Image


def compute_input_size(aspect_ratio: float, area: float, stride: int = 32) -> tuple[int, int]:
    """The width and height, in multiples of `stride`, nearest to that aspect ratio and area."""
    height = sqrt(area / aspect_ratio) / stride
    return max(round(height * aspect_ratio), 1) * stride, max(round(height), 1) * stride


def fit_image(
    image: Image, input_size: tuple[int, int], padding_bgr: tuple[int, int, int] | None
) -> tuple[Image, tuple[int, int]]:
    """An input of `input_size`, and the size that `image` has in its top left corner.

    Args:
        padding_bgr: The color of the rest, where the aspect ratio is kept. None stretches.
    """
    image_height, image_width = image.shape[:2]
    width, height = input_size
    if padding_bgr is not None:
        scale = min(width / image_width, height / image_height)
        width, height = max(round(image_width * scale), 1), max(round(image_height * scale), 1)
    interpolation = cv2.INTER_AREA if image_width >= 2 * width else cv2.INTER_LINEAR
    pixels = cv2.resize(image, (width, height), interpolation=interpolation)
    if padding_bgr is not None:
        margins = 0, input_size[1] - height, 0, input_size[0] - width
        pixels = cv2.copyMakeBorder(pixels, *margins, cv2.BORDER_CONSTANT, value=padding_bgr)
    return pixels, (width, height)
