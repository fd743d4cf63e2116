"""The evidence that an object file describes a real object."""

import math

from bio_vision.vap.object_model.config import ObjectModelConfig
from bio_vision.vap.tracker.config import TrackerConfig

MAX_SCORE = 0.995
MAX_PEAK_LOGIT = 2.0


class ExistenceFilter:
    """Detector scores are averaged and not multiplied, because a detector repeats its errors."""

    def __init__(self, config: TrackerConfig, model_config: ObjectModelConfig) -> None:
        self._config, self._model_config = config, model_config
        self._detector_logit = config.miss_logit
        self.motion_evidence = 0.0
        """From 0 to 1: how steadily a motion blob has matched the track while it moved."""
        self.absence_s = 0.0
        """How long the box of an object that was foreground has held only background."""
        self.match_age_s = math.inf
        """The time since the object's own appearance model matched it on foreground."""
        self.hit_count = 0
        self._peak_logit = 0.0
        self.miss_count = 0.0
        """Missed detections since the last hit, each weighted by the track's detectability."""
        self._unobserved_s = 0.0

    @property
    def logit(self) -> float:
        config = self._config
        peak_logit = self._peak_logit if self.hit_count > 1 else 0
        return (
            self._detector_logit
            + config.miss_logit * self.absence_s / config.evidence_time_s
            + config.peak_weight * peak_logit
            + config.motion_logit * self.motion_evidence
        )

    def advance(self, elapsed_s: float, has_moving_blob: bool, is_foreground: bool) -> None:
        self._unobserved_s += elapsed_s
        self.match_age_s += elapsed_s
        rate = 1 - math.exp(-elapsed_s / self._config.evidence_time_s)
        # An object that stops retains its evidence for as long as it differs from the background.
        if has_moving_blob or not is_foreground:
            self.motion_evidence += rate * (has_moving_blob - self.motion_evidence)

    def add_hit(self, score: float, detectability: float) -> None:
        score = min(max(score, 1 - MAX_SCORE), MAX_SCORE)
        logit = math.log(score / (1 - score))
        if not self.hit_count:
            self._detector_logit = logit
        elif logit > self._detector_logit:
            self._detector_logit += self._config.rise_rate * (logit - self._detector_logit)
        else:
            self._lower_logit(logit, detectability)
        self.absence_s = 0.0
        self._peak_logit = min(max(self._peak_logit, self._detector_logit), MAX_PEAK_LOGIT)
        self.hit_count, self.miss_count, self._unobserved_s = self.hit_count + 1, 0, 0

    def add_site_score(self, score: float) -> None:
        """The site model learned from the detector, so this is neither a peak nor a further hit."""
        self._detector_logit = max(self._detector_logit, math.log(score / (1 - score)))
        self.hit_count = max(self.hit_count, 1)

    def add_miss(self, detectability: float) -> None:
        if self.match_age_s < self._model_config.match_timeout_s:
            detectability *= self._model_config.miss_weight
        self._lower_logit(self._config.miss_logit, detectability)
        self.miss_count += detectability
        self._unobserved_s *= 1 - detectability

    def _lower_logit(self, logit: float, weight: float) -> None:
        """Observations in quick succession are correlated, so their weight follows the interval."""
        rate = min(
            1 - math.exp(-self._unobserved_s / self._config.evidence_time_s),
            self._config.max_fall_rate,
        )
        # Motion explains why an object exists that the detector classifies badly.
        rate *= weight * (1 - self.motion_evidence)
        self._detector_logit += rate * min(logit - self._detector_logit, 0)
