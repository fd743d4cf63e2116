"""Selects the detections that are embedded for re-identification, within a budget."""

from dataclasses import replace

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import compute_iou
from bio_vision.core.crops import extract_views
from bio_vision.core.frame import PreprocessedFrame
from bio_vision.core.records import Observations, ProposalSource, TrackTable
from bio_vision.models.reid import ReidNetwork

MAX_VIEWS_PER_FRAME, BURST_VIEW_COUNT = 1.2, 24
"""The budget: a mean, and the most that can be saved up."""
MAX_VIEW_COUNT, MAX_LIVE_VIEW_COUNT = 6, 3
"""In one frame. Each view delays a live camera's tracks."""
MIN_SCORE = 0.3
SAME_OBJECT_IOU = 0.5


class ViewSampler:
    def __init__(self, network: ReidNetwork, lockstep: bool) -> None:
        self._max_view_count = MAX_VIEW_COUNT if lockstep else MAX_LIVE_VIEW_COUNT
        self._network, self._tokens = network, float(BURST_VIEW_COUNT)

    def add_budget(self) -> None:
        """Add one frame's budget, whether or not it is a keyframe."""
        self._tokens = min(self._tokens + MAX_VIEWS_PER_FRAME, BURST_VIEW_COUNT)

    def update(
        self, frame: PreprocessedFrame, proposals: Observations, tracks: TrackTable
    ) -> Observations:
        """The proposals with views of new objects, and of the tracks that need one."""
        rows = self._select_rows(proposals, tracks)
        if not len(rows):
            return proposals
        view_index = proposals.view_index.copy()
        view_index[rows] = np.arange(len(rows))
        views = extract_views(frame.image, proposals.boxes[rows])
        return replace(
            proposals, view_index=view_index, views=views, embeddings=self._network(views)
        )

    def _select_rows(self, proposals: Observations, tracks: TrackTable) -> Array:
        scores = proposals.scores.max(1)
        rows = np.flatnonzero((proposals.source == ProposalSource.DETECTOR) & (scores >= MIN_SCORE))
        if not len(rows):
            return rows
        is_match = compute_iou(proposals.boxes[rows], tracks.boxes) > SAME_OBJECT_IOU
        is_match &= tracks.is_confirmed
        priorities = (is_match * tracks.view_priority).max(1, initial=0) + ~is_match.any(1)
        priorities *= scores[rows]
        view_count = min(int(self._tokens), self._max_view_count)
        order = np.argsort(-priorities, kind="stable")[:view_count]
        rows = rows[order[priorities[order] > 0]]
        self._tokens -= len(rows)
        return rows
