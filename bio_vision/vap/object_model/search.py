"""Learns a model of each detected object, and searches for it where optical flow may fail."""

from dataclasses import dataclass, replace

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import compute_centers, compute_extents, compute_iou
from bio_vision.core.frame import PreprocessedFrame
from bio_vision.core.records import Observations, TrackTable
from bio_vision.vap.object_model.config import ObjectModelConfig
from bio_vision.vap.object_model.model import MARGIN_PX, OFFSETS, ObjectModel, extract_patch

_IS_NEAR_CENTER = np.abs(OFFSETS).max(2) <= 0.2


@dataclass
class _Target:
    model: ObjectModel
    search_stamp: float
    erratic_end_stamp: float
    """Until then it is searched for in each frame, since its motion is not predictable."""
    failure_count: int = 0


class ObjectSearch:
    """Only detections are learned, never matches, so a model cannot drift."""

    def __init__(self) -> None:
        self._config = ObjectModelConfig()
        self._penalties = self._config.distance_penalty * (OFFSETS**2).sum(2)
        self._targets: dict[int, _Target] = {}
        self._new_models: list[tuple[Array, ObjectModel]] = []
        """Of the previous frame's detections, which the tracker had not yet associated."""

    def learn_detections(
        self, frame: PreprocessedFrame, tracks: TrackTable, detections: Observations
    ) -> Observations:
        """Return `detections` with `track_id` set on those that are a track under another class.

        Args:
            tracks: With the boxes that `locate_tracks` returned.
        """
        config, track_ids = self._config, detections.track_id.copy()
        best_scores = detections.scores.max(1)
        indices = np.argsort(-best_scores, kind="stable")[: config.max_new_model_count]
        indices = indices[best_scores[indices] >= config.min_detection_score]
        boxes, classes = detections.boxes[indices], detections.scores[indices].argmax(1)
        patches = [extract_patch(frame, box) for box in boxes]
        self._new_models = [
            (box, ObjectModel(patch, config)) for box, patch in zip(boxes, patches, strict=True)
        ]
        for index, row in self._pair_boxes(compute_iou(boxes, tracks.boxes) * tracks.is_confirmed):
            target = self._targets.get(tracks.track_id[row])
            is_associated = track_ids[indices[index]] != 0
            if target and not is_associated and classes[index] != tracks.scores[row].argmax():
                scores = target.model.compute_scores(patches[index])
                if scores[_IS_NEAR_CENTER].max() >= config.min_identity_score:
                    track_ids[indices[index]] = tracks.track_id[row]
        return replace(detections, track_id=track_ids)

    def locate_tracks(
        self, frame: PreprocessedFrame, tracks: TrackTable, boxes: Array, flow_confidence: Array
    ) -> tuple[Array, Array, Array]:
        """Return the corrected `boxes` and `flow_confidence`, and whether each model matched.

        Only a match that replaces a box raises its confidence, since a partly occluded object
        matches too, at a biased position.

        Args:
            tracks: The tracker's output for the previous frame.
            boxes: The tracks' boxes, propagated to `frame`.
        """
        self._link_models(frame.stamp, tracks)
        boxes, flow_confidence = boxes.copy(), flow_confidence.copy()
        is_matched = np.zeros(len(boxes), bool)
        has_lost_flow = flow_confidence < self._config.min_flow_confidence
        has_lost_flow |= tracks.time_since_update_s > 0
        rows = self._list_due_rows(frame.stamp, tracks, has_lost_flow)
        if not rows:
            return boxes, flow_confidence, is_matched
        classes = tracks.scores.argmax(1)
        is_rival = tracks.is_confirmed & (classes[:, None] == classes)
        np.fill_diagonal(is_rival, False)
        max_iou = self._config.max_rival_iou
        is_isolated = (compute_iou(boxes[rows], boxes) * is_rival[rows]).max(1) <= max_iou
        for row in np.array(rows)[is_isolated][: self._config.max_search_count].tolist():
            target = self._targets[tracks.track_id[row]]
            is_erratic = has_lost_flow[row] or frame.stamp < target.erratic_end_stamp
            box = self._search_target(frame, target, tracks.boxes[row], boxes[row], is_erratic)
            if box is not None and (compute_iou(box[None], boxes) * is_rival[row]).max() <= max_iou:
                if (box != boxes[row]).any():
                    flow_confidence[row] = 1
                boxes[row], is_matched[row] = box, True
        return boxes, flow_confidence, is_matched

    def _pair_boxes(self, iou: Array) -> list[list[int]]:
        """The pairs of row and column that overlap enough, and are each other's best."""
        best = np.maximum(iou.max(1, keepdims=True, initial=0), iou.max(0, initial=0))
        return np.argwhere(iou >= np.maximum(best, self._config.link_iou)).tolist()

    def _link_models(self, stamp: float, tracks: TrackTable) -> None:
        """Give the new models to the tracks that their detections updated."""
        if not self._new_models:
            return
        track_ids, boxes = tracks.track_id.tolist(), np.array([box for box, _ in self._new_models])
        targets = {each: self._targets[each] for each in track_ids if each in self._targets}
        for index, row in self._pair_boxes(compute_iou(boxes, tracks.boxes)):
            previous = targets.get(track_ids[row])
            end_stamp = previous.erratic_end_stamp if previous else -np.inf
            # A new object has no velocity that would guide optical flow, and is searched at once.
            search_stamp = stamp if previous else -np.inf
            targets[track_ids[row]] = _Target(self._new_models[index][1], search_stamp, end_stamp)
        self._targets, self._new_models = targets, []

    def _list_due_rows(self, stamp: float, tracks: TrackTable, has_lost_flow: Array) -> list[int]:
        """The tracks that need a search, most urgent first."""
        config, priorities = self._config, {}
        for row in np.flatnonzero(tracks.is_active).tolist():
            if (target := self._targets.get(tracks.track_id[row])) is None:
                continue
            elapsed_s, is_erratic = stamp - target.search_stamp, stamp < target.erratic_end_stamp
            is_urgent = is_erratic or has_lost_flow[row] or elapsed_s == np.inf
            is_urgent &= target.failure_count < config.max_failure_count
            if is_urgent or (tracks.has_moved[row] and elapsed_s >= config.check_interval_s):
                priorities[row] = is_erratic, is_urgent, elapsed_s
        return sorted(priorities, key=priorities.__getitem__, reverse=True)

    def _search_target(
        self,
        frame: PreprocessedFrame,
        target: _Target,
        last_box: Array,
        box: Array,
        is_erratic: bool,
    ) -> Array | None:
        """The matched box, if any. `box` is `last_box` after propagation."""
        config, start_box = self._config, box
        if is_erratic:
            # The object may have reversed, so the search is centered near its last position.
            shift = (1 - config.erratic_motion_weight) * compute_centers(last_box - box)
            start_box = box + np.tile(shift, 2)
        scores = target.model.compute_scores(extract_patch(frame, start_box))
        peak = np.unravel_index((scores - self._penalties).argmax(), scores.shape)
        target.search_stamp = frame.stamp
        if not target.model.is_match(scores[peak]):
            target.failure_count += 1
            return None
        target.failure_count = 0
        matched_box = start_box + np.tile(OFFSETS[peak], 2) * compute_extents(box)
        if np.abs((matched_box - box) / compute_extents(box)).max() < config.min_jump_distance:
            # Flow is the more precise, unless the object has just jumped.
            return matched_box if frame.stamp < target.erratic_end_stamp else box
        if not is_erratic and scores[peak] - scores[MARGIN_PX, MARGIN_PX] < config.min_jump_gain:
            return None
        target.erratic_end_stamp = frame.stamp + config.erratic_time_s
        return matched_box
