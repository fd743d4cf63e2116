"""Optical flow of boxes."""

import cv2
import numpy as np
from skimage.data import coffee

from bio_vision.core.boxes import compute_sizes
from bio_vision.core.frame import PreprocessedFrame
from bio_vision.vap.attention.config import AttentionConfig
from bio_vision.vap.attention.optical_flow import GRID_SIDE, track_boxes


def test_box_of_a_turning_object_narrows_at_constant_height():
    image, boxes = coffee(), np.array([[200.0, 100, 400, 300]])
    narrowed = cv2.warpAffine(image, np.array([[0.96, 0, 12], [0, 1, 0]]), (600, 400))
    moved_boxes, _ = track_boxes(
        PreprocessedFrame.from_image(image, 0),
        PreprocessedFrame.from_image(narrowed, 0.1),
        boxes,
        boxes,
        point_weights=np.ones((1, GRID_SIDE**2)),
        rival_shifts=np.zeros((1, GRID_SIDE**2, 2)),
        background_shifts=np.zeros((1, 2)),
        config=AttentionConfig(),
    )
    [[width, height]] = compute_sizes(moved_boxes)
    assert width < 196 and height > 198
