"""Selects the few boxes that the classifier receives, and adds random saccades."""

from dataclasses import replace

import numpy as np

from bio_vision.core.arrays import Array, Image
from bio_vision.core.boxes import build_boxes, compute_intersections, compute_ioa, compute_sizes
from bio_vision.core.crops import extract_crops
from bio_vision.core.frame import PreprocessedFrame
from bio_vision.core.records import (
    MAX_LIVE_CROP_COUNT,
    Observations,
    ProposalSource,
    TrackTable,
    concatenate_rows,
)
from bio_vision.vap.attention.background import Foreground
from bio_vision.vap.attention.config import AttentionConfig
from bio_vision.vap.few_shot.model import MAX_USER_CLASS_COUNT

MAX_CROP_COUNT = 4
MAX_CROPS_PER_FRAME, BURST_CROP_COUNT = 0.2, 12
"""The classifier's budget: a mean, and the most that can be saved up."""
INITIAL_CROP_COUNT = 16
"""The interval between a track's crops rises to `crop_interval_s` over this many."""
STATIC_INTERVAL_FACTOR = 10
USER_CLASS_CROP_COUNT = 3
"""A static track of a user class gets this many crops at the normal interval, for mining."""
SACCADE_ATTEMPT_COUNT = 8


class Fixation:
    def __init__(self, lockstep: bool, config: AttentionConfig) -> None:
        self._max_crop_count = MAX_CROP_COUNT if lockstep else MAX_LIVE_CROP_COUNT
        self._lockstep = lockstep
        self._interval_s = config.crop_interval_s
        self._tokens = float(BURST_CROP_COUNT)
        self._random = np.random.default_rng(0)
        self._crop_history: dict[int, tuple[float, int]] = {}
        """For each track id, the stamp of its last crop and the number of its crops."""
        self._saccade_stamp = -np.inf

    def add_budget(self) -> None:
        """Account for one frame."""
        self._tokens = min(self._tokens + MAX_CROPS_PER_FRAME, BURST_CROP_COUNT)

    def update(
        self,
        frame: PreprocessedFrame,
        proposals: Observations,
        tracks: TrackTable,
        foreground: Foreground | None,
    ) -> tuple[Observations, Image]:
        """The proposals with `crop_index` set, and the crops."""
        priorities = np.zeros(0)
        # Live, a frame with detections is already the slowest, so a track's crop waits for another.
        is_deferred = not self._lockstep and (proposals.source == ProposalSource.DETECTOR).any()
        if self._tokens >= self._max_crop_count:
            priorities = self._compute_priorities(frame.stamp, proposals, tracks)
            priorities[is_deferred & (proposals.source == ProposalSource.OPTICAL_FLOW)] = 0
        if priorities.max(initial=0) < 1:
            return proposals, extract_crops(frame.image, proposals.boxes[:0])
        # A network call costs as much as several crops, so boxes that are half due join it.
        rows = np.argsort(-priorities, kind="stable")[: self._max_crop_count]
        rows = rows[priorities[rows] >= 0.5]
        for track_id in proposals.track_id[rows].tolist():
            self._crop_history[track_id] = (
                frame.stamp,
                self._crop_history.get(track_id, (0, 0))[1] + 1,
            )
        # A saccade becomes a background example, so the illumination must have been stable.
        is_stable = foreground is not None and foreground.model_age_s >= self._interval_s
        if is_stable and frame.stamp - self._saccade_stamp >= self._interval_s:
            self._saccade_stamp = frame.stamp
            saccade = self._draw_saccade(proposals, rows, frame.image_size)
            rows = np.append(rows, len(proposals.boxes) + np.arange(len(saccade.boxes)))
            proposals = concatenate_rows(proposals, saccade)
        self._tokens -= len(rows)
        crop_index = proposals.crop_index.copy()
        crop_index[rows] = np.arange(len(rows))
        return replace(proposals, crop_index=crop_index), extract_crops(
            frame.image, proposals.boxes[rows]
        )

    def _compute_priorities(
        self, stamp: float, proposals: Observations, tracks: TrackTable
    ) -> Array:
        """For each proposal, 1 or more if a crop is due."""
        track_ids = tracks.track_id.tolist()
        history = self._crop_history
        self._crop_history = history = {i: history[i] for i in track_ids if i in history}
        stamps, counts = np.reshape([history.get(i, (-np.inf, 0)) for i in track_ids], (-1, 2)).T
        # A new track is cropped more often, to give the learner its first examples.
        intervals_s = self._interval_s * np.minimum((1 + counts) / INITIAL_CROP_COUNT, 1)
        is_user_class = tracks.scores[:, -MAX_USER_CLASS_COUNT:].any(1)
        is_static = ~tracks.has_moved & ~(is_user_class & (counts < USER_CLASS_CROP_COUNT))
        intervals_s[is_static] = self._interval_s * STATIC_INTERVAL_FACTOR
        is_occluder = tracks.is_confirmed & tracks.has_moved
        overlap = compute_ioa(tracks.boxes, tracks.boxes[is_occluder]).sum(1) - is_occluder
        is_eligible = tracks.is_confirmed | tracks.needs_roi_detection
        is_eligible &= (tracks.time_since_update_s == 0) & ((overlap < 0.5) | (counts == 0))
        track_priorities = np.minimum((stamp - stamps) / intervals_s, 2) * is_eligible
        is_propagated = proposals.source == ProposalSource.OPTICAL_FLOW
        priorities = (
            (proposals.track_id[:, None] == tracks.track_id) @ track_priorities * is_propagated
        )
        # The classifier can change only a detection that is ambiguous between classes.
        best, total = proposals.scores.max(1), proposals.scores.sum(1)
        is_new = compute_ioa(proposals.boxes, tracks.boxes).max(1, initial=0) < 0.5
        return np.maximum(priorities, is_new & (total > 0.5) & (best < 0.75 * total))

    def _draw_saccade(
        self, proposals: Observations, rows: Array, image_size: tuple[int, int]
    ) -> Observations:
        """At most one box that overlaps no proposal, with the size of one of `rows`."""
        sizes = self._random.choice(compute_sizes(proposals.boxes[rows]), SACCADE_ATTEMPT_COUNT)
        sizes = np.minimum(sizes, image_size)
        boxes = build_boxes(
            sizes / 2 + self._random.random(sizes.shape) * (image_size - sizes), sizes
        )
        boxes = boxes[~compute_intersections(boxes, proposals.boxes).any(1)][:1]
        scores = np.zeros((len(boxes), proposals.scores.shape[1]))
        return Observations.from_boxes(boxes, scores, image_size, source=ProposalSource.SACCADE)
