"""The image regions that the `ignore` setting excludes."""

import numpy as np

from bio_vision.core.arrays import Array, Image
from bio_vision.core.boxes import boxes_to_slices, compute_ioa
from bio_vision.core.errors import InputError

FILL_LEVEL = 128


class IgnoreMask:
    def __init__(self, text: str) -> None:
        """`text` is the value of the `ignore` setting."""
        parts = filter(None, map(str.strip, text.split(";")))
        self._unit_boxes = np.array([_parse_region(part) for part in parts]).reshape(-1, 4)

    def apply(self, image: Image) -> Image:
        """The image with the regions filled, so that no network or memory receives their pixels."""
        if not len(self._unit_boxes):
            return image
        size, image = (image.shape[1], image.shape[0]), image.copy()
        for region in boxes_to_slices(self._unit_boxes * np.tile(size, 2), size):
            image[region] = FILL_LEVEL
        return image

    def contains_boxes(self, boxes: Array, image_size: tuple[int, int]) -> Array:
        """Which boxes have more than half of their area in the regions."""
        return compute_ioa(boxes, self._unit_boxes * np.tile(image_size, 2)).sum(1) > 0.5


def _parse_region(text: str) -> tuple[float, ...]:
    try:
        left, top, right, bottom = map(float, text.replace(",", " ").split())
    except ValueError:
        raise InputError(
            f"ignore: {text!r} is not four numbers: left, top, right, bottom"
        ) from None
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise InputError(
            f"ignore: {text!r} must be fractions of the image from 0 to 1, "
            "with left below right and top below bottom"
        )
    return left, top, right, bottom
