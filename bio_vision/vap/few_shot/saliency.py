"""Class-agnostic proposals: regions whose color is rare along the image's border."""

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from bio_vision.core.arrays import Array
from bio_vision.core.frame import PreprocessedFrame

MAP_AREA = 64 * 48
CHANNEL_WEIGHTS = np.array([0.5, 1, 1], np.float32)
"""Of Y, Cr and Cb. Shadows change Y alone."""
BORDER_QUANTILE = 0.1
"""A color is background if this fraction of the border resembles it."""
MIN_COLOR_DISTANCE = 15
MIN_AREA_RATIO = 0.004
MAX_BOX_COUNT = 3


def find_salient_boxes(frame: PreprocessedFrame) -> Array:
    """(N, 4) xyxy boxes, largest first. It suits objects on a plain background."""
    width, height = frame.image_size
    size = np.maximum(np.array([width, height]) * np.sqrt(MAP_AREA / width / height), 1).astype(int)
    colors = cv2.resize(frame.ycrcb, size.tolist(), interpolation=cv2.INTER_AREA) * CHANNEL_WEIGHTS
    border = np.vstack([colors[0], colors[-1], colors[:, 0], colors[:, -1]])[::2]
    distances = cdist(colors.reshape(-1, 3), border)
    rank = int(BORDER_QUANTILE * len(border))
    saliency = np.partition(distances, rank)[:, rank].reshape(size[::-1]).astype(np.uint8)
    threshold, _ = cv2.threshold(saliency, 0, 1, cv2.THRESH_OTSU)
    mask = (saliency > max(threshold, MIN_COLOR_DISTANCE)).astype(np.uint8)
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    statistics = cv2.connectedComponentsWithStats(mask)[2][1:]
    statistics = statistics[statistics[:, cv2.CC_STAT_AREA] >= MIN_AREA_RATIO * MAP_AREA]
    statistics = statistics[np.argsort(-statistics[:, cv2.CC_STAT_AREA])[:MAX_BOX_COUNT]]
    boxes = np.hstack([statistics[:, :2], statistics[:, :2] + statistics[:, 2:4]])
    return boxes * np.tile(np.array([width, height]) / size, 2)
