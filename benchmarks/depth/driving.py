"""Measures false tracks, mislabelled examples and range errors of a rover's camera in Gazebo.

python -m benchmarks.depth.driving
"""

import argparse
import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from bio_vision import Pipeline
from bio_vision.core.arrays import Array
from bio_vision.core.boxes import clip_boxes, compute_areas, compute_ioa, compute_iou, compute_sizes
from bio_vision.core.crops import extract_crops
from bio_vision.core.threads import limit_library_threads
from bio_vision.depth.placing import place
from bio_vision.memory.examples import get_display_name
from bio_vision.settings import Settings
from bio_vision.sim.cutouts import load_cutout
from bio_vision.sim.gazebo.rover import (
    IMAGE_SIZE,
    INTRINSICS,
    RoverFrame,
    VelocityProfile,
    drive_rover,
)
from bio_vision.sim.gazebo.yard import FIGURES

DURATION_S = 12.0
MIN_FIGURE_IOA = 0.5
"""A box belongs to a figure if this fraction of it overlaps the figure, so parts count too."""
MIN_FULL_FIGURE_IOU = 0.7
NO_FIGURE = -1
TIE_POSITION = np.array([0.49, 0.71])


def get_weaving_velocity(stamp: float) -> tuple[float, float, float]:
    heading = 0.35 * math.sin(1.6 * stamp)
    return 0.55 * math.cos(heading), 0.3 * math.sin(heading), 0.56 * math.cos(1.6 * stamp)


VELOCITY_PROFILES: dict[str, VelocityProfile] = {
    "ahead": lambda _: (0.6, 0, 0),
    "sideways": lambda stamp: (0, 1.0 if stamp < 4 else -1.0, 0),
    "weaving": get_weaving_velocity,
    "stop and go": lambda stamp: (0.5, -0.15, 0) if stamp % 4 >= 2 else (0, 0, 0),
    "slantwise": lambda stamp: (0.1, -0.8 if stamp < 4 else 0.8, 0.03),
}


@dataclass
class DrivingMetrics:
    tracks: int = 0
    false_tracks: list[tuple[str, float]] = field(default_factory=list)
    """The label and highest detector score of each track that was mostly on no figure."""
    examples: int = 0
    wrong_examples: list[str] = field(default_factory=list)
    range_errors: list[float] = field(default_factory=list)
    """Relative to the true range, for each frame of each track that is on a figure."""
    position_errors: list[float] = field(default_factory=list)
    """Distance from the true center, relative to the range, for boxes of a whole figure."""


def match_figures(boxes: Array, frame: RoverFrame) -> list[int]:
    truth = clip_boxes(frame.compute_true_boxes(), IMAGE_SIZE)
    match_scores = (compute_ioa(boxes, truth) >= MIN_FIGURE_IOA) * compute_iou(boxes, truth)
    return np.where(match_scores.any(1), match_scores.argmax(1), NO_FIGURE).tolist()


def get_true_labels(boxes: Array, frame: RoverFrame) -> list[str]:
    """Return each box's label, empty for background. A small box on the admiral's tie is a tie."""
    labels = []
    for box, figure in zip(boxes, match_figures(boxes, frame), strict=True):
        figure_box = frame.compute_true_boxes()[figure]
        tie_point = figure_box[:2] + TIE_POSITION * compute_sizes(figure_box)
        is_tie = (
            (box[:2] < tie_point).all()
            and (tie_point < box[2:]).all()
            and 4 * compute_areas(box) < compute_areas(figure_box)
        )
        name = "" if figure == NO_FIGURE else FIGURES[figure].name
        labels.append("tie" if is_tie and name == "admiral" else name and load_cutout(name).label)
    return labels


def measure_driving(frames: Iterable[RoverFrame], settings: Settings) -> DrivingMetrics:
    metrics, labels = DrivingMetrics(), {}
    figure_counts_by_id: defaultdict[int, Counter[int]] = defaultdict(Counter)
    max_score_by_id: defaultdict[int, float] = defaultdict(float)
    true_label_by_crop: dict[bytes, str] = {}
    with Pipeline(settings) as pipeline:
        for frame in frames:
            tracks = pipeline.update(frame.image, frame.stamp)
            boxes = np.array([track.box for track in tracks]).reshape(-1, 4)
            boxes[:, 2:] += boxes[:, :2]
            figures = dict(zip(tracks, match_figures(boxes, frame), strict=True))
            for track, figure in figures.items():
                figure_counts_by_id[track.id][figure] += 1
                labels[track.id] = track.label
            if (detections := pipeline.detections) and (track_table := pipeline.track_table):
                for track_id, score in zip(
                    track_table.track_id, track_table.detector_score.tolist(), strict=True
                ):
                    max_score_by_id[int(track_id)] = max(
                        max_score_by_id[int(track_id)], round(score, 2)
                    )
                crop_boxes = detections.boxes[detections.crop_index >= 0]
                crop_keys = (crop.tobytes() for crop in extract_crops(frame.image, crop_boxes))
                true_label_by_crop.update(
                    zip(crop_keys, get_true_labels(crop_boxes, frame), strict=True)
                )
            true_iou = compute_iou(boxes, frame.compute_true_boxes())
            for track_3d in place(tracks, frame.depth_m, INTRINSICS, IMAGE_SIZE):
                if (figure := figures[track_3d.track]) == NO_FIGURE:
                    continue
                true_position = (
                    FIGURES[figure].compute_corners(frame.stamp).mean(0) - frame.position
                )
                position = frame.rotation.apply(track_3d.position)
                range_m = np.linalg.norm(true_position)
                metrics.range_errors.append(float(abs(np.linalg.norm(position) / range_m - 1)))
                if true_iou[tracks.index(track_3d.track), figure] >= MIN_FULL_FIGURE_IOU:
                    metrics.position_errors.append(
                        float(np.linalg.norm(position - true_position) / range_m)
                    )
        examples = pipeline.learner.contents.examples
    metrics.tracks, metrics.examples = len(figure_counts_by_id), len(examples)
    metrics.false_tracks = [
        (labels[track_id], max_score_by_id[track_id])
        for track_id, figure_counts in figure_counts_by_id.items()
        if 2 * figure_counts[NO_FIGURE] > figure_counts.total()
    ]
    for example in examples:
        true_label = true_label_by_crop[example.crop.tobytes()]
        if example.label != true_label:
            metrics.wrong_examples.append(
                f"{get_display_name(true_label)} as {get_display_name(example.label)}"
            )
    return metrics


def summarize_errors(errors: list[float]) -> dict[str, float]:
    return {
        "count": len(errors),
        "median": round(float(np.median(errors)), 4),
        "within_5_percent": round(float(np.mean(np.array(errors) <= 0.05)), 4),
    }


def main() -> None:
    limit_library_threads()
    argparse.ArgumentParser(description=__doc__).parse_args()
    for name, profile in VELOCITY_PROFILES.items():
        metrics = measure_driving(drive_rover(profile, DURATION_S), Settings())
        errors = {
            key: summarize_errors(values)
            for key, values in vars(metrics).items()
            if "errors" in key
        }
        print(json.dumps({"course": name} | vars(metrics) | errors), flush=True)


if __name__ == "__main__":
    main()
