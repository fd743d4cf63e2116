"""The sources of detections, which the paper calls saliency: our own network, or another node's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.frame import PreprocessedFrame
from bio_vision.core.records import Labels
from bio_vision.core.worker import BackgroundWorker
from bio_vision.models.detector import Detector
from bio_vision.models.detector_profile import DetectorProfile
from bio_vision.vap.attention.detector_input import InputLayout

MAX_EXTERNAL_LATENCY_S = 3.0


@dataclass(frozen=True)
class DetectionResult:
    stamp: float
    """That of the frame in which the boxes were detected."""
    boxes: Array
    scores: Array
    pixel_sizes: Array
    """For each box, the image pixels in one pixel of the network's input; 0 if unknown."""
    layout: InputLayout | None
    """None for the whole frame at an unknown scale."""


class DetectionSource(Protocol):
    labels: Labels
    profile: DetectorProfile | None
    """None for a detector that takes only whole frames."""

    @property
    def is_busy(self) -> bool: ...

    def needs_history(self, stamp: float) -> bool:
        """Whether a result that comes later may refer to the frame with this stamp."""

    def request_detection(self, frame: PreprocessedFrame, layout: InputLayout | None) -> None: ...

    def collect_result(self, stamp: float) -> DetectionResult | None:
        """A result that has arrived by the frame with this stamp, once."""


class LocalDetector:
    """Runs the network in a background thread."""

    def __init__(self, detector: Detector, lockstep: bool) -> None:
        self._detector = detector
        self.labels = detector.labels
        self.profile: DetectorProfile | None = detector.profile
        # At a lower priority, other busy processes would delay results until they are useless.
        self._worker: BackgroundWorker[DetectionResult] = BackgroundWorker(lockstep, niceness=0)
        self._request_stamp = 0.0

    @property
    def is_busy(self) -> bool:
        return self._worker.is_busy

    def needs_history(self, stamp: float) -> bool:
        return self.is_busy and stamp >= self._request_stamp

    def request_detection(self, frame: PreprocessedFrame, layout: InputLayout | None) -> None:
        assert layout is not None
        self._request_stamp, pixels = frame.stamp, layout.render(frame.image)

        def detect_objects() -> DetectionResult:
            detections = self._detector.detect(pixels)
            boxes, indices, scales = layout.map_boxes(detections.boxes, frame.image_size)
            scores = detections.scores[indices]
            return DetectionResult(frame.stamp, boxes, scores, 1 / scales, layout)

        self._worker.start(detect_objects)

    def collect_result(self, stamp: float) -> DetectionResult | None:
        return self._worker.collect()


class ExternalDetector:
    """A detector in another node. It may read every frame, or only the requested ones."""

    is_busy = False

    def __init__(self, labels: Labels, send_request: Callable[[], None]) -> None:
        self.labels, self._send_request = labels, send_request
        self.profile: DetectorProfile | None = None
        self._result: DetectionResult | None = None
        self._latest_stamp = 0.0

    def add_detections(self, stamp: float, boxes: Array, scores: Array) -> None:
        """Accept the detections of the image with this stamp."""
        self._result = DetectionResult(stamp, boxes, scores, np.zeros(len(boxes)), None)

    def needs_history(self, stamp: float) -> bool:
        return self._latest_stamp - stamp <= MAX_EXTERNAL_LATENCY_S

    def request_detection(self, frame: PreprocessedFrame, layout: InputLayout | None) -> None:
        self._send_request()

    def collect_result(self, stamp: float) -> DetectionResult | None:
        result, self._result, self._latest_stamp = self._result, None, stamp
        is_recent = result is not None and abs(stamp - result.stamp) <= MAX_EXTERNAL_LATENCY_S
        return result if is_recent else None
