"""One object file (VAP, section 4.5): where an object is, what it is, and whether it exists."""

import math
from copy import deepcopy

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import compute_centers, compute_extents, compute_sizes
from bio_vision.core.records import CROP_SIZE, UNKNOWN, Observations, ProposalSource
from bio_vision.vap.object_model.config import ObjectModelConfig
from bio_vision.vap.tracker.class_scores import ClassScoreAccumulator
from bio_vision.vap.tracker.config import TrackerConfig
from bio_vision.vap.tracker.existence import ExistenceFilter
from bio_vision.vap.tracker.kalman_filter import BoxKalmanFilter, compute_error_scale

BORDER_TOLERANCE_PX, BORDER_TOLERANCE_RATIO = 2, 0.03
MAX_ENTRY_GROWTH = 2.5
"""Between detections, an entering object's box grows to at most this multiple of its extent."""
STATIC_TOLERANCE_PX = 0.01
SETTLING_TIME_S = 1.0
"""An object that has not moved within this time stays in position while it is hidden."""
MIN_FOREGROUND_RATIO = 0.25
MIN_CONFIDENT_SCORE, MIN_SITE_SCORE = 0.5, 0.2
MAX_OCCLUSION_RATIO = 0.9
"""The template adapts slowly even under full overlap, as it must for a carried object."""
_OUTWARD = np.array([-1, -1, 1, 1])


class ObjectFile:
    def __init__(
        self,
        track_id: int,
        observations: Observations,
        row: int,
        stamp: float,
        config: TrackerConfig,
    ) -> None:
        self.track_id, self._config = track_id, config
        is_detection = observations.source[row] == ProposalSource.DETECTOR
        error_px = self._compute_detection_error(observations, row)
        self.filter = BoxKalmanFilter(observations.boxes[row], error_px, config)
        self._model_config = ObjectModelConfig()
        self.existence = ExistenceFilter(config, self._model_config)
        class_count = observations.scores.shape[1]
        self.class_scores, self.bottom_up_scores, self.detector_scores = (
            ClassScoreAccumulator(class_count, config.rank_decay) for _ in range(3)
        )
        self.template = observations.appearance[row]
        self.birth_stamp = self.update_stamp = stamp
        self.detection_stamp = -math.inf
        self.was_confirmed = self.has_moved = self.is_foreground = False
        self.site_confidence, self.crop_index = 0.0, UNKNOWN
        self.overlap = 0.0
        """The largest fraction of the box that another detected object covers."""
        self.peak_overlap = 0.0
        """The largest overlap with another object of its class since the last detection."""
        self.was_lost = False
        """Whether it has gone unmeasured for a while since the last detection."""
        self.view_priority, self.view_index, self.view_quality = 1.0, UNKNOWN, 0.0
        self.name, self.provisional_id = "", 0
        self.predicted_box, self.predicted_std = self.box, 0.0
        """The state before this frame's detections. The error is relative to the mean side."""
        self.anchor_box, self.anchor_velocity = self.box, np.zeros(2)
        """The state at the last detection."""
        self.image_box, self.image_velocity = self.box, np.zeros(2)
        """The same in the image, without compensation for the camera's motion."""
        self._displacement = np.zeros(2)
        self._cut_edges: list[tuple[int, float, float]] = []
        """For each edge of the last detection at the image's border: its index, the border's
        coordinate, and the largest extent that the box may reach while that edge stays there."""
        self._foreground_ratio = float(observations.foreground_ratio[row])
        """That of the last detection or blob."""
        if is_detection:
            self._record_hit(observations, row, stamp, 1)

    @property
    def box(self) -> Array:
        return self.filter.box

    @property
    def is_credible(self) -> bool:
        """Whether it is, or was, more likely real than not."""
        return self.was_confirmed or self.existence.logit > 0

    def update_from_flow(
        self,
        observations: Observations,
        row: int,
        warped_box: Array,
        elapsed_s: float,
        stamp: float,
    ) -> None:
        """Accept the propagated box in proportion to its similarity to the template."""
        config, flow_box = self._config, observations.boxes[row]
        appearance = observations.appearance[row]
        similarity = float(self.template @ appearance)
        excess = (similarity - config.min_flow_similarity) / (1 - config.min_flow_similarity)
        confidence = float(observations.flow_confidence[row]) * min(max(2 * excess, 0), 1)
        # An object that stood out from the background is not where there is only background.
        ratio = float(observations.foreground_ratio[row])
        if ratio != UNKNOWN and self._foreground_ratio > MIN_FOREGROUND_RATIO:
            presence = min(ratio / self._foreground_ratio / MIN_FOREGROUND_RATIO, 1)
            confidence *= presence
            is_absent = self.has_moved and presence < MIN_FOREGROUND_RATIO
            self.existence.absence_s = self.existence.absence_s + elapsed_s if is_absent else 0
        self.is_foreground = (
            bool(confidence)
            and ratio > MIN_FOREGROUND_RATIO
            and self.overlap < MIN_FOREGROUND_RATIO
        )
        if is_model_match := observations.is_model_match[row]:
            confidence, self.existence.absence_s = float(observations.flow_confidence[row]), 0
        if not confidence:
            self.coast(warped_box, elapsed_s)
            return
        self.update_stamp = stamp
        shift = (flow_box[:2] + flow_box[2:] - warped_box[:2] - warped_box[2:]) / 2
        if abs(flow_box - warped_box).max() < STATIC_TOLERANCE_PX:
            self.filter.predict_static(warped_box)
        else:
            self._displacement += confidence * shift
            distance = math.hypot(*self._displacement) / self.filter.mean_side
            self.has_moved |= distance > config.min_moved_distance
            self.filter.predict(elapsed_s, warped_box, flow_box, confidence, self.overlap)
            self._extend_to_border()
        self._blend_template(appearance, confidence**2 * elapsed_s / config.template_time_s)
        # A false detection on the background matches its own model too.
        if is_model_match and self.has_moved and ratio > MIN_FOREGROUND_RATIO:
            self.existence.match_age_s = 0
            match_std = self._model_config.match_std
            if self.filter.relative_variance > match_std**2:
                self.filter.update(self.box, match_std * self.filter.error_scale)

    def coast(self, warped_box: Array, elapsed_s: float) -> None:
        """Advance without a measurement."""
        is_static = not self.has_moved and self.update_stamp - self.birth_stamp > SETTLING_TIME_S
        if is_static:
            self.filter.predict_static(warped_box)
        else:
            self.filter.predict(elapsed_s, warped_box, warped_box, 0)

    def update_from_blob(
        self, observations: Observations, row: int, elapsed_s: float, stamp: float
    ) -> None:
        # Blob errors persist, so a higher frame rate does not make the blobs more informative.
        error_px = self._config.blob_std / math.sqrt(max(elapsed_s, 1e-3)) * self.filter.error_scale
        if self.detection_stamp == -math.inf:
            error_px = self._config.blob_std * self.filter.error_scale
            self._blend_template(observations.appearance[row], 0.5)
        self.filter.update(observations.boxes[row], error_px)
        self.update_stamp = stamp

    def update_from_detection(
        self, observations: Observations, row: int, detectability: float, stamp: float
    ) -> None:
        box = observations.boxes[row]
        # Where the image border cuts a detection, its edge does not measure the object's.
        borders = np.array([0, 0, *observations.image_size])
        is_cut = (np.abs(box - borders) < BORDER_TOLERANCE_PX) & (
            (self.box - borders) * _OUTWARD > 0
        )
        limits, center = compute_extents(box) / 2, compute_centers(self.box)
        if observations.track_id[row] == self.track_id:
            # The object was recognized, so a large innovation is the track's error.
            self.filter.add_position_error(compute_centers(box) - center)
        self.filter.update(
            np.where(is_cut, box + (self.box - box).clip(-limits, limits), box),
            self._compute_detection_error(observations, row),
            float(observations.error_px[row]),
        )
        self.filter.correct_velocity(
            compute_centers(self.box) - center, stamp - self.detection_stamp
        )
        score = float(observations.scores[row].max())
        rate = score * min((stamp - self.detection_stamp) / self._config.template_time_s + 0.1, 0.5)
        self._blend_template(observations.appearance[row], rate)
        self._record_hit(observations, row, stamp, detectability)

    def take_identity(self, track_id: int, older: "ObjectFile") -> None:
        """Continue the id and the class history of an object file that lost this object."""
        self.track_id, self.birth_stamp = track_id, older.birth_stamp
        self.was_confirmed, self.has_moved = True, self.has_moved or older.has_moved
        # Copied, since the older one may still be open, under another id.
        self.class_scores, self.detector_scores, self.bottom_up_scores = deepcopy(
            (older.class_scores, older.detector_scores, older.bottom_up_scores)
        )

    def add_class_scores(self, observations: Observations, row: int, max_distance: float) -> None:
        """A crop counts only within `max_distance` of a class: the paper's Mahalanobis filter."""
        is_detection = observations.source[row] == ProposalSource.DETECTOR
        has_crop = observations.crop_index[row] != UNKNOWN
        # The detector classifies an object better the more pixels it was given of it.
        quality = 1 / (
            1 + (CROP_SIZE * float(observations.error_px[row]) / self.filter.mean_side) ** 2
        )
        if has_crop:
            self.crop_index = observations.crop_index[row]
        is_in_range = has_crop and observations.svm_distance[row] <= max_distance
        if is_detection or (is_in_range and self._is_crop_informative(observations, row)):
            self.class_scores.add_observation(observations.scores[row], quality)
            self.bottom_up_scores.add_observation(observations.bottom_up_scores[row], quality)
        if is_detection:
            self.detector_scores.add_observation(observations.bottom_up_scores[row], quality)
        if has_crop:
            self.site_confidence = (
                self.site_confidence + float(observations.site_confidence[row])
            ) / 2

    def _is_crop_informative(self, observations: Observations, row: int) -> bool:
        """Only site examples may contradict a confident detector class that the SVM lacks."""
        column = self.detector_scores.scores.argmax()
        return bool(
            self.detector_scores.scores[column] < MIN_CONFIDENT_SCORE
            or observations.bottom_up_scores[row, column] > 0
            or observations.site_score[row] >= MIN_SITE_SCORE
        )

    def _record_hit(
        self, observations: Observations, row: int, stamp: float, detectability: float
    ) -> None:
        self.existence.add_hit(float(observations.bottom_up_scores[row].max()), detectability)
        if (interval_s := stamp - self.detection_stamp) > 0:
            self.image_velocity = compute_centers(self.box - self.image_box) / interval_s
        self.image_box = self.box
        self.update_stamp = self.detection_stamp = stamp
        self.anchor_box, self.anchor_velocity = self.box, self.filter.velocity.copy()
        self._foreground_ratio = float(observations.foreground_ratio[row])
        box, borders = observations.boxes[row].tolist(), [0, 0, *observations.image_size.tolist()]
        extents = compute_extents(observations.boxes[row]).tolist()
        self._cut_edges = [
            (index, border, MAX_ENTRY_GROWTH * extent)
            for index, (edge, border, extent) in enumerate(zip(box, borders, extents, strict=True))
            if abs(edge - border) < BORDER_TOLERANCE_PX + BORDER_TOLERANCE_RATIO * extent
        ]

    def _extend_to_border(self) -> None:
        """An object that the border cut shows more of itself as it enters the image."""
        for index, border, max_extent in self._cut_edges:
            box = self.box.tolist()
            gap_px = (border - box[index]) * _OUTWARD[index]
            extent = abs(box[index] - box[index - 2])
            if (growth_px := min(gap_px, max_extent - extent)) > 0:
                self.filter.move_edge(index, growth_px * _OUTWARD[index])

    def _compute_detection_error(self, observations: Observations, row: int) -> Array:
        width, height = np.maximum(compute_sizes(observations.boxes[row]), 1).tolist()
        relative_std = self._config.detection_std * (2 - float(observations.scores[row].max()))
        return np.hypot(
            relative_std * compute_error_scale(width, height), observations.error_px[row]
        )

    def _blend_template(self, appearance: Array, rate: float) -> None:
        rate = min(rate, 1) * (1 - MAX_OCCLUSION_RATIO * self.overlap) ** 2
        blend = self.template + rate * (appearance - self.template)
        self.template = blend / max(math.sqrt(blend @ blend), 1e-6)
