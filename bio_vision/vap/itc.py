"""The inferotemporal cortex (VAP, section 4.4): applies top-down priors to class scores.

Both rules redistribute scores between classes and preserve each row's sum, so context can change
an object's class but not its existence probability.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from bio_vision.core.arrays import Array, Floats
from bio_vision.core.boxes import compute_iou
from bio_vision.core.labels import get_naturalness
from bio_vision.core.records import Labels, Observations
from bio_vision.core.scores import renormalize_scores
from bio_vision.core.setting_field import SettingGroup, setting
from bio_vision.vap.context.cooccurrence import CooccurrenceTable
from bio_vision.vap.context.stage import Expectation

SAME_OBJECT_IOU = 0.3
MAX_PROBABILITY_RATIO = 10.0
EPSILON = 1e-12


class ItcSettings(SettingGroup):
    itc_rule: Literal["ratio", "paper"] = setting(
        "ratio",
        "ratio multiplies each score by the ratio of its class's probability in this "
        "context to its overall probability. paper adds the correction of the paper's equation 3.",
    )
    scene_weight: float = setting(1.5, "Weight of the scene prior.", low=0, high=4)
    company_weight: float = setting(
        0.25, "Weight of the prior from co-occurring objects.", low=0, high=4
    )
    gist_weight: float = setting(0.25, "Weight of the gist prior.", low=0, high=4)
    ambiguity_center: float = setting(
        1 / 5, "The score that context changes most (mu in equation 1).", low=0, high=1
    )
    ambiguity_width: float = setting(
        1 / 3, "The width of the score range that context changes (sigma).", low=0.01
    )
    itc_gain: float = setting(0.15, "Paper rule: the largest correction (a).", low=0, high=1)
    itc_sharpness: float = setting(10.0, "Paper rule: the slope of the sign (b).", low=0)
    neutral_presence: float = setting(
        1 / 8,
        "Paper rule: a class with a lower probability of presence is penalized (c).",
        low=0,
        high=1,
    )
    itc_min_support: float = setting(
        0.02, "Paper rule: a score below this is never raised. The paper has 0.", low=0, high=1
    )


@dataclass(frozen=True)
class Prior:
    """The prediction of one source of context. Arrays have a row for each box, or one for all."""

    conditional: Array
    """P(class is present | context)."""
    marginal: Array
    """P(class is present)."""
    confidence: Array
    """From 0, where the source has no information on the class, to 1."""
    weight: float = 1.0


def compute_ambiguity(scores: Array, settings: ItcSettings) -> Array:
    """Equation 1, before its gain."""
    return np.exp(-0.5 * ((scores - settings.ambiguity_center) / settings.ambiguity_width) ** 2)


def compute_direction(conditional: Array, settings: ItcSettings) -> Array:
    """Equation 2."""
    return np.tanh(settings.itc_sharpness * (conditional - settings.neutral_presence))


def compute_correction(scores: Array, prior: Prior, settings: ItcSettings) -> Array:
    """Equation 3: the additive correction of each score by one prior."""
    magnitude = settings.itc_gain * compute_ambiguity(scores, settings)
    return prior.confidence * magnitude * compute_direction(prior.conditional, settings)


def apply_paper_rule(scores: Array, priors: list[Prior], settings: ItcSettings) -> Array:
    corrected = scores + sum(
        prior.weight * compute_correction(scores, prior, settings) for prior in priors
    )
    corrected = np.clip(corrected, 0, np.where(scores >= settings.itc_min_support, 1, scores))
    return np.where(corrected.any(1, keepdims=True), renormalize_scores(scores, corrected), scores)


def apply_ratio_rule(scores: Array, priors: list[Prior], settings: ItcSettings) -> Array:
    """Bayes' rule for a change of prior, with an exponent that falls as the top score rises."""
    max_scores = np.maximum(scores.max(1, keepdims=True), settings.ambiguity_center)
    ambiguity_weight = compute_ambiguity(max_scores, settings)
    for prior in priors:
        probability_ratio = np.clip(
            prior.conditional / prior.marginal, 1 / MAX_PROBABILITY_RATIO, MAX_PROBABILITY_RATIO
        )
        # Classes for which the prior has no confidence keep their scores.
        confidence = prior.confidence.max(1, keepdims=True)
        affected_scores = scores * (prior.confidence / (confidence + EPSILON))
        exponent = prior.weight * confidence * ambiguity_weight
        weights = affected_scores * probability_ratio**exponent
        scores = scores - affected_scores + renormalize_scores(affected_scores, weights)
    return scores


class Itc:
    def __init__(self, settings: ItcSettings, labels: Labels) -> None:
        self._settings = settings
        self._rule = apply_paper_rule if settings.itc_rule == "paper" else apply_ratio_rule
        self._naturalness = get_naturalness(labels)

    def update(self, detections: Observations, expectation: Expectation | None) -> Observations:
        """Return `detections` with the gist, scene and co-occurrence priors applied to `scores`."""
        rows = np.flatnonzero(detections.scores.any(1))
        if not len(rows):
            return detections
        priors = [self._build_gist_prior(detections.natural_probability[rows])]
        if expectation is not None:
            scene = expectation.given_scene
            cooccurring_scores = _compute_cooccurring_scores(detections, rows, expectation)
            priors += [
                Prior(
                    scene.conditional, scene.marginal, scene.confidence, self._settings.scene_weight
                ),
                self._build_cooccurrence_prior(cooccurring_scores, expectation.given_object),
            ]
        priors = [prior for prior in priors if prior.weight and prior.confidence.any()]
        if not priors:
            return detections
        scores = detections.scores.copy()
        scores[rows] = self._rule(scores[rows], priors, self._settings)
        return replace(detections, scores=scores)

    def _build_gist_prior(self, natural_probability: Floats) -> Prior:
        predicted_naturalness = 2 * natural_probability[:, None] - 1
        return Prior(
            conditional=(1 + predicted_naturalness * self._naturalness) / 2,
            marginal=np.array(0.5),
            confidence=np.abs(predicted_naturalness * self._naturalness),
            weight=self._settings.gist_weight,
        )

    def _build_cooccurrence_prior(
        self, cooccurring_scores: Array, table: CooccurrenceTable
    ) -> Prior:
        # Objects in one frame are strongly correlated, so their rows are averaged, not multiplied.
        confidence = cooccurring_scores @ table.confidence
        conditional = (
            cooccurring_scores @ (table.confidence * table.conditional) / (confidence + EPSILON)
        )
        return Prior(
            conditional, table.marginal, np.minimum(confidence, 1), self._settings.company_weight
        )


def _compute_cooccurring_scores(
    detections: Observations, rows: Array, expectation: Expectation
) -> Array:
    """For each of `rows`: the highest score of each class among the frame's other objects."""
    track_ids = detections.track_id
    # A propagated box has no scores in this frame, so its track's scores are used.
    track_scores = (track_ids[:, None] == expectation.track_id) @ expectation.track_scores
    class_scores = np.maximum(detections.scores, track_scores)
    is_other_object = compute_iou(detections.boxes[rows], detections.boxes) < SAME_OBJECT_IOU
    is_other_object &= (track_ids[rows, None] != track_ids) | (track_ids == 0)
    # A box without area has an IoU of 0 with itself.
    is_other_object[np.arange(len(rows)), rows] = False
    return (is_other_object[:, :, None] * class_scores).max(1)
