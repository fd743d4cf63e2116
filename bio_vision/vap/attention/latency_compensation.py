"""Propagates a late detector result to the current frame.

A detection of a tracked object moves as its track has moved. The others are carried by optical flow
through the stored frames, which is as accurate but delays the current frame.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import (
    compute_centers,
    compute_extents,
    compute_iou,
    compute_mean_sides,
    warp_boxes_clamped,
)
from bio_vision.core.scores import shift_score_logits
from bio_vision.vap.attention.appearance import compute_appearance
from bio_vision.vap.attention.config import AttentionConfig
from bio_vision.vap.attention.detector import DetectionResult
from bio_vision.vap.attention.propagation import FrameState, propagate_boxes

MIN_STEP_S = 0.09
"""Frames are stored at least this far apart, which bounds the memory and the number of steps."""
LONG_LATENCY_S = 0.5
"""Beyond this, errors compound, and a path counts as longer in proportion to the latency."""
MAX_HISTORY_LENGTH = 100
MAX_BOX_COUNT, MIN_FLOW_SCORE = 40, 0.3
"""Only the strongest late detections get optical flow, so that the current frame is not delayed."""
SAME_OBJECT_IOU = 0.5


@dataclass(frozen=True)
class CompensatedResult:
    boxes: Array
    scores: Array
    error_px: Array
    detectability: Array
    """For each current track, the probability that `boxes` includes it."""


class LatencyCompensator:
    def __init__(self, config: AttentionConfig) -> None:
        self._config = config
        self._history: deque[FrameState] = deque(maxlen=MAX_HISTORY_LENGTH)
        self._homography = np.eye(3)
        """The camera's motion since the last stored state."""
        self._delivery_stamp = -np.inf
        """The stamp of the frame that received the last result."""

    def record_frame(
        self, state: FrameState, was_requested: bool, is_needed: Callable[[float], bool]
    ) -> None:
        """Store `state` if it is due, and drop the states whose stamps fail `is_needed`."""
        history, stamp = self._history, state.frame.stamp
        while history and not is_needed(history[0].frame.stamp):
            history.popleft()
        self._homography = state.homography @ self._homography if history else np.eye(3)
        is_due = was_requested or not history or stamp - history[-1].frame.stamp >= MIN_STEP_S
        if is_due and is_needed(stamp):
            frame = state.frame.detach_image()
            history.append(replace(state, frame=frame, homography=self._homography))
            self._homography = np.eye(3)

    def compensate(self, result: DetectionResult, current: FrameState) -> CompensatedResult | None:
        """The result as of `current`, or None if no stored frame corresponds to it."""
        states = [
            *self._history,
            replace(current, homography=current.homography @ self._homography),
        ]
        offsets_s = [abs(state.frame.stamp - result.stamp) for state in states]
        # Attention may have dropped the very frame that an external detector used.
        if min(offsets_s) > 2 * MIN_STEP_S:
            return None
        states = states[len(states) - 1 - int(np.argmin(offsets_s[::-1])) :]
        origin, config = states[0], self._config
        detectability = np.ones(len(origin.tracks.boxes))
        if result.layout is not None:
            detectability = result.layout.compute_detectability(
                origin.tracks.boxes, origin.frame.image_size, config.detectable_side_px
            )
        # After another result has corrected the tracks, their displacement is not only motion.
        are_tracks_uncorrected = self._delivery_stamp < origin.frame.stamp
        self._delivery_stamp = current.frame.stamp
        if len(states) == 1:
            return CompensatedResult(result.boxes, result.scores, result.pixel_sizes, detectability)

        is_same_track = current.tracks.track_id[:, None] == origin.tracks.track_id
        is_carrier = (current.tracks.is_active & are_tracks_uncorrected)[:, None] & is_same_track
        carried = _carry_by_tracks(result.boxes, states, is_carrier)
        ranking = np.argsort(-result.scores.max(1), kind="stable")
        replayed = self._carry_by_flow(result, ranking[~np.isin(ranking, carried[1])], states)
        boxes, indices, path_lengths = map(np.concatenate, zip(carried, replayed, strict=True))
        first = compute_appearance(origin.frame, None, result.boxes[indices], config)
        similarity = (first * compute_appearance(current.frame, None, boxes, config)).sum(1)
        is_similar = similarity > config.min_late_similarity
        boxes, indices, path_lengths = (each[is_similar] for each in (boxes, indices, path_lengths))
        # A track whose detection was dropped has not been missed.
        dropped_iou = compute_iou(origin.tracks.boxes, np.delete(result.boxes, indices, 0))
        detectability *= dropped_iou.max(1, initial=0) < SAME_OBJECT_IOU
        latency_s = current.frame.stamp - origin.frame.stamp
        path_lengths = path_lengths * max(latency_s / LONG_LATENCY_S, 1)
        drift_px = config.late_error_rate * np.sqrt(path_lengths) * compute_mean_sides(boxes)
        error_px = np.hypot(result.pixel_sizes[indices], drift_px)
        bias = config.late_bias_logit * np.minimum(path_lengths, 1)
        scores = shift_score_logits(result.scores[indices], -bias)
        return CompensatedResult(boxes, scores, error_px, is_same_track @ detectability)

    def _carry_by_flow(
        self, result: DetectionResult, indices: Array, states: list[FrameState]
    ) -> tuple[Array, Array, Array]:
        """The boxes that reach the last state, their indices in `result`, and their path lengths.

        A path length is in box sides, and counts a step of low confidence as a longer one.
        """
        config, origin = self._config, states[0]
        indices = indices[result.scores[indices].max(1) >= MIN_FLOW_SCORE][:MAX_BOX_COUNT]
        boxes = result.boxes[indices]
        iou = compute_iou(boxes, origin.tracks.boxes)
        iou = np.column_stack([np.full(len(boxes), SAME_OBJECT_IOU), iou])
        velocity = np.vstack([np.zeros(2), origin.tracks.velocity])[iou.argmax(1)]
        has_velocity = np.append(False, origin.tracks.has_velocity)[iou.argmax(1)]
        path_lengths: Array = np.zeros(len(boxes))
        for before, after in pairwise(states):
            if not len(boxes):
                break
            elapsed_s = max(after.frame.stamp - before.frame.stamp, 1e-3)
            warped_boxes = warp_boxes_clamped(boxes, after.homography, after.frame.image_size)
            moved_boxes, confidence = propagate_boxes(
                before.frame,
                after.frame,
                boxes,
                warped_boxes,
                warped_boxes + np.tile(velocity, 2) * elapsed_s,
                has_velocity,
                np.ones(len(boxes), bool),
                before.foreground,
                config,
            )
            velocity = (velocity + compute_centers(moved_boxes - warped_boxes) / elapsed_s) / 2
            steps = np.abs(moved_boxes - warped_boxes).max(1) / compute_mean_sides(boxes)
            path_lengths += steps / np.maximum(confidence, 1e-3)
            is_tracked = confidence > config.off_object_weight
            boxes, velocity, has_velocity, indices, path_lengths = (
                each[is_tracked]
                for each in (moved_boxes, velocity, has_velocity, indices, path_lengths)
            )
        return boxes, indices, path_lengths


def _carry_by_tracks(
    boxes: Array, states: list[FrameState], is_carrier: Array
) -> tuple[Array, Array, Array]:
    """As `_carry_by_flow`, for the `boxes` that coincide with a track of the first state.

    Args:
        is_carrier: The last state's tracks x the first's: the pairs that may carry a box.
    """
    origin, current = states[0].tracks, states[-1].tracks
    current_rows, origin_rows = np.nonzero(is_carrier)
    iou = compute_iou(boxes, origin.boxes[origin_rows])
    indices = np.flatnonzero(iou.max(1, initial=0) > SAME_OBJECT_IOU)
    if not len(indices):
        return boxes[:0], indices, np.zeros(0)
    pairs = iou[indices].argmax(1)
    before, after = origin.boxes[origin_rows[pairs]], current.boxes[current_rows[pairs]]
    offsets = (boxes[indices] - before) * compute_extents(after) / compute_extents(before)
    homography = reduce(np.matmul, [state.homography for state in states[:0:-1]])
    warped = warp_boxes_clamped(before, homography, states[-1].frame.image_size)
    return after + offsets, indices, np.abs(after - warped).max(1) / compute_mean_sides(before)
