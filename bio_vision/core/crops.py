"""Square crops of boxes, as input to the feature network."""

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Image
from bio_vision.core.boxes import boxes_to_slices, build_boxes, compute_centers, compute_sizes
from bio_vision.core.frame import downscale_image
from bio_vision.core.records import CROP_SIZE

CROP_MARGIN = 1.15
"""A crop's size relative to its box."""
MAX_CROP_STRETCH = 2.0
"""A box with a greater aspect ratio is widened to this before it is resized to a square."""


def resize_to_square(image: Image, side_px: int) -> Image:
    """Resize to `side_px` square, halving first to limit aliasing."""
    halving_count = max(int(np.log2(min(image.shape[:2]) / side_px)), 0)
    return cv2.resize(downscale_image(image, 0.5**halving_count), (side_px, side_px))


def extract_crops(image: Image, boxes: Array) -> Image:
    """Return (N, CROP_SIZE, CROP_SIZE, 3) crops of (N, 4) xyxy boxes, with a margin."""
    size = compute_sizes(boxes) * CROP_MARGIN
    size = np.maximum(size, size.max(1, keepdims=True) / MAX_CROP_STRETCH)
    return extract_views(image, build_boxes(compute_centers(boxes), size))


def extract_views(image: Image, boxes: Array) -> Image:
    """As `extract_crops`, of exactly the boxes."""
    patches = boxes_to_slices(boxes, (image.shape[1], image.shape[0]))
    crops = [resize_to_square(image[patch], CROP_SIZE) for patch in patches]
    return np.array(crops, np.uint8).reshape(-1, CROP_SIZE, CROP_SIZE, 3)
