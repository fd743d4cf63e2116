"""Re-identification: decides which id each object file has.

An object file starts a tracklet wherever it may have changed its object. Until that is settled, it
competes for every known id by position, class and appearance.
"""

from collections.abc import Iterator

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import clip_boxes, compute_areas, compute_ioa, warp_boxes_clamped
from bio_vision.core.records import UNKNOWN, Observations
from bio_vision.vap.tracker.appearance_metric import AppearanceMetric, compute_reliabilities
from bio_vision.vap.tracker.association import (
    Matches,
    compute_cosine_distances,
    compute_margin,
    solve_assignment,
    stack_class_scores,
)
from bio_vision.vap.tracker.config import STATIC_TIMEOUT_FACTOR, ObjectFileSettings, TrackerConfig
from bio_vision.vap.tracker.gallery import MIN_UNOCCLUDED_QUALITY, Gallery
from bio_vision.vap.tracker.identity import (
    Identity,
    Tracklet,
    compute_anchor_logits,
    compute_position_logits,
    compute_prior_logits,
    find_successors,
)
from bio_vision.vap.tracker.object_file import ObjectFile

MAX_IDENTITY_COUNT = 500
SETTLED_VIEW_WEIGHT = 3.0
"""A tracklet is settled by this many unoccluded views, or by `reid_window_s`."""
VIEW_INTERVAL_S = 1.0
"""Between the views of a settled object that moves."""
MIN_AMBIGUOUS_OVERLAP, MIN_AMBIGUOUS_GAP_S = 0.1, 0.3
OCCLUSION_PROBABILITY = 0.65
"""That an object is behind, and not in front of, one whose box covers it."""
UNSEEN_PENALTY = 2.0
"""In log odds, for taking another id while one side has no views to compare."""
MIN_MARGIN = 1.0
"""A track takes another id only with this lead in log odds over any other pairing."""


class Reidentifier:
    def __init__(
        self, settings: ObjectFileSettings, config: TrackerConfig, track_ids: Iterator[int]
    ) -> None:
        """`track_ids` supplies the id of a track that turns out not to be its earlier object."""
        self._lost_after_s, self._config, self._track_ids = settings.lost_after_s, config, track_ids
        self.metric = AppearanceMetric(settings.reid_similarity, config)
        self._identities: dict[int, Identity] = {}
        self._tracklets: dict[ObjectFile, Tracklet] = {}
        self._result_index = 0

    def reset(self) -> None:
        """Start a new stream."""
        self._identities, self._tracklets = {}, {}

    def get_gallery(self, object_file: ObjectFile) -> Gallery | None:
        """The views of the object file's id, or else those of its tracklet."""
        owners = self._identities.get(object_file.track_id), self._tracklets.get(object_file)
        return next((each.gallery for each in owners if each and each.gallery), None)

    def apply_camera_motion(self, homography: Array, image_size: tuple[int, int]) -> None:
        owners: list[Identity | Tracklet] = [*self._identities.values(), *self._tracklets.values()]
        boxes = np.array([each.box for each in owners]).reshape(-1, 4)
        for each, box in zip(
            owners, warp_boxes_clamped(boxes, homography, image_size), strict=True
        ):
            each.box = box

    def update(
        self,
        object_files: list[ObjectFile],
        matches: Matches,
        observations: Observations,
        stamp: float,
    ) -> list[ObjectFile]:
        """Apply this frame's detections. Returns the object files that still have an id."""
        for object_file, tracklet in list(self._tracklets.items()):
            is_due = tracklet.gallery.weight >= SETTLED_VIEW_WEIGHT
            is_due |= stamp - tracklet.stamp > self._config.reid_window_s
            if object_file not in object_files or (is_due and object_file.was_confirmed):
                self._settle(object_file)
        self._delete_expired(object_files, stamp)
        if matches:
            self._result_index += 1
            self._add_detections(object_files, matches, observations, stamp)
            object_files = self._assign_ids(object_files, observations.image_size, stamp)
        for each in object_files:
            each.was_lost |= stamp - each.update_stamp > MIN_AMBIGUOUS_GAP_S
            each.view_priority = self._compute_view_priority(each, stamp)
        return object_files

    def _compute_view_priority(self, object_file: ObjectFile, stamp: float) -> float:
        identity = self._identities.get(object_file.track_id)
        if tracklet := self._tracklets.get(object_file):
            return 1 / (1 + tracklet.gallery.weight)
        if identity is None or self._is_ambiguous(object_file):
            return 1.0
        interval_s = VIEW_INTERVAL_S * (1 if object_file.has_moved else STATIC_TIMEOUT_FACTOR)
        return (stamp - identity.view_stamp >= interval_s) / (1 + identity.gallery.weight)

    def _is_ambiguous(self, object_file: ObjectFile) -> bool:
        """Whether its next detection may be of another object."""
        return object_file.was_lost or object_file.peak_overlap > MIN_AMBIGUOUS_OVERLAP

    def _add_detections(
        self,
        object_files: list[ObjectFile],
        matches: Matches,
        observations: Observations,
        stamp: float,
    ) -> None:
        rows = [row for _, row in matches]
        boxes, classes = observations.boxes[rows], observations.scores[rows].argmax(1)
        # A box of another class, such as a chair's or a bag's, overlaps an object all the time.
        is_rival = (classes[:, None] == classes) & ~np.eye(len(rows), dtype=bool)
        is_rival &= [each.existence.logit > 0 for each, _ in matches]
        track_boxes = np.array([each.box for each, _ in matches])
        qualities = 1 - OCCLUSION_PROBABILITY * (compute_ioa(boxes, boxes) * is_rival).max(1)
        qualities *= compute_areas(clip_boxes(track_boxes, observations.image_size))
        qualities = (qualities / compute_areas(track_boxes)) ** 2
        known = [each for each in object_files if each.track_id in self._identities]
        known_ids = [each.track_id for each in known]
        continuity_logits = compute_position_logits(
            np.array([each.predicted_box for each in known]).reshape(-1, 4),
            np.array([[2 * each.predicted_std for each in known]]),
            boxes,
            observations.image_size,
            self._config,
        )
        for index, (object_file, row) in enumerate(matches):
            identity = self._identities.get(object_file.track_id)
            is_ambiguous = identity is None or self._is_ambiguous(object_file)
            view_index, quality = observations.view_index[row], float(qualities[index])
            if is_ambiguous and object_file not in self._tracklets:
                logits = dict(zip(known_ids, continuity_logits[index].tolist(), strict=True))
                self._tracklets[object_file] = Tracklet(
                    stamp, self._result_index, boxes[index], logits
                )
            object_file.peak_overlap, object_file.was_lost = 0.0, False
            owner = self._tracklets.get(object_file) or self._record_anchor(object_file)
            if view_index == UNKNOWN or not quality:
                continue
            owner.gallery.add_view(observations.embeddings[view_index].copy(), quality)
            if quality >= MIN_UNOCCLUDED_QUALITY:
                owner.view_stamp = stamp
            object_file.view_index, object_file.view_quality = view_index, quality
            if identity and identity.gallery and is_rival[index].any():
                self.metric.add_member(classes[index], object_file.track_id, identity.gallery)

    def _record_anchor(self, object_file: ObjectFile) -> Identity:
        state = (
            object_file.anchor_box,
            object_file.anchor_velocity,
            object_file.detection_stamp,
            self._result_index,
        )
        identity = self._identities.setdefault(object_file.track_id, Identity(object_file, *state))
        identity.object_file = object_file
        identity.box, identity.velocity, identity.stamp, identity.result_index = state
        return identity

    def _settle(self, object_file: ObjectFile) -> None:
        tracklet, object_file.provisional_id = self._tracklets.pop(object_file), 0
        if object_file.was_confirmed:
            identity = self._record_anchor(object_file)
            identity.gallery.extend(tracklet.gallery)
            identity.view_stamp = max(identity.view_stamp, tracklet.view_stamp)

    def _delete_expired(self, object_files: list[ObjectFile], stamp: float) -> None:
        open_ids = {each.track_id for each in object_files}
        # An object is in view for a while after its last detection, and before it is recognized.
        grace_s = min(self._config.reid_window_s, self._lost_after_s)
        for track_id, identity in list(self._identities.items()):
            factor = 1 if identity.object_file.has_moved else STATIC_TIMEOUT_FACTOR
            is_expired = stamp - identity.stamp > self._lost_after_s * factor + grace_s
            if track_id not in open_ids and (
                is_expired or len(self._identities) > MAX_IDENTITY_COUNT
            ):
                del self._identities[track_id]

    def _assign_ids(
        self, object_files: list[ObjectFile], image_size: Array, stamp: float
    ) -> list[ObjectFile]:
        queries = [each for each in self._tracklets if each.is_credible]
        if not (queries and self._identities):
            return object_files
        ids = list(self._identities)
        logits = self._compute_logits(queries, image_size, stamp)
        new_ids = {
            queries[row]: ids[column]
            for row, column in solve_assignment(logits)
            if ids[column] == queries[row].track_id
            or compute_margin(logits, row, column) > MIN_MARGIN
        }
        taken_ids = set(new_ids.values())
        for query, track_id in new_ids.items():
            if track_id != query.track_id:
                if query.track_id not in ids and not query.provisional_id:
                    query.provisional_id = query.track_id
                query.take_identity(track_id, self._identities[track_id].object_file)
        for row, query in enumerate(queries):
            if query in new_ids or query.track_id not in ids or query.detection_stamp < stamp:
                continue
            if query.track_id in taken_ids or logits[row, ids.index(query.track_id)] < 0:
                query.track_id = next(self._track_ids)
        closed = {each for each in object_files if each.track_id in taken_ids} - set(new_ids)
        for each in closed:
            self._tracklets.pop(each, None)
        return [each for each in object_files if each not in closed]

    def _compute_logits(self, queries: list[ObjectFile], image_size: Array, stamp: float) -> Array:
        """Queries x identities: the log odds that they are the same object, and not a new one."""
        config, identities = self._config, list(self._identities.values())
        tracklets = [self._tracklets[each] for each in queries]
        logits = np.maximum(
            compute_anchor_logits(tracklets, identities, image_size, config),
            [
                [each.continuity_logits.get(i, -np.inf) for i in self._identities]
                for each in tracklets
            ],
        )
        # A positive logit means that the camera has turned back to the object.
        velocities = np.array([each.image_velocity for each in queries])
        is_successor = find_successors(tracklets, velocities, identities, image_size)
        logits[is_successor & (logits <= 0)] = -np.inf
        # New objects appear beside and behind known ones, so position alone is never conclusive.
        logits = -np.logaddexp(-logits, -config.max_position_logit)
        logits += compute_prior_logits(tracklets, identities)
        class_scores = stack_class_scores(queries)
        logits -= config.class_weight * compute_cosine_distances(
            class_scores, stack_class_scores([each.object_file for each in identities])
        )
        rows = [row for row, each in enumerate(tracklets) if each.gallery]
        columns = [column for column, each in enumerate(identities) if each.gallery]
        if rows and columns:
            references = [identities[column].gallery for column in columns]
            appearance_logits = self.metric.compute_logits(
                [tracklets[row].gallery for row in rows],
                np.array([each.mean for each in references]),
                class_scores[rows].argmax(1),
                stamp,
            )
            logits[np.ix_(rows, columns)] += appearance_logits * compute_reliabilities(references)
        weights = np.minimum.outer(
            [each.gallery.weight for each in tracklets],
            [each.gallery.weight for each in identities],
        )
        is_other = np.not_equal.outer([each.track_id for each in queries], list(self._identities))
        logits -= UNSEEN_PENALTY * is_other / (1 + 2 * weights)
        # An object that was seen elsewhere since the tracklet began is another one.
        seen_stamps = [
            each.view_stamp if each.object_file in self._tracklets else each.stamp
            for each in identities
        ]
        logits[np.array([[each.stamp] for each in tracklets]) <= seen_stamps] = -np.inf
        return logits
