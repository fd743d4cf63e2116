"""The glimpse: three concentric windows of a view, each resized to the size of the smallest."""

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Image
from bio_vision.sim.cube.orbit import VIEW_SIZE

WINDOW_SIZES_PX = (16, 32, 50)
GLIMPSE_SIZE_PX = WINDOW_SIZES_PX[0]


def get_windows(height: int, width: int) -> list[tuple[int, int, int]]:
    """Return (top, left, size) of each window, in pixels of a `height` x `width` view."""
    return [((height - size) // 2, (width - size) // 2, size) for size in WINDOW_SIZES_PX]


def image_to_view(image: Image, channels: int) -> Array:
    """Convert a BGR camera image to the scale and channel count of the training views."""
    scale = VIEW_SIZE[0] / min(image.shape[:2])
    view = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return view if channels == 3 else cv2.cvtColor(view, cv2.COLOR_BGR2GRAY)[..., None]


def extract_glimpses(views: Array) -> Array:
    """Convert (N, H, W, C) views to (N, 16, 16, 3C) glimpses, the smallest window first."""
    count, height, width, channels = views.shape
    # One resize call handles all views, stacked vertically. No output pixel spans two views.
    windows = [
        cv2.resize(
            views[:, top : top + size, left : left + size].reshape(-1, size, channels),
            (GLIMPSE_SIZE_PX, GLIMPSE_SIZE_PX * count),
            interpolation=cv2.INTER_AREA,
        )
        for top, left, size in get_windows(height, width)
    ]
    return np.reshape(cv2.merge(windows), (count, GLIMPSE_SIZE_PX, GLIMPSE_SIZE_PX, -1))


def tile_glimpse(glimpse: Array) -> Image:
    """Return the three windows of one glimpse as a (16, 48, 3) BGR image."""
    row = np.hstack(np.split(glimpse, len(WINDOW_SIZES_PX), axis=-1))
    return np.broadcast_to(row, (*row.shape[:2], 3)).copy()
