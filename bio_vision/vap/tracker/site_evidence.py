"""The site model as a detector: its score on a track's crop is evidence that the object exists."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from bio_vision.core.records import UNKNOWN, Observations, ProposalSource
from bio_vision.vap.classifier.svm import BACKGROUND_CLASS
from bio_vision.vap.tracker.object_file import ObjectFile


@dataclass(frozen=True)
class SiteEvidenceConfig:
    min_score: float = 0.2
    """A crop with a lower site score is no evidence."""
    max_score: float = 0.8
    max_overlap: float = 0.3
    """A box of which another object covers more may show that object."""
    min_background_margin: float = 0.5
    """A crop that is background by this margin is a miss, if an earlier crop matched."""
    min_check_hit_count: int = 2
    min_check_score: float = 0.5
    """With these, a track's class from the detector alone checks that from the site model."""
    agreement_rate: float = 0.2
    """The weight of one track in a class's running mean of agreement with the detector."""
    min_agreement: float = 0.6


@dataclass
class _SiteMatch:
    column: int
    is_checked: bool = False


class SiteEvidence:
    """Applies site scores to object files, for the classes on which the detector agrees."""

    def __init__(self, class_count: int) -> None:
        self._config = SiteEvidenceConfig()
        self._agreement = np.ones(class_count)
        self._matches: WeakKeyDictionary[ObjectFile, _SiteMatch] = WeakKeyDictionary()

    def update(self, object_file: ObjectFile, observations: Observations, row: int) -> None:
        """`row` is the object's detection, or its propagated box with a crop."""
        if observations.source[row] == ProposalSource.DETECTOR:
            self._check_class(object_file)
        # Under parallax the background moves too, and the detector's errors on it would persist.
        elif object_file.has_moved and observations.foreground_ratio[row] != UNKNOWN:
            self._add_crop(object_file, observations, row)

    def _add_crop(self, object_file: ObjectFile, observations: Observations, row: int) -> None:
        config, score = self._config, float(observations.site_score[row])
        if object_file.overlap > config.max_overlap:
            return
        if score >= config.min_score:
            column = int(observations.site_class[row])
            self._matches.setdefault(object_file, _SiteMatch(column)).column = column
            class_scores = object_file.class_scores.scores
            is_track_class = class_scores.any() and class_scores.argmax() == column
            if is_track_class and self._agreement[column] >= config.min_agreement:
                object_file.existence.add_site_score(min(score, config.max_score))
        elif (
            object_file in self._matches
            and observations.svm_class[row] == BACKGROUND_CLASS
            and observations.svm_margin[row] >= config.min_background_margin
        ):
            object_file.existence.add_miss(1)

    def _check_class(self, object_file: ObjectFile) -> None:
        config, match = self._config, self._matches.get(object_file)
        if match is None or match.is_checked:
            return
        scores, hit_count = object_file.detector_scores.scores, object_file.existence.hit_count
        if hit_count >= config.min_check_hit_count and scores.max() >= config.min_check_score:
            error = float(scores.argmax() == match.column) - self._agreement[match.column]
            self._agreement[match.column] += config.agreement_rate * error
            match.is_checked = True
