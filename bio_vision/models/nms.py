"""Reduces a network's candidate boxes to one for each object."""

import cv2
import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import compute_iou, compute_sizes

CROSS_CLASS_IOU = 0.85
"""Boxes of different classes that overlap more are one object with two candidate classes."""


def apply_nms(boxes: Array, scores: Array, same_class_iou: float) -> tuple[Array, Array]:
    """The best box of each object, in order of score, with the best score of each of its classes.

    Args:
        boxes: (N, 4) xyxy pixels.
        scores: (N, C) class scores.
        same_class_iou: Boxes with the same top class that overlap more are one object.
    """
    rectangles = np.hstack([boxes[:, :2], compute_sizes(boxes)]).tolist()
    top_scores, top_classes = scores.max(1).tolist(), scores.argmax(1).tolist()
    indices = np.array(
        cv2.dnn.NMSBoxesBatched(rectangles, top_scores, top_classes, 0, same_class_iou), np.intp
    )
    boxes, scores = boxes[indices], scores[indices]
    is_kept = np.ones(len(boxes), bool)
    for better, worse in np.argwhere(np.triu(compute_iou(boxes, boxes) > CROSS_CLASS_IOU, 1)):
        if is_kept[better] and is_kept[worse]:
            is_kept[worse] = False
            scores[better] = np.maximum(scores[better], scores[worse])
    return boxes[is_kept], scores[is_kept]
