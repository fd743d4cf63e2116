"""Box geometry. A box is a row of left, top, right, bottom."""

import numpy as np

from bio_vision.core.arrays import Array


def compute_sizes(boxes: Array) -> Array:
    """Width and height."""
    return boxes[..., 2:] - boxes[..., :2]


def compute_centers(boxes: Array) -> Array:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def compute_areas(boxes: Array) -> Array:
    sizes = np.maximum(compute_sizes(boxes), 0)
    return sizes[..., 0] * sizes[..., 1]


def compute_mean_sides(boxes: Array) -> Array:
    """The geometric mean of width and height, at least 1."""
    return np.sqrt(np.maximum(compute_areas(boxes), 1))


def build_boxes(centers: Array, sizes: Array) -> Array:
    return np.concatenate([centers - sizes / 2, centers + sizes / 2], -1)


def pad_boxes(boxes: Array, margin_ratio: Array | float) -> Array:
    """Add a margin of `margin_ratio` times each box's mean side to all four edges."""
    margins = (margin_ratio * np.sqrt(compute_areas(boxes)))[..., None]
    return build_boxes(compute_centers(boxes), compute_sizes(boxes) + 2 * margins)


def compute_extents(boxes: Array) -> Array:
    """Width, height, width, height: the side length that scales each coordinate."""
    sizes = compute_sizes(boxes)
    return np.concatenate([sizes, sizes], -1)


def clip_boxes(boxes: Array, image_size: Array | tuple[int, int]) -> Array:
    width, height = image_size
    return np.minimum(np.maximum(boxes, 0), np.array([width, height] * 2, boxes.dtype))


def boxes_to_slices(boxes: Array, image_size: Array | tuple[int, int]) -> list[tuple[slice, slice]]:
    """Each box as an image index that selects at least one pixel."""
    last = np.array(image_size, int) - 1
    start = np.clip(np.rint(boxes[:, :2]).astype(int), 0, last)
    end = np.maximum(np.rint(boxes[:, 2:]).astype(int), start + 1)
    return [np.s_[y:b, x:r] for (x, y), (r, b) in zip(start.tolist(), end.tolist(), strict=True)]


def compute_intersections(a: Array, b: Array) -> Array:
    width = np.minimum(a[:, None, 2], b[:, 2]) - np.maximum(a[:, None, 0], b[:, 0])
    height = np.minimum(a[:, None, 3], b[:, 3]) - np.maximum(a[:, None, 1], b[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def compute_iou(a: Array, b: Array) -> Array:
    intersections = compute_intersections(a, b)
    unions = compute_areas(a)[:, None] + compute_areas(b) - intersections
    return intersections / np.maximum(unions, 1e-6)


def compute_ioa(a: Array, b: Array) -> Array:
    """The fraction of each box of `a` that lies in each box of `b`."""
    return compute_intersections(a, b) / np.maximum(compute_areas(a)[:, None], 1e-6)


def compute_nesting(a: Array, b: Array) -> Array:
    """For each pair of boxes, the fraction of the smaller one that lies in the larger."""
    return np.maximum(compute_ioa(a, b), compute_ioa(b, a).T)


def suppress_non_maxima(scores: Array, overlaps: Array) -> Array:
    """Indices of the rows that overlap no retained row with a higher score, best first."""
    retained: list[int] = []
    is_suppressed = np.zeros(len(scores), bool)
    for row in np.argsort(-scores, kind="stable").tolist():
        if not is_suppressed[row]:
            retained.append(row)
            is_suppressed |= overlaps[:, row]
    return np.array(retained, int)


def warp_boxes_clamped(boxes: Array, homography: Array, image_size: tuple[int, int]) -> Array:
    """As `warp_boxes`, but only translates far outside the image, where a box could invert."""
    limits = np.array(image_size * 2)
    clamped = boxes.clip(-limits, 2 * limits)
    return (warp_boxes(clamped, homography) + (boxes - clamped)).astype(np.float32)


def warp_boxes(boxes: Array, homography: Array) -> Array:
    """Transform boxes by the midpoints of their edges."""
    left, top, right, bottom = boxes.T
    x, y = compute_centers(boxes).T
    points = np.stack([[left, x, right, x], [y, top, y, bottom], np.ones((4, len(boxes)))], -1)
    warped = points @ homography.T
    return (warped[[0, 1, 2, 3], :, [0, 1, 0, 1]] / warped[..., 2]).T.astype(np.float32)
