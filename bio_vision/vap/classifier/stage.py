"""The bottom-up classifier (VAP, section 4.6): CNN features of each crop into a kernel SVM."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bio_vision.core.arrays import Array, Floats, Image
from bio_vision.core.records import CROP_SIZE, MAX_LIVE_CROP_COUNT, Labels, Observations
from bio_vision.core.scores import renormalize_scores
from bio_vision.models.features import FeatureNetwork
from bio_vision.vap.classifier.features import FeatureSettings, extract_features
from bio_vision.vap.classifier.gist import Gist
from bio_vision.vap.classifier.seeds import load_seeds
from bio_vision.vap.classifier.svm import BACKGROUND_CLASS, Svm, SvmPrediction

SEED_WEIGHT = 0.25
"""The SVM's weight on a crop that resembles no site example."""
SITE_WEIGHT = 0.8
"""The SVM's weight on a crop that matches a site example and has no detector score."""
SITE_GAIN = 8.0
"""How strongly a match with a site example multiplies that class's detector score."""
MIN_AMBIGUOUS_SCORE = 0.1
"""A box is ambiguous if its classes other than the best sum to more than this."""


class Classifier:
    def __init__(self, settings: FeatureSettings, labels: Labels) -> None:
        self._network = FeatureNetwork(settings.feature_network, settings.device)
        seeds = load_seeds(settings.feature_network, labels)
        self.svm = seeds.svm if seeds else Svm.empty()

    def set_svm(self, svm: Svm) -> None:
        self.svm = svm

    def warm_up(self) -> None:
        """Run each batch size once, so that the slow first calls do not delay a live frame."""
        max_crop_count = MAX_LIVE_CROP_COUNT + 1  # A saccade adds one crop.
        crops = np.zeros((max_crop_count, CROP_SIZE, CROP_SIZE, 3), np.uint8)
        for count in range(1, len(crops) + 1):
            self._network(crops[:count])
        self._gist(crops[:1])

    def update(self, proposals: Observations, crops: Image) -> Observations:
        """Add the SVM's and the gist's outputs to the proposals that have a crop."""
        rows = np.flatnonzero(proposals.crop_index >= 0)
        if not len(rows):
            return proposals
        crops = crops[proposals.crop_index[rows]]
        updates: dict[str, Array] = {}
        scores = proposals.scores[rows]
        if self.svm.is_fitted:
            prediction = self.svm.predict(self.svm.project(extract_features(self._network, crops)))
            scores = fuse_scores(scores, prediction, self.svm.classes)
            is_object = self.svm.classes != BACKGROUND_CLASS
            site_scores = prediction.site_similarity * prediction.probabilities * is_object
            # The probability times the root of the similarity, so that a new view scores too.
            detection_scores = np.sqrt(site_scores * prediction.probabilities)
            updates = {
                "site_class": self.svm.classes[detection_scores.argmax(1)],
                "site_score": detection_scores.max(1),
                "scores": scores,
                "bottom_up_scores": scores,
                "svm_class": prediction.classes,
                "svm_margin": prediction.margin,
                "svm_distance": prediction.distance,
                "site_confidence": (site_scores * self.svm.site_coverage).max(1),
            }
        # The gist only redistributes scores between classes, so it runs on ambiguous boxes alone.
        is_ambiguous = scores.sum(1) - scores.max(1) > MIN_AMBIGUOUS_SCORE
        if is_ambiguous.any():
            updates["natural_probability"] = proposals.natural_probability[rows]
            updates["natural_probability"][is_ambiguous] = self._gist(crops[is_ambiguous])
        columns = {name: getattr(proposals, name).copy() for name in updates}
        for name, values in updates.items():
            columns[name][rows] = values
        return replace(proposals, **columns)

    @cached_property
    def _gist(self) -> Gist:
        return Gist()


def fuse_scores(detector_scores: Floats, prediction: SvmPrediction, classes: Floats) -> Floats:
    """Combine the detector's class scores with the SVM's prediction.

    The SVM redistributes a row's score between classes and preserves its sum. On a box without
    detector scores (motion or a saccade) it supplies the scores. Its weight grows with the crop's
    similarity to this site's examples.
    """
    is_object = classes != BACKGROUND_CLASS
    columns = classes[is_object].astype(int)
    probabilities = prediction.probabilities[:, is_object]
    site_similarity = prediction.site_similarity[:, is_object]
    svm_class_scores = detector_scores[:, columns]
    scores = detector_scores.copy()
    # The seeds redistribute only among their own classes; site examples among all classes.
    scores[:, columns] = renormalize_scores(
        svm_class_scores, svm_class_scores * (1 + SEED_WEIGHT * (2 * probabilities - 1))
    )
    scores[:, columns] *= 1 + SITE_GAIN * site_similarity * probabilities
    scores = renormalize_scores(detector_scores, scores)
    unscored_rows = np.flatnonzero(~detector_scores.any(1))
    # Site background has high similarity too, so similarity counts only above probability 0.5.
    certainty = (2 * probabilities - 1).clip(0)
    weight = SEED_WEIGHT + (SITE_WEIGHT - SEED_WEIGHT) * site_similarity * certainty
    scores[np.ix_(unscored_rows, columns)] = (weight * probabilities)[unscored_rows]
    return scores
