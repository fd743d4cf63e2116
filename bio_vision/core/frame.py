"""A frame with the downscaled copies that the fast path reads, whatever the camera's resolution."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Image

MAX_BASE_AREA = 1280 * 800
MAX_WORK_AREA = 480 * 360
MAX_STREAM_GAP_S = 5.0


@dataclass(frozen=True)
class PreprocessedFrame:
    """Boxes are always in the pixels of `image`; each copy has its scale factor."""

    image: Image
    stamp: float
    base_image: Image
    """`image`, halved until it has at most MAX_BASE_AREA pixels."""
    base_scale: float
    pyramid: tuple[Array, ...]
    """Gray copies of `base_image`, each half the size of the one before."""
    work_level: int
    """The first level of `pyramid` with at most MAX_WORK_AREA pixels."""

    @classmethod
    def from_image(cls, image: Image, stamp: float) -> Self:
        base_scale = 0.5 ** _count_halvings(image, MAX_BASE_AREA)
        base_image = downscale_image(image, base_scale)
        work_level = _count_halvings(base_image, MAX_WORK_AREA)
        pyramid = [cv2.cvtColor(base_image, cv2.COLOR_BGR2GRAY)]
        for _ in range(work_level + 2):
            pyramid.append(downscale_image(pyramid[-1], 0.5))
        return cls(image, stamp, base_image, base_scale, tuple(pyramid), work_level)

    def detach_image(self) -> Self:
        """A copy to store, which shares no memory with the caller's full-size image."""
        placeholder = np.broadcast_to(np.uint8(0), self.image.shape)
        return replace(self, image=placeholder, base_image=self.base_image.copy())

    @property
    def image_size(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]

    @property
    def gray(self) -> Array:
        """The work level of `pyramid`."""
        return self.pyramid[self.work_level]

    @property
    def work_scale(self) -> float:
        return self.base_scale * 0.5**self.work_level

    @property
    def work_size(self) -> tuple[int, int]:
        return self.gray.shape[1], self.gray.shape[0]

    @cached_property
    def ycrcb(self) -> Image:
        """The color image at the work level."""
        work_image = downscale_image(self.base_image, 0.5**self.work_level)
        return cv2.cvtColor(work_image, cv2.COLOR_BGR2YCrCb)


def is_stream_continuous(
    last_stamp: float, last_size: tuple[int, ...], stamp: float, size: tuple[int, ...]
) -> bool:
    """False after a rewind, a gap above MAX_STREAM_GAP_S or a change of resolution."""
    return size == last_size and 0 <= stamp - last_stamp <= MAX_STREAM_GAP_S


def downscale_image(image: Image, scale: float) -> Image:
    # Area averaging is fast only for halving, and the linear step that follows hardly aliases.
    while scale <= 0.5:
        height, width = image.shape[:2]
        if min(height, width) < 2:
            return image
        even_image = image[: height // 2 * 2, : width // 2 * 2]
        image = cv2.resize(even_image, (width // 2, height // 2), interpolation=cv2.INTER_AREA)
        scale *= 2
    return image if scale == 1 else cv2.resize(image, None, fx=scale, fy=scale)


def _count_halvings(image: Image, max_area: int) -> int:
    return max(int(np.ceil(np.log2(image.shape[0] * image.shape[1] / max_area) / 2)), 0)


class SampleGrid:
    """The same lattice of points in each of many boxes, so that all are read in one operation."""

    def __init__(self, boxes: Array, columns: int, rows: int, size: tuple[int, int]) -> None:
        left, top, right, bottom = boxes.T[:, :, None]
        self.x = left + (right - left) * ((np.arange(columns, dtype=np.float32) + 0.5) / columns)
        self.y = top + (bottom - top) * ((np.arange(rows, dtype=np.float32) + 0.5) / rows)
        self._size = width, height = size
        self._columns = np.minimum(np.maximum(self.x.astype(int), 0), width - 1)[:, None]
        self._rows = np.minimum(np.maximum(self.y.astype(int), 0), height - 1)[:, :, None]

    @property
    def in_image(self) -> Array:
        return self.within(np.array([0, 0, *self._size]))

    def within(self, boxes: Array) -> Array:
        """Which points lie in the corresponding row of `boxes`."""
        left, top, right, bottom = boxes.T[..., None]
        in_rows = (self.y >= top) & (self.y < bottom)
        return in_rows[:, :, None] & ((self.x >= left) & (self.x < right))[:, None]

    def read(self, plane: Array) -> Array:
        """Boxes x rows x columns, and channels if `plane` has them."""
        return plane[self._rows, self._columns]
