"""Converts a detector's raw scores to probabilities, so that they mean the same for every model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from bio_vision.core.arrays import Array

MIN_PROBABILITY = 0.05
"""Detections with a lower calibrated score are dropped."""

type HeadFamily = Literal["dense_sigmoid", "end_to_end_sigmoid", "query_softmax", "other"]


@dataclass(frozen=True)
class Calibration:
    """Platt scaling: a linear map from the logit of a raw score to that of a probability."""

    midpoint: float
    """The raw score at which half of the boxes are real objects."""
    slope: float

    @property
    def min_raw_score(self) -> float:
        """The raw score that calibrates to `MIN_PROBABILITY`."""
        return float(expit(logit(self.midpoint) + logit(MIN_PROBABILITY) / self.slope))

    def calibrate_scores(self, raw_scores: Array) -> Array:
        """Calibrates (N, C) class scores.

        A row's maximum becomes the probability that its box is a real object. The other classes
        keep their ratio to it, as far as a row sum of at most 1 allows.
        """
        rows, top_classes = np.arange(len(raw_scores)), raw_scores.argmax(1)
        top_scores = raw_scores[rows, top_classes].astype(float).clip(1e-6, 1 - 1e-6)
        probabilities = expit(self.slope * (logit(top_scores) - logit(self.midpoint)))
        scores = raw_scores * (probabilities / top_scores)[:, None]
        scores[rows, top_classes] = 0
        scores /= np.maximum(scores.sum(1) / np.maximum(1 - probabilities, 1e-9), 1)[:, None]
        scores[rows, top_classes] = probabilities
        return scores.astype(np.float32)


# `python -m benchmarks.models.detectors` fits these.
CALIBRATIONS: dict[HeadFamily, Calibration] = {
    "dense_sigmoid": Calibration(midpoint=0.28, slope=1.47),  # Fitted on YOLO11n.
    "end_to_end_sigmoid": Calibration(midpoint=0.15, slope=1.16),  # Fitted on YOLO26n.
    "query_softmax": Calibration(midpoint=0.92, slope=1.14),  # Fitted on DETR.
    "other": Calibration(midpoint=0.5, slope=1.0),  # Not fitted: scores are left as they are.
}
