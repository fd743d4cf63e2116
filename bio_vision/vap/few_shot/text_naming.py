"""Names objects by text: SigLIP sees each once or twice, and cheap features retain the name."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import cv2
import numpy as np
from scipy.special import expit

from bio_vision.core.arrays import Array, Floats, Image
from bio_vision.core.boxes import (
    boxes_to_slices,
    clip_boxes,
    compute_areas,
    compute_ioa,
    compute_iou,
    compute_sizes,
    pad_boxes,
)
from bio_vision.core.crops import extract_crops, resize_to_square
from bio_vision.core.frame import PreprocessedFrame
from bio_vision.core.records import Observations, TrackTable
from bio_vision.core.worker import BackgroundWorker
from bio_vision.models.features import FeatureNetwork
from bio_vision.models.image_text import ImageEncoder
from bio_vision.vap.few_shot.config import FewShotSettings, TextConfig
from bio_vision.vap.few_shot.model import FewShotModel
from bio_vision.vap.few_shot.records import SAME_OBJECT_IOU, UserDetection
from bio_vision.vap.few_shot.saliency import find_salient_boxes
from bio_vision.vap.few_shot.text_examples import TextExampleClassifier

CROP_MARGIN_RATIO = 0.1
BORDER_MARGIN_RATIO = 0.02
NESTED_IOA = 0.8
MAX_COVERED_RATIO = 0.1
MIN_VISIBLE_RATIO = 0.5
CONFIDENT_SCORE = 0.5
MARGIN_SLOPE = 2.0
"""Converts the margin of a text's logit to the logit of a probability."""


@dataclass(eq=False)
class _Candidate:
    """An object that is to be named or has been, with or without a track."""

    box: Array
    score: float
    seen_stamp: float
    settled_stamp: float
    """From this time on, the area will have been constant for long enough."""
    settled_area: float
    track_id: int = 0
    attempt_count: int = 0
    attempt_area: float = 0.0
    column: int | None = None
    probability: float = 0.0
    features: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    """Of the crop at the last attempt, or at the last comparison with the examples."""
    verified_stamp: float = -np.inf
    compared_stamp: float = -np.inf
    """Of the last comparison with the examples."""


class TextNamer:
    def __init__(self, settings: FewShotSettings, model: FewShotModel, lockstep: bool) -> None:
        self._settings, self._config = settings, TextConfig()
        self._worker: BackgroundWorker[tuple[_Candidate, Floats]] = BackgroundWorker(lockstep)
        self.reset(model)

    def reset(self, model: FewShotModel) -> None:
        """Forget all objects, for a new stream or new texts."""
        self._model, self._examples = model, TextExampleClassifier(model, self._config)
        self._candidates: list[_Candidate] = []
        self._tokens = float(self._config.burst_call_count)
        self._saliency_stamp: float | None = None

    def update(
        self,
        frame: PreprocessedFrame,
        tracks: TrackTable,
        blobs: Array,
        detections: Observations | None,
    ) -> list[UserDetection]:
        """The named objects for which the tracker is due an observation.

        Args:
            blobs: (N, 4) xyxy boxes of motion.
            detections: The main detector's result for this frame, if it has one.
        """
        config, is_first_frame = self._config, self._saliency_stamp is None
        self._tokens = min(self._tokens + config.calls_per_frame, config.burst_call_count)
        self._follow_tracks(frame, tracks, is_first_frame)
        if detections is not None:
            self._add_boxes(frame.stamp, detections.boxes, detections.scores.max(1))
        if is_first_frame or frame.stamp >= (self._saliency_stamp or 0):
            self._saliency_stamp = frame.stamp + config.saliency_interval_s
            boxes = find_salient_boxes(frame)
            self._add_boxes(frame.stamp, boxes, np.full(len(boxes), config.saliency_score))
        self._collect_result()
        while not self._worker.is_busy and (candidate := self._select(frame, is_first_frame)):
            self._tokens -= 1
            candidate.attempt_count += 1
            candidate.attempt_area = float(compute_areas(candidate.box))
            candidate.features = self._extract_features(frame, candidate.box)
            crop = _extract_square_crop(frame.image, candidate.box)
            self._worker.start(partial(self._embed_crop, candidate, crop))
            self._collect_result()
        self._classify_by_examples(frame)
        self._suppress_parts(frame.stamp)
        return self._report(frame, tracks, blobs, detections is not None)

    def list_named_track_ids(self) -> list[int]:
        return [each.track_id for each in self._candidates if each.column is not None]

    @cached_property
    def _encoder(self) -> ImageEncoder:
        return ImageEncoder(self._settings.text_model, self._settings.device)

    @cached_property
    def _network(self) -> FeatureNetwork:
        return FeatureNetwork(self._settings.feature_network, self._settings.device)

    def _follow_tracks(
        self, frame: PreprocessedFrame, tracks: TrackTable, is_first_frame: bool
    ) -> None:
        """Give each measured track a candidate, and drop the candidates that have timed out."""
        config, stamp = self._config, frame.stamp
        for candidate in self._candidates:
            if candidate.track_id not in tracks.track_id:
                candidate.track_id = 0
        self._candidates = [
            each
            for each in self._candidates
            if each.track_id
            or stamp - each.seen_stamp < config.untracked_timeout_s * bool(each.attempt_count)
            or stamp - each.compared_stamp < config.example_interval_s
        ]
        by_track_id = {each.track_id: each for each in self._candidates}
        boxes = clip_boxes(tracks.boxes, frame.image_size)
        for row in np.flatnonzero(tracks.is_active & (tracks.time_since_update_s == 0)):
            box, track_id = boxes[row], int(tracks.track_id[row])
            area = float(compute_areas(box))
            known = by_track_id.get(track_id) or self._find_candidate(box, is_untracked=True)
            if known is None:
                settled_stamp = stamp + config.settling_time_s * (not is_first_frame)
                known = _Candidate(box, 0, stamp, settled_stamp, area)
                self._candidates.append(known)
            known.box, known.track_id, known.seen_stamp = box, track_id, stamp
            known.score = max(float(tracks.scores[row].max()), config.saliency_score)
            if max(area, known.settled_area) > config.size_change_ratio * min(
                area, known.settled_area
            ):
                known.settled_stamp, known.settled_area = stamp + config.settling_time_s, area

    def _add_boxes(self, stamp: float, boxes: Array, scores: Array) -> None:
        updated: set[_Candidate] = set()
        for row in np.argsort(-scores):
            box, score = boxes[row], float(scores[row])
            if (candidate := self._find_candidate(box)) is None:
                candidate = _Candidate(box, score, stamp, stamp, float(compute_areas(box)))
                self._candidates.append(candidate)
            elif candidate not in updated and (
                score != self._config.saliency_score or candidate.seen_stamp < stamp
            ):
                candidate.box, candidate.seen_stamp = box, stamp
            candidate.score = max(candidate.score, score)
            updated.add(candidate)

    def _find_candidate(self, box: Array, is_untracked: bool = False) -> _Candidate | None:
        candidates = [each for each in self._candidates if not (is_untracked and each.track_id)]
        iou = compute_iou(box[None], _stack_boxes(candidates))[0]
        return candidates[iou.argmax()] if iou.max(initial=0) >= SAME_OBJECT_IOU else None

    def _select(self, frame: PreprocessedFrame, is_first_frame: bool) -> _Candidate | None:
        """The candidate that the encoder is to see next, if the budget allows one."""
        config = self._config
        if self._tokens < 1:
            return None
        has_spare_tokens = is_first_frame or self._tokens > config.burst_call_count - 1
        ranks: dict[_Candidate, tuple[float, ...]] = {}
        for candidate in self._list_eligible_candidates(frame, is_first_frame):
            box, area = candidate.box, float(compute_areas(candidate.box))
            is_confident = candidate.score >= CONFIDENT_SCORE
            is_truncated = _count_border_edges(box, frame.image_size) > 1
            is_prominent = (
                area >= config.prominent_area_ratio * np.prod(frame.image_size)
                and compute_sizes(box).max() <= config.prominent_aspect * compute_sizes(box).min()
                and not is_truncated
            )
            if is_confident or is_prominent or has_spare_tokens:
                order = area if is_confident else -candidate.score
                ranks[candidate] = candidate.attempt_count, is_truncated, not is_confident, order
        return min(ranks, key=ranks.__getitem__, default=None)

    def _list_eligible_candidates(
        self, frame: PreprocessedFrame, is_first_frame: bool
    ) -> list[_Candidate]:
        """The visible candidates that have an attempt left, and a box that is fit to classify."""
        config, stamp, eligible = self._config, frame.stamp, []
        visible = [each for each in self._candidates if each.seen_stamp == stamp]
        named = [each for each in visible if each.column is not None]
        for candidate in visible:
            box = candidate.box
            if (
                candidate.attempt_count >= config.max_attempt_count
                or compute_areas(box) < config.retry_area_ratio * candidate.attempt_area
                or stamp < candidate.settled_stamp
                or compute_sizes(box).min() < config.min_side_px
            ):
                continue
            # A box that has no track may be a part of an object that is entering the view.
            is_whole = candidate.track_id or is_first_frame
            if not is_whole and _count_border_edges(box, frame.image_size):
                continue
            # A box around a named object would match its text too, and so may one on a part of it.
            others = _stack_boxes([each for each in named if each is not candidate])
            is_part = compute_ioa(box[None], others).max(initial=0) > MAX_COVERED_RATIO
            is_part &= candidate.score < CONFIDENT_SCORE
            if not (is_part or (compute_ioa(others, box[None]) > NESTED_IOA).any()):
                eligible.append(candidate)
        return eligible

    def _embed_crop(self, candidate: _Candidate, crop: Image) -> tuple[_Candidate, Floats]:
        return candidate, self._encoder(resize_to_square(crop, self._encoder.input_side_px))

    def _collect_result(self) -> None:
        result = self._worker.collect()
        # After a reset, a pending result may belong to other texts.
        if result is None or result[0] not in self._candidates:
            return
        model, (candidate, embedding) = self._model, result
        logits = model.text_embeddings @ embedding
        best = int(logits[: len(model.text_columns)].argmax())
        margin = float(logits[best] - logits[len(model.text_columns) :].max())
        candidate.column = int(model.text_columns[best]) if margin > 0 else None
        candidate.probability = float(expit(MARGIN_SLOPE * margin))
        self._examples.add_example(candidate.column, candidate.features)

    def _classify_by_examples(self, frame: PreprocessedFrame) -> None:
        """Name at most one candidate that the encoder has not seen. A later call overrides it."""
        config = self._config
        if not self._examples.has_positive_example:
            return
        candidates = [
            each
            for each in self._list_eligible_candidates(frame, is_first_frame=False)
            if each.column is None
            and not each.attempt_count
            and frame.stamp - each.compared_stamp >= config.example_interval_s
        ]
        if not candidates:
            return
        candidate = min(candidates, key=lambda each: (each.compared_stamp, -each.score))
        candidate.compared_stamp = frame.stamp
        candidate.features = self._extract_features(frame, candidate.box)
        candidate.column = self._examples.predict_column(candidate.features)
        candidate.probability = config.example_probability

    def _suppress_parts(self, stamp: float) -> None:
        """Remove the name of a box that lies within a larger one of the same class."""
        named = [
            each
            for each in self._candidates
            if each.column is not None and each.seen_stamp == stamp
        ]
        boxes, columns = _stack_boxes(named), np.array([each.column for each in named])
        areas = compute_areas(boxes)
        is_part = (compute_ioa(boxes, boxes) > NESTED_IOA) & (areas[:, None] < areas)
        for row in np.flatnonzero((is_part & (columns[:, None] == columns)).any(1)):
            named[row].column = None

    def _report(
        self, frame: PreprocessedFrame, tracks: TrackTable, blobs: Array, has_detections: bool
    ) -> list[UserDetection]:
        config, results = self._config, []
        track_classes = np.where(tracks.is_confirmed, tracks.scores.argmax(1), -1)
        class_by_track_id = dict(zip(tracks.track_id.tolist(), track_classes, strict=True))
        for candidate in self._candidates:
            is_new = candidate.verified_stamp < candidate.seen_stamp and not candidate.track_id
            if candidate.column is None or not (candidate.seen_stamp == frame.stamp or is_new):
                continue
            box = candidate.box
            # The sliver of an object that is leaving the view would open a second track.
            is_sliver = compute_areas(box) < MIN_VISIBLE_RATIO * candidate.attempt_area
            if is_sliver and _count_border_edges(box, frame.image_size):
                continue
            iou = compute_iou(box[None], blobs)[0]
            if not has_detections and iou.max(initial=0) >= SAME_OBJECT_IOU:
                box = blobs[iou.argmax()]
            is_due = frame.stamp - candidate.verified_stamp >= config.verification_interval_s
            if is_due:
                cosine = self._extract_features(frame, box) @ candidate.features
                if cosine < config.min_feature_cosine:
                    candidate.column, candidate.attempt_area = None, 0
                    continue
                candidate.verified_stamp = frame.stamp
            # A track's class is a mean of observations, so it takes several to change it.
            is_mislabeled = class_by_track_id.get(candidate.track_id) != candidate.column
            if is_due or has_detections or is_mislabeled:
                results.append(
                    UserDetection(box, candidate.column, candidate.probability, candidate.track_id)
                )
        return results

    def _extract_features(self, frame: PreprocessedFrame, box: Array) -> Floats:
        features = self._network(extract_crops(frame.image, box[None]))[0]
        return features / max(float(np.linalg.norm(features)), 1e-9)


def _stack_boxes(candidates: list[_Candidate]) -> Array:
    return np.array([each.box for each in candidates]).reshape(-1, 4)


def _count_border_edges(box: Array, image_size: tuple[int, int]) -> int:
    distances_px = np.append(box[:2], image_size - box[2:])
    return int((distances_px < BORDER_MARGIN_RATIO * np.array(image_size * 2)).sum())


def _extract_square_crop(image: Image, box: Array) -> Image:
    """Pad with the border's color: stretching changes the shape, and context adds other objects."""
    [index] = boxes_to_slices(pad_boxes(box[None], CROP_MARGIN_RATIO), np.array(image.shape[1::-1]))
    patch = image[index]
    border = np.vstack([patch[0], patch[-1], patch[:, 0], patch[:, -1]])
    top, left = (max(patch.shape[:2]) - np.array(patch.shape[:2])) // 2
    color = np.median(border, 0).tolist()
    return cv2.copyMakeBorder(patch, top, top, left, left, cv2.BORDER_CONSTANT, value=color)
