"""Turns object files into the track table: existence, class, and the need for the detector."""

from dataclasses import replace
from operator import attrgetter

import numpy as np
from scipy.special import expit

from bio_vision.core.arrays import Array
from bio_vision.core.boxes import clip_boxes, compute_areas
from bio_vision.core.records import UNKNOWN, Observations, TrackTable
from bio_vision.core.scores import renormalize_scores
from bio_vision.vap.tracker.config import TrackerConfig
from bio_vision.vap.tracker.object_file import ObjectFile
from bio_vision.vap.tracker.task_prior import TaskPrior

MIN_MOTION_EVIDENCE = 0.1


def build_table(
    object_files: list[ObjectFile],
    stamp: float,
    image_size: tuple[int, int],
    report_score: float,
    task: TaskPrior,
    config: TrackerConfig,
) -> TrackTable:
    """A track's existence is the probability that its object is real, in its box, and in view."""

    def gather(attribute: str) -> Array:
        return np.array(list(map(attrgetter(attribute), object_files)))

    boxes, scores = gather("box"), gather("class_scores.scores")
    scores = renormalize_scores(scores, scores * task.class_weights)
    classes = scores.argmax(1)
    hit_count, miss_count = gather("existence.hit_count"), gather("existence.miss_count")
    is_classified = hit_count > 0
    real_probability = (
        expit(gather("existence.logit") + task.existence_logits[classes]) * is_classified
    )
    relative_variance = gather("filter.relative_variance")
    position_error = relative_variance / config.max_position_std**2
    visible_ratio = compute_areas(clip_boxes(boxes, image_size)) / compute_areas(boxes)
    is_in_view = visible_ratio >= config.min_visible_ratio
    existence = real_probability / (1 + position_error**2) * is_in_view
    scores *= (existence / np.maximum(scores.max(1), 1e-9))[:, None]

    motion, age_s = gather("existence.motion_evidence"), stamp - gather("birth_stamp")
    detector_score = gather("detector_scores.scores")[np.arange(len(boxes)), classes]
    indecision = np.maximum(
        4 * real_probability * (1 - real_probability) / (1 + hit_count),
        motion * (1 - detector_score),
    )
    priority = real_probability * np.sqrt(np.minimum(position_error, 1))
    priority += config.tentative_priority * indecision
    priority *= is_in_view * (1 - config.site_saving * gather("site_confidence"))
    priority /= 1 + miss_count * (1 - motion / 2)  # A miss says less about an object that moves.
    priority *= np.where(is_classified, task.priority_weights[classes], 1)

    is_plausible = existence >= config.min_birth_ratio * report_score / 2
    is_moving = (motion > MIN_MOTION_EVIDENCE) | (~is_classified & (age_s < config.evidence_time_s))
    return TrackTable.from_columns(
        scores / np.maximum(scores.sum(1, keepdims=True), 1),
        image_size,
        bottom_up_scores=gather("bottom_up_scores.scores"),
        track_id=gather("track_id"),
        boxes=boxes,
        position_std=np.sqrt(relative_variance),
        is_confirmed=existence >= report_score,
        is_active=is_in_view & (is_plausible | is_moving),
        velocity=gather("filter.velocity"),
        has_velocity=is_plausible & gather("was_confirmed") & (age_s > config.evidence_time_s / 2),
        growth_rate=gather("filter.growth_rate"),
        time_since_update_s=stamp - gather("update_stamp"),
        has_moved=gather("has_moved"),
        detector_score=detector_score,
        detection_priority=priority,
        needs_roi_detection=(motion > 0.5) & (detector_score < config.min_classified_score),
        crop_index=gather("crop_index"),
        view_index=gather("view_index"),
        view_quality=gather("view_quality"),
        view_priority=gather("view_priority"),
        provisional_id=gather("provisional_id"),
        name=gather("name"),
    )


def move_table(table: TrackTable, observations: Observations, elapsed_s: float) -> TrackTable:
    """A keyframe's `table`, with the boxes of an intermediate frame `elapsed_s` later."""
    rows, sources = np.nonzero(table.track_id[:, None] == observations.track_id)
    boxes, time_since_update_s = table.boxes.copy(), table.time_since_update_s + elapsed_s
    boxes[rows] = observations.boxes[sources]
    time_since_update_s[rows[observations.flow_confidence[sources] > 0]] = 0
    no_index = np.full_like(table.crop_index, UNKNOWN)
    return replace(
        table,
        boxes=boxes,
        time_since_update_s=time_since_update_s,
        crop_index=no_index,
        view_index=no_index,
        image_size=observations.image_size,
    )
