"""What a yolo_ros user runs: YOLO on every frame, then BoT-SORT for each class of interest.

It uses none of bio_vision's detector code, so a change to that cannot move the baseline.
"""

import ast
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import supervision
from trackers import BoTSORTTracker

from benchmarks.clips import MERGED_LABELS
from bio_vision.core.arrays import Array, Image
from bio_vision.core.records import Track
from bio_vision.models.openvino_core import get_core

INPUT_PX = 640
MIN_SCORE = 0.1
NMS_IOU = 0.7
TRACKER_THRESHOLD = 0.45


class YoloBotSort:
    def __init__(self, onnx_path: Path, rate_hz: float, labels: Iterable[str]) -> None:
        model = get_core().read_model(onnx_path)
        names = ast.literal_eval(model.get_rt_info(["framework", "names"]).astype(str))
        self._labels = np.array([MERGED_LABELS.get(name, name) for name in names.values()])
        options = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
        self._request = get_core().compile_model(model, "CPU", options).create_infer_request()
        self._trackers = {
            label: BoTSORTTracker(
                frame_rate=rate_hz,
                track_activation_threshold=TRACKER_THRESHOLD,
                high_conf_det_threshold=TRACKER_THRESHOLD,
            )
            for label in labels
        }

    def update(self, image: Image, stamp: float) -> list[Track]:
        boxes, scores, labels = self._detect_objects(image)
        tracks = []
        for label, tracker in self._trackers.items():
            rows = labels == label
            tracked = tracker.update(
                supervision.Detections(boxes[rows], confidence=scores[rows]), image
            )
            for track_id, (left, top, right, bottom) in zip(
                tracked.tracker_id.tolist(), tracked.xyxy.tolist(), strict=True
            ):
                if track_id >= 0:
                    tracks.append(
                        Track(track_id, label, 1.0, (left, top, right - left, bottom - top))
                    )
        return tracks

    def _detect_objects(self, image: Image) -> tuple[Array, Array, Array]:
        height, width = image.shape[:2]
        scale = INPUT_PX / max(height, width)
        scaled_width, scaled_height = round(width * scale), round(height * scale)
        left, top = (INPUT_PX - scaled_width) // 2, (INPUT_PX - scaled_height) // 2
        canvas = np.full((INPUT_PX, INPUT_PX, 3), 114, np.uint8)
        scaled_image = cv2.resize(image, (scaled_width, scaled_height))
        canvas[top : top + scaled_height, left : left + scaled_width] = scaled_image
        output = self._request.infer([cv2.dnn.blobFromImage(canvas, 1 / 255, swapRB=True)])[0][0]
        rows = output[:, output[4:].max(0) > MIN_SCORE].T
        scores, classes = rows[:, 4:].max(1), rows[:, 4:].argmax(1)
        corners = (rows[:, :2] - rows[:, 2:4] / 2 - (left, top)) / scale
        sizes = rows[:, 2:4] / scale
        rectangles = np.hstack([corners, sizes]).tolist()
        indices = cv2.dnn.NMSBoxesBatched(
            rectangles, scores.tolist(), classes.tolist(), MIN_SCORE, NMS_IOU
        )
        indices = np.array(indices, int)
        boxes = np.hstack([corners, corners + sizes]).clip(0, (width, height) * 2)
        return boxes[indices], scores[indices], self._labels[classes[indices]]
