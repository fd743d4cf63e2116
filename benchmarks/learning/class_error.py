"""Class error on video, as context, object files and learning are added (VAP, section 5.2).

python -m benchmarks.learning.class_error --data DIR [--networks weak strong] [--plot FILE]
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks import result_cache
from benchmarks.clips import Clip
from benchmarks.recognition.coco_photos import load_coco_photos
from bio_vision import Pipeline
from bio_vision.core.arrays import Array, Image
from bio_vision.core.boxes import (
    build_boxes,
    compute_intersections,
    compute_ioa,
    compute_iou,
    compute_sizes,
)
from bio_vision.core.crops import extract_crops
from bio_vision.core.records import Observations, ProposalSource, TrackTable
from bio_vision.core.threads import limit_library_threads
from bio_vision.models.detector import Detector
from bio_vision.settings import Settings, load_settings
from bio_vision.vap.tracker.association import solve_assignment

CLIPS = ("PETS09-S2L1", "CAVIAR-Walk3a")
NETWORKS = {"weak": Settings().feature_network, "strong": "timm/resnet50.a1_in1k"}
STEPS = ("bottom-up", "+ context", "+ object files", "+ learning")
MIN_CLASS_SCORE = 0.2
FRAME_STRIDE = 3
DETECTION_MATCH_IOU = 0.5
TRACK_MATCH_IOU = 0.3
OFF_FRAME_BOX = (-9, -9, -8, -8)
"""The box of a crop that comes from a photo, and not from the frame."""


@dataclass(frozen=True)
class FrameSamples:
    """One frame's labeled samples: the people, then an equal number of negatives."""

    boxes: Array
    crops: Image


def generate_samples(clip: Clip, data_directory: Path) -> Iterator[FrameSamples | None]:
    """A negative is background, a static object or a coco50 object, with equal probability."""
    rng = np.random.default_rng(0)
    detections = Detector(Settings())(np.median(clip.images[::20], 0).astype(np.uint8))
    # The median image has no people, so these include the detector's false persons.
    static_boxes = detections.boxes[detections.scores.max(1) > 0.3]
    photo_crops = np.vstack(
        [
            _extract_non_person_crops(photo.image, photo.boxes, photo.names)
            for photo in load_coco_photos(data_directory)
        ]
    )
    for index, image in enumerate(clip.images):
        truth = clip.truth[clip.truth[:, 0] == index]
        people = truth[truth[:, 6] == 1, 2:6]
        if index % FRAME_STRIDE or not len(people):
            yield None
            continue
        boxes, crops = list(people), list(extract_crops(image, people))
        for size in compute_sizes(people):
            background_boxes = build_boxes(
                size / 2 + rng.random((50, 2)) * (clip.size - size), size
            )
            negative_type = rng.integers(3)
            if negative_type == 2:
                boxes.append(OFF_FRAME_BOX)
                crops.append(rng.choice(photo_crops))
                continue
            candidates = (
                np.vstack([rng.permutation(static_boxes), background_boxes])
                if negative_type
                else background_boxes
            )
            boxes.append(candidates[~compute_intersections(candidates, truth[:, 2:6]).any(1)][0])
            crops.append(extract_crops(image, boxes[-1][None])[0])
        yield FrameSamples(np.array(boxes, np.float32), np.array(crops))


def _extract_non_person_crops(image: Image, boxes: Array, names: Array) -> Image:
    people = boxes[names == "person"]
    overlap = np.maximum(compute_ioa(boxes, people), compute_ioa(people, boxes).T).max(1, initial=0)
    return extract_crops(image, boxes[overlap < 0.2])


def predict_samples(
    clip: Clip, samples_by_frame: list[FrameSamples | None], settings: Settings
) -> Array:
    """One row for each sample: its stamp, whether it is a person, and three stages' predictions.

    A prediction is two columns: whether the class is person, and the person score.
    """
    rows = []
    with Pipeline(settings) as pipeline:
        person = pipeline.labels.index("person")
        for (image, stamp), samples in zip(clip, samples_by_frame, strict=True):
            previous_svm = pipeline.classifier.svm
            pipeline.update(image, stamp)
            if samples is None:
                continue
            # A frame is scored with the SVM from before the learner saw that frame.
            current_svm, pipeline.classifier.svm = pipeline.classifier.svm, previous_svm
            proposals = _build_proposals(samples.boxes, pipeline.detections)
            detections = pipeline.classifier.update(proposals, samples.crops)
            pipeline.classifier.svm = current_svm
            context_scores = pipeline.itc.update(detections, pipeline.expectation).scores
            count = len(samples.boxes)
            columns = [np.full(count, stamp), np.arange(count) < count / 2]
            for scores in (
                detections.scores,
                context_scores,
                _apply_track_scores(samples.boxes, context_scores, pipeline.track_table),
            ):
                is_predicted = (scores.argmax(1) == person) & (scores[:, person] > MIN_CLASS_SCORE)
                columns += [is_predicted, scores[:, person]]
            rows.append(np.column_stack(columns))
    return np.vstack(rows)


def _build_proposals(boxes: Array, detections: Observations) -> Observations:
    """Proposals with the scores of the detections that match them, if the frame has any."""
    is_detection = detections.source == ProposalSource.DETECTOR
    match_scores = (
        (compute_iou(boxes, detections.boxes) >= DETECTION_MATCH_IOU)
        * is_detection
        * detections.scores.max(1)
    )
    scores = np.zeros((len(boxes), detections.scores.shape[1]))
    for row, detection_row in solve_assignment(match_scores):
        scores[row] = detections.scores[detection_row]
    proposals = Observations.from_boxes(
        boxes, scores, tuple(detections.image_size), source=ProposalSource.MOTION
    )
    return replace(proposals, crop_index=np.arange(len(boxes)))


def _apply_track_scores(boxes: Array, scores: Array, tracks: TrackTable) -> Array:
    """A box on a confirmed track takes its scores; on an unconfirmed static track, zeros."""
    is_static = (tracks.has_moved == 0) & (tracks.time_since_update_s == 0)
    scores, is_decided = scores.copy(), tracks.is_confirmed | is_static
    match_scores = (
        (compute_iou(boxes, tracks.boxes) - TRACK_MATCH_IOU)
        * is_decided
        * (1 + tracks.is_confirmed)
    )
    for row, track_row in solve_assignment(match_scores):
        scores[row] = tracks.scores[track_row] * tracks.is_confirmed[track_row]
    return scores


def run_experiment(clip: Clip, data_directory: Path, network: str) -> Array:
    """As `predict_samples`, with a prediction for each of STEPS."""
    samples_by_frame = list(generate_samples(clip, data_directory))
    without_learning, with_learning = (
        predict_samples(clip, samples_by_frame, load_settings(feature_network=network, learn=learn))
        for learn in (False, True)
    )
    return np.hstack([without_learning, with_learning[:, -2:]])


def find_errors(rows: Array) -> Array:
    """Samples x STEPS: whether a person was missed, or a negative was classified as a person."""
    return rows[:, 2::2] != rows[:, 1:2]


def format_table(results: dict[tuple[str, str], Array]) -> str:
    lines = [f"| network | clip | samples | {' | '.join(STEPS)} |", "| --- " * 7 + "|"]
    for (network, name), rows in results.items():
        is_person, cells = rows[:, 1] > 0, []
        for errors, scores in zip(find_errors(rows).T, rows[:, 3::2].T, strict=True):
            precision = 100 * average_precision_score(is_person, scores)
            cells.append(
                f"{errors.mean():.1%} ({errors[is_person].mean():.1%}, "
                f"{errors[~is_person].mean():.1%}) / {precision:.1f}"
            )
        lines.append(f"| {network} | {name} | {len(rows)} | {' | '.join(cells)} |")
    title = "class error (missed people, negatives classified as a person) / average precision"
    return "\n".join([title, "", *lines])


def plot_errors(results: dict[tuple[str, str], Array], path: Path) -> None:
    from matplotlib.figure import Figure

    count = len(results) // len(CLIPS)
    figure = Figure((10, 3.2 * count), layout="constrained")
    grid = figure.subplots(count, len(CLIPS), sharey=True, squeeze=False)
    for axes, ((network, name), rows) in zip(grid.flat, results.items(), strict=True):
        errors = np.cumsum(find_errors(rows), 0) / np.arange(1, len(rows) + 1)[:, None]
        axes.plot(rows[:, 0], errors, label=STEPS)
        axes.axhline(0.03, color="0.5", linestyle=":", label="published")
        axes.set(title=f"{name}, {network} network", xlabel="seconds", ylabel="cumulative error")
        axes.spines[["top", "right"]].set_visible(False)
    grid[0, 0].legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


def main() -> None:
    limit_library_threads()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--out", type=Path, default="out/learning", help="caches finished runs")
    parser.add_argument("--plot", type=Path, default="out/learning_video.png")
    arguments = parser.parse_args()
    results = {}
    for network in arguments.networks:
        for name in CLIPS:

            def measure_clip(name: str = name, network: str = network) -> Array:
                clip = Clip.read(arguments.data / "video" / name)
                return run_experiment(clip, arguments.data, NETWORKS[network])

            path = (
                arguments.out / result_cache.compute_code_digest() / f"video-{network}-{name}.json"
            )
            results[network, name] = np.array(result_cache.load_or_compute(path, measure_clip))
    pooled = {
        (network, "both"): np.vstack([results[network, name] for name in CLIPS])
        for network in arguments.networks
    }
    print(format_table(results | pooled))
    plot_errors(results, arguments.plot)


if __name__ == "__main__":
    main()
