"""A second detector, for the classes that a user has taught by photos or by text."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import clip_boxes, compute_iou, suppress_non_maxima
from bio_vision.core.frame import PreprocessedFrame
from bio_vision.core.records import Labels, Observations, TrackTable, concatenate_rows, select_rows
from bio_vision.models.feature_map import FeatureMapNetwork
from bio_vision.vap.classifier.svm import BACKGROUND_CLASS
from bio_vision.vap.few_shot.config import FewShotSettings
from bio_vision.vap.few_shot.model import MAX_USER_CLASS_COUNT, FewShotModel, append_user_slots
from bio_vision.vap.few_shot.photo_search import PhotoSearch
from bio_vision.vap.few_shot.records import SAME_OBJECT_IOU, UserDetection
from bio_vision.vap.few_shot.text_naming import TextNamer

DETECTOR_BOX_IOU = 0.7
MIN_DETECTOR_BOX_SCORE = 0.5
"""A detection above this score and DETECTOR_BOX_IOU supplies the user class's box."""


class FewShotDetector:
    def __init__(
        self, settings: FewShotSettings, detector_labels: Labels, lockstep: bool = True
    ) -> None:
        self._settings, self._lockstep = settings, lockstep
        model = FewShotModel.empty(append_user_slots(detector_labels))
        self._text_namer = TextNamer(settings, model, lockstep)
        self.set_model(model)

    def set_model(self, model: FewShotModel) -> None:
        self._model, self.labels = model, model.labels
        self.reset()

    def reset(self) -> None:
        """Start a new stream."""
        self._photo_search: PhotoSearch | None = None
        self._text_namer.reset(self._model)

    def update(
        self,
        frame: PreprocessedFrame,
        tracks: TrackTable,
        blobs: Array,
        detections: Observations | None,
    ) -> Observations | None:
        """Return `detections` with the user slots and the user classes' boxes, or None.

        Args:
            tracks: The previous frame's tracks, with boxes that are propagated to `frame`.
            blobs: (N, 4) xyxy boxes of motion.
            detections: The main detector's result for this frame, if it has one.
        """
        if detections is not None:
            scores = np.pad(detections.scores, ((0, 0), (0, MAX_USER_CLASS_COUNT)))
            detections = replace(detections, scores=scores, bottom_up_scores=scores)
        model, results = self._model, []
        if len(model.columns):
            if self._photo_search is None:
                self._photo_search = PhotoSearch(model, self._network, frame, self._lockstep)
            boxes = np.zeros((0, 4)) if detections is None else detections.boxes
            results = self._photo_search.update(frame, tracks, boxes)
        if len(model.text_columns):
            results += self._text_namer.update(frame, tracks, blobs, detections)
        if not results:
            return detections
        if detections is None:
            empty = np.zeros((0, 4)), np.zeros((0, len(self.labels)))
            detections = Observations.from_boxes(*empty, frame.image_size)
        return self._merge_detections(detections, results)

    def correct_detectability(self, propagated: Observations, tracks: TrackTable) -> Observations:
        """After `update`: a track of a user class is missed by this detector, not the main one.

        Args:
            propagated: A row for each of `tracks`.
        """
        if not self.labels[-MAX_USER_CLASS_COUNT] or not len(tracks.boxes):
            return propagated
        # Not `scores`, which are 0 for a track that is out of view.
        is_user_class = tracks.bottom_up_scores.argmax(1) >= len(self.labels) - MAX_USER_CLASS_COUNT
        followed_ids = self._text_namer.list_named_track_ids()
        if self._photo_search is not None:
            followed_ids += self._photo_search.list_matched_track_ids()
        is_missed = ~np.isin(tracks.track_id, followed_ids)
        detectability = np.where(is_user_class, is_missed, propagated.detectability)
        return replace(propagated, detectability=detectability.astype(np.float32))

    @cached_property
    def _network(self) -> FeatureMapNetwork:
        return FeatureMapNetwork(self._settings.feature_network, self._settings.device)

    def _merge_detections(
        self, detections: Observations, results: list[UserDetection]
    ) -> Observations:
        """A user class replaces the detector's class, but keeps a confident detection's box."""
        boxes = clip_boxes(np.array([each.box for each in results]), detections.image_size)
        probabilities = np.array([each.probability for each in results])
        # An object may be found both by its photos and by its text.
        rows = suppress_non_maxima(probabilities, compute_iou(boxes, boxes) >= SAME_OBJECT_IOU)
        boxes, columns = boxes[rows], np.array([each.column for each in results])[rows]
        iou = compute_iou(boxes, detections.boxes)
        is_confident = detections.scores.max(1) > MIN_DETECTOR_BOX_SCORE
        for row, row_iou in enumerate(iou * is_confident):
            if row_iou.max(initial=0) > DETECTOR_BOX_IOU:
                boxes[row] = detections.boxes[row_iou.argmax()]
        scores = np.zeros((len(boxes), len(self.labels)))
        scores[np.arange(len(boxes)), columns] = probabilities[rows]
        user_detections = Observations.from_boxes(
            boxes,
            scores,
            tuple(detections.image_size),
            track_id=[results[row].track_id for row in rows],
        )
        return concatenate_rows(
            select_rows(detections, iou.max(0, initial=0) < SAME_OBJECT_IOU),
            select_rows(user_detections, columns != BACKGROUND_CLASS),
        )
