"""The tracker stage: opens, updates and closes object files."""

from itertools import count

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import (
    compute_ioa,
    compute_iou,
    compute_nesting,
    warp_boxes_clamped,
)
from bio_vision.core.frame import is_stream_continuous
from bio_vision.core.labels import parse_class_indices
from bio_vision.core.records import (
    UNKNOWN,
    Labels,
    Observations,
    ProposalSource,
    TrackTable,
    select_rows,
)
from bio_vision.vap.tracker.association import Matches, match_detections
from bio_vision.vap.tracker.config import STATIC_TIMEOUT_FACTOR, ObjectFileSettings, TrackerConfig
from bio_vision.vap.tracker.naming import IndividualNamer, Individuals
from bio_vision.vap.tracker.object_file import ObjectFile
from bio_vision.vap.tracker.reid import Reidentifier
from bio_vision.vap.tracker.site_evidence import SiteEvidence
from bio_vision.vap.tracker.table_builder import build_table, move_table
from bio_vision.vap.tracker.task_prior import TaskPrior

MAX_TRACK_ID = 2**24 - 1
"""`tracks/motion` carries ids as float32, which represents no larger integer exactly."""
MAX_COAST_S = 4.0
"""After this, a lost object is found only by re-identification."""
DUPLICATE_IOU = 0.5
MIN_NESTED_RATIO = 0.7


class ObjectFileTracker:
    def __init__(
        self,
        settings: ObjectFileSettings,
        labels: Labels,
        first_id: int = 1,
        config: TrackerConfig | None = None,
    ) -> None:
        self._settings, self._config = settings, config or TrackerConfig()
        self._class_count = len(labels)
        self._object_files: list[ObjectFile] = []
        self._track_ids = (1 + number % MAX_TRACK_ID for number in count(first_id - 1))
        self._reidentifier = Reidentifier(settings, self._config, self._track_ids)
        self._namer = IndividualNamer(self._reidentifier)
        self._task = TaskPrior(len(labels), [])
        self._site_evidence = SiteEvidence(len(labels))
        self._stamp, self._image_size = 0.0, (0, 0)
        self._table = TrackTable.empty(len(labels))

    def set_task(self, task: str, labels: Labels) -> None:
        """`labels` are the current class names, the taught ones included."""
        self._task = TaskPrior(len(labels), parse_class_indices(task, labels))

    def set_individuals(self, individuals: Individuals) -> None:
        self._namer.set_individuals(individuals)

    def update(self, observations: Observations, stamp: float) -> TrackTable:
        if not observations.is_keyframe:
            return move_table(self._table, observations, stamp - self._stamp)
        self._table = self._process_keyframe(observations, stamp)
        return self._table

    def _process_keyframe(self, observations: Observations, stamp: float) -> TrackTable:
        width, height = observations.image_size.tolist()
        if not is_stream_continuous(self._stamp, self._image_size, stamp, (width, height)):
            self._object_files, self._stamp = [], stamp
            self._reidentifier.reset()
        elapsed_s = stamp - self._stamp
        self._stamp, self._image_size = stamp, (width, height)

        if (observations.camera_motion != np.eye(3)).any():
            self._warp_anchors(observations.camera_motion)
        matches, detectability = self._predict(observations, elapsed_s)
        detection_matches = self._apply_detections(observations, detectability)
        self._close_duplicates(detection_matches)
        matches += detection_matches + self._apply_blobs(observations, elapsed_s)
        is_scored = (observations.source == ProposalSource.DETECTOR) | (
            observations.crop_index >= 0
        )
        for object_file, row in matches:
            if is_scored[row]:
                object_file.add_class_scores(observations, row, self._settings.max_distance)
                self._site_evidence.update(object_file, observations, row)
        self._object_files = self._reidentifier.update(
            self._object_files, detection_matches, observations, stamp
        )
        self._namer.update(self._object_files, bool(len(observations.embeddings)), stamp)
        if not self._object_files:
            return TrackTable.from_columns(np.zeros((0, self._class_count)), self._image_size)
        report_score = self._settings.report_score
        return self._prune(
            build_table(
                self._object_files, stamp, self._image_size, report_score, self._task, self._config
            )
        )

    def _get_boxes(self) -> Array:
        return np.array([each.box for each in self._object_files]).reshape(-1, 4)

    def _warp_anchors(self, homography: Array) -> None:
        anchors = np.array([each.anchor_box for each in self._object_files]).reshape(-1, 4)
        anchors = warp_boxes_clamped(anchors, homography, self._image_size)
        for object_file, anchor in zip(self._object_files, anchors, strict=True):
            object_file.anchor_box = anchor
        self._reidentifier.apply_camera_motion(homography, self._image_size)

    def _predict(self, observations: Observations, elapsed_s: float) -> tuple[Matches, Array]:
        """Advance the object files. Returns those that flow measured, and each detectability."""
        rows = _index_rows_by_track(observations, ProposalSource.OPTICAL_FLOW)
        boxes = warp_boxes_clamped(self._get_boxes(), observations.camera_motion, self._image_size)
        is_occluder = [
            each.was_confirmed and each.existence.miss_count < 0.5 for each in self._object_files
        ]
        ioa = compute_ioa(boxes, boxes) * (1 - np.eye(len(boxes)))
        overlaps = (ioa * is_occluder).max(1, initial=0)
        classes = np.array([each.detector_scores.scores.argmax() for each in self._object_files])
        is_rival = (classes[:, None] == classes) & np.array(is_occluder, bool)
        rival_overlaps = (np.maximum(ioa, ioa.T) * is_rival).max(1, initial=0)
        detectability = np.full(len(boxes), observations.default_detectability)
        matches = []
        for index, object_file in enumerate(self._object_files):
            object_file.overlap, object_file.crop_index = float(overlaps[index]), UNKNOWN
            object_file.peak_overlap = max(object_file.peak_overlap, rival_overlaps[index])
            object_file.view_index = UNKNOWN
            if (row := rows.get(object_file.track_id)) is None:
                object_file.coast(boxes[index], elapsed_s)
                continue
            detectability[index] = observations.detectability[row]
            object_file.update_from_flow(observations, row, boxes[index], elapsed_s, self._stamp)
            if object_file.update_stamp == self._stamp:
                matches.append((object_file, row))
        for each in self._object_files:
            each.predicted_box, each.predicted_std = each.box, each.filter.relative_variance**0.5
        return matches, detectability

    def _apply_detections(self, observations: Observations, detectability: Array) -> Matches:
        rows = np.flatnonzero(observations.source == ProposalSource.DETECTOR)
        if not (len(rows) or detectability.any()):
            return []
        matches = match_detections(self._object_files, observations, rows, self._config)
        matched_rows = dict(matches)
        occluders = observations.boxes[list(matched_rows.values())]
        occlusion = compute_ioa(self._get_boxes(), occluders).max(1, initial=0)
        for index, object_file in enumerate(self._object_files):
            if (row := matched_rows.get(object_file)) is not None:
                object_file.update_from_detection(
                    observations, row, detectability[index], self._stamp
                )
            elif detectability[index]:
                # Either the object is behind the detected one, or the track duplicates that one.
                weight = 1 - object_file.was_confirmed * occlusion[index] / 2
                object_file.existence.add_miss(detectability[index] * weight)
        new_rows = np.setdiff1d(rows, list(matched_rows.values()))
        return matches + self._open_object_files(
            observations, self._select_births(observations, rows, new_rows)
        )

    def _close_duplicates(self, matches: Matches) -> None:
        """A tentative track that was missed beside a detected one describes the same object."""
        if not matches:
            return
        iou = compute_iou(self._get_boxes(), np.array([each.box for each, _ in matches]))
        self._object_files = [
            each
            for each, overlap in zip(self._object_files, iou.max(1), strict=True)
            if each.was_confirmed or each.detection_stamp == self._stamp or overlap <= DUPLICATE_IOU
        ]

    def _select_births(self, observations: Observations, rows: Array, new_rows: Array) -> Array:
        """A detection that nests with a stronger one of its class may be a part or a group."""
        scores, boxes = observations.scores[new_rows], observations.boxes[new_rows]
        rival_boxes = observations.boxes[rows]
        containment = compute_nesting(boxes, rival_boxes)
        is_stronger = scores.max(1)[:, None] < observations.scores[rows][:, scores.argmax(1)].T
        has_rival = (is_stronger & (containment > MIN_NESTED_RATIO)).any(1)
        min_scores = self._settings.report_score * np.where(
            has_rival, 1, self._config.min_birth_ratio
        )
        return new_rows[scores.max(1) >= min_scores]

    def _apply_blobs(self, observations: Observations, elapsed_s: float) -> Matches:
        rows, matches = _index_rows_by_track(observations, ProposalSource.MOTION), []
        for object_file in self._object_files:
            if (row := rows.get(object_file.track_id)) is not None:
                object_file.update_from_blob(observations, row, elapsed_s, self._stamp)
                matches.append((object_file, row))
            has_moving_blob = row is not None and object_file.has_moved
            object_file.existence.advance(elapsed_s, has_moving_blob, object_file.is_foreground)
        if 0 not in rows:
            return matches
        is_new = (observations.source == ProposalSource.MOTION) & (observations.track_id == 0)
        is_newborn = [each.birth_stamp == self._stamp for each in self._object_files]
        is_new &= compute_ioa(observations.boxes, self._get_boxes()[is_newborn]).sum(1) < 0.5
        return matches + self._open_object_files(observations, np.flatnonzero(is_new))

    def _open_object_files(self, observations: Observations, rows: Array) -> Matches:
        matches = [
            (ObjectFile(next(self._track_ids), observations, row, self._stamp, self._config), row)
            for row in rows.astype(int).tolist()
        ]
        self._object_files += [object_file for object_file, _ in matches]
        return matches

    def _prune(self, table: TrackTable) -> TrackTable:
        """Close the lost object files that have timed out, and the inactive tentative ones."""
        object_files = self._object_files
        for object_file, is_confirmed in zip(
            object_files, table.is_confirmed.tolist(), strict=True
        ):
            object_file.was_confirmed |= is_confirmed
        timeout_s = min(self._settings.lost_after_s, MAX_COAST_S) * np.where(
            table.has_moved, 1, STATIC_TIMEOUT_FACTOR
        )
        was_confirmed = [each.was_confirmed for each in object_files]
        is_open = np.where(was_confirmed, table.time_since_update_s <= timeout_s, table.is_active)
        if is_open.all():
            return table
        self._object_files = [object_files[index] for index in np.flatnonzero(is_open)]
        return select_rows(table, is_open)


def _index_rows_by_track(observations: Observations, source: ProposalSource) -> dict[int, int]:
    rows = np.flatnonzero(observations.source == source)
    return dict(zip(observations.track_id[rows].tolist(), rows.tolist(), strict=True))
