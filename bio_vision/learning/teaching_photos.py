"""Converts a user's photos of an object to examples."""

import base64
import binascii
import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from bio_vision.cameras.photos import decode_image, list_photos, read_photo
from bio_vision.core.arrays import Array, Image
from bio_vision.core.crops import extract_crops
from bio_vision.core.errors import InputError
from bio_vision.core.frame import downscale_image
from bio_vision.core.printable import escape_unprintable
from bio_vision.core.segmentation import segment_object
from bio_vision.memory.examples import Example

log = logging.getLogger(__name__)

MAX_PHOTO_SIDE_PX = 384
BACKGROUND_COLOR_TOLERANCE = 20
MIN_UNIFORM_BORDER_RATIO = 0.8
MIN_CROP_EXTENT_RATIO, MIN_CROP_AREA_RATIO = 0.85, 0.45
"""A photo whose object fills this much of one side and of the area is a crop, and is used whole."""
STRONG_EDGE_RATIO, WEAK_EDGE_RATIO = 0.75, 0.2
"""Gradients relative to the median on the object's outline."""
MIN_EDGE_SNR = 2.0
"""A gradient relative to the background's median."""


def read_teaching_photos(paths: Sequence[Path]) -> list[Image]:
    """Read reduced copies of photos, and of those in directories. Log each file that is skipped."""
    photo_paths = []
    for path in paths:
        path_photos = list_photos(path) if path.is_dir() else [path]
        photo_paths += path_photos
        for entry in sorted(set(path.iterdir()) - set(path_photos)) if path.is_dir() else ():
            log.warning("skipped %s: %s", escape_unprintable(str(entry)), _get_skip_reason(entry))
    return [downscale_photo(read_photo(path)) for path in photo_paths]


def _get_skip_reason(path: Path) -> str:
    if path.is_dir():
        return "subdirectories are not searched"
    return "it is hidden" if path.name.startswith(".") else "it is not a photo of a known type"


def encode_photo(photo: Image) -> str:
    """Encode losslessly, as the `images` argument of the teach service takes it."""
    return base64.b64encode(cv2.imencode(".png", photo)[1].tobytes()).decode()


def decode_photo(text: str) -> Image:
    """Decode the base64 of a JPEG or PNG file, or raise InputError."""
    with suppress(binascii.Error):
        data = base64.b64decode("".join(text.split()).encode(), validate=True)
        if data and (photo := decode_image(data)) is not None:
            return photo
    raise InputError("each of images must be the base64 of a JPEG or PNG file, not a path")


def make_photo_example(photo: Image, label: str) -> Example:
    """Make a user-labeled example from a BGR photo, cropping any plain background."""
    photo = downscale_photo(photo)
    mask = segment_object(photo)
    if mask is None or not mask.any():
        mask = compute_object_mask(photo)
    left, top, width, height = cv2.boundingRect(_add_omitted_parts(photo, mask).astype(np.uint8))
    extent_ratios = np.divide((height, width), mask.shape)
    if extent_ratios.max() >= MIN_CROP_EXTENT_RATIO and extent_ratios.prod() >= MIN_CROP_AREA_RATIO:
        left, top, (height, width) = 0, 0, mask.shape
    margin = MAX_PHOTO_SIDE_PX // 2
    photo = cv2.copyMakeBorder(photo, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
    box = np.array([[left, top, left + width, top + height]]) + margin
    return Example(extract_crops(photo, box)[0], label, is_user_labeled=True, aspect=width / height)


def _add_omitted_parts(photo: Image, mask: Array) -> Array:
    """If `mask`'s bounding box excludes strong edges, add all edges that are connected to `mask`.

    Where the background varies, segmentation by color retains only the part of an object that has
    the most contrast.
    """
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    is_margin, kernel = np.ones(mask.shape, bool), np.ones((3, 3))
    is_margin[max(top - 2, 0) : top + height + 2, max(left - 2, 0) : left + width + 2] = False
    if not is_margin.any():
        return mask
    smoothed = cv2.GaussianBlur(photo.astype(np.float32), (0, 0), 1)
    gradient = np.hypot(*np.gradient(smoothed, axis=(0, 1))).max(2)
    is_outline = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_GRADIENT, kernel) > 0
    outline_gradient = np.median(gradient[is_outline])
    if np.percentile(gradient[is_margin], 99) < STRONG_EDGE_RATIO * outline_gradient:
        return mask
    threshold = max(WEAK_EDGE_RATIO * outline_gradient, MIN_EDGE_SNR * np.median(gradient[~mask]))
    _, components = cv2.connectedComponents((mask | (gradient > threshold)).astype(np.uint8))
    is_connected = np.isin(components, components[mask]).astype(np.uint8)
    return mask | (cv2.erode(is_connected, kernel) > 0)  # Smoothing has widened each edge.


def downscale_photo(photo: Image) -> Image:
    return downscale_image(
        photo, min(1, max(MAX_PHOTO_SIDE_PX / max(photo.shape[:2]), 2 / min(photo.shape[:2])))
    )


def compute_object_mask(image: Image) -> Array:
    """A boolean mask of the image without its background, if that has a uniform color."""
    is_border = np.ones(image.shape[:2], bool)
    is_border[1:-1, 1:-1] = False
    background_color = np.median(image[is_border], 0)
    low, high = (
        np.floor(background_color - BACKGROUND_COLOR_TOLERANCE + 1),
        np.ceil(background_color + BACKGROUND_COLOR_TOLERANCE - 1),
    )
    is_background_color = cv2.inRange(image, low, high) > 0
    if is_background_color[is_border].mean() < MIN_UNIFORM_BORDER_RATIO:
        return np.ones_like(is_background_color)
    _, component_labels = cv2.connectedComponents(
        is_background_color.astype(np.uint8), connectivity=4
    )
    mask = ~np.isin(component_labels, component_labels[is_border & is_background_color])
    mask = cv2.medianBlur(mask.astype(np.uint8), 3) > 0
    return mask if mask.mean() > 0.005 else np.ones_like(mask)
