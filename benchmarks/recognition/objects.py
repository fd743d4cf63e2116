"""Accuracy on COCO photos: mAP on still frames, and the labels of moving non-person cutouts.

python -m benchmarks.recognition.objects --data DIR [--task CLASSES]
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from skimage.data import gravel

from benchmarks.clips import Clip, list_clip_directories
from bio_vision import Pipeline
from bio_vision.cameras.photos import read_photo
from bio_vision.core.arrays import Array, Image
from bio_vision.core.boxes import compute_iou
from bio_vision.core.records import Track
from bio_vision.core.threads import limit_library_threads
from bio_vision.models.detector import Detections, Detector
from bio_vision.settings import load_settings

WIDTH, HEIGHT, RATE_HZ, FRAME_COUNT = 640, 480, 15, 30
MIN_SIDE_PX, SIDE_PX, STEP_PX = 48, 150, 5
STILL_FRAME_COUNT = 2 * RATE_HZ
SEQUENCE_GAP_S = 100
"""The gap in stamps between photos or scenes, which resets the tracker."""


class Cutout(NamedTuple):
    label: str
    pixels: Image
    mask: Array


class Outcome(NamedTuple):
    label: str
    detector_label: str
    track_labels: tuple[str, ...]
    """For each frame; empty where no track matches."""


def measure_photo_map(directory: Path, report_score: float) -> dict[str, float]:
    """mAP at `report_score` of the detector, and of the tracks on the first and last frames.

    Each photo is repeated as STILL_FRAME_COUNT frames. The first frame's tracks are that frame's
    detections, before any propagation, association or track deletion.
    """
    coco = COCO(str(directory / "instances.json"))
    settings = load_settings(report_score=report_score, learn=False, context_half_life=0)
    detector, detected, first_tracks, last_tracks = Detector(settings), {}, {}, {}
    with Pipeline(settings) as pipeline:
        for index, (image_id, photo) in enumerate(coco.imgs.items()):
            image = read_photo(directory / photo["file_name"])
            detected[image_id] = _convert_to_tracks(detector(image), detector, report_score)
            stamps = SEQUENCE_GAP_S * index + np.arange(STILL_FRAME_COUNT) / RATE_HZ
            frames = [pipeline.update(image, stamp) for stamp in stamps]
            first_tracks[image_id], last_tracks[image_id] = frames[0], frames[-1]
    return {
        "detector": _compute_map(coco, detected),
        "first frame (bypasses the tracker's rules)": _compute_map(coco, first_tracks),
        f"frame {STILL_FRAME_COUNT}": _compute_map(coco, last_tracks),
    }


def _convert_to_tracks(detections: Detections, detector: Detector, min_score: float) -> list[Track]:
    return [
        Track(
            0, detector.labels[scores.argmax()], float(scores.max()), (x, y, right - x, bottom - y)
        )
        for (x, y, right, bottom), scores in zip(
            detections.boxes.tolist(), detections.scores, strict=True
        )
        if scores.max() >= min_score
    ]


def _compute_map(coco: Any, tracks_by_image: dict[int, list[Track]]) -> float:
    category_ids = {category["name"]: number for number, category in coco.cats.items()}
    rows = [
        {
            "image_id": number,
            "category_id": category_ids[track.label],
            "bbox": list(track.box),
            "score": track.score,
        }
        for number, tracks in tracks_by_image.items()
        for track in tracks
        if track.label in category_ids
    ]
    evaluator = COCOeval_faster(coco, coco.loadRes(rows), "bbox")
    evaluator.run()
    return 100 * float(evaluator.stats[0])


def load_cutouts(directory: Path) -> Iterator[Cutout]:
    coco = COCO(str(directory / "instances.json"))
    for annotation in coco.anns.values():
        label = coco.cats[annotation["category_id"]]["name"]
        x, y, width, height = np.rint(annotation["bbox"]).astype(int)
        if label != "person" and not annotation["iscrowd"] and min(width, height) >= MIN_SIDE_PX:
            photo = read_photo(directory / coco.imgs[annotation["image_id"]]["file_name"])
            scale = SIDE_PX / max(width, height)
            pixels, mask = (
                cv2.resize(full_image[y : y + height, x : x + width], None, fx=scale, fy=scale)
                for full_image in (photo, np.ascontiguousarray(coco.annToMask(annotation)))
            )
            yield Cutout(label, pixels, mask > 0)


def render_scene(cutouts: list[Cutout], frame: int) -> tuple[Image, Array]:
    """The objects in two rows, which move opposite ways over a floor, and their boxes."""
    image = cv2.cvtColor(cv2.resize(gravel() // 4 + 110, (WIDTH, HEIGHT)), cv2.COLOR_GRAY2BGR)
    boxes = []
    for index, (_, pixels, mask) in enumerate(cutouts):
        row, column = divmod(index, 2)
        x = 15 + 300 * column + STEP_PX * (FRAME_COUNT - frame if row else frame)
        y, (height, width) = 50 + 230 * row, mask.shape
        image[y : y + height, x : x + width][mask] = pixels[mask]
        boxes.append((x, y, x + width, y + height))
    return image, np.array(boxes)


def _match_labels(boxes: Array, tracks: list[Track]) -> list[str]:
    track_boxes = np.array([track.box for track in tracks]).reshape(-1, 4)
    track_boxes[:, 2:] += track_boxes[:, :2]
    return [
        tracks[iou.argmax()].label if iou.max(initial=0) > 0.5 else ""
        for iou in compute_iou(boxes, track_boxes)
    ]


def track_moving_cutouts(data_directory: Path, task: str) -> tuple[list[Outcome], float]:
    """Return the outcomes and the detector's call count, after a clip that biases to people."""
    settings = load_settings(task=task)
    detector, outcomes, call_count = Detector(settings), [], 0.0
    objects = list(load_cutouts(data_directory / "images" / "coco50"))
    with Pipeline(settings) as pipeline:
        for image, stamp in Clip.read(list_clip_directories(data_directory)[-1]):
            pipeline.update(image, stamp)
        for start_s, first in zip(count(SEQUENCE_GAP_S, SEQUENCE_GAP_S), range(0, len(objects), 4)):
            cutouts, track_labels = objects[first : first + 4], []
            for frame in range(FRAME_COUNT):
                image, boxes = render_scene(cutouts, frame)
                track_labels.append(
                    _match_labels(boxes, pipeline.update(image, start_s + frame / RATE_HZ))
                )
                call_count += pipeline.attention.detector_call is not None
            image, boxes = render_scene(cutouts, FRAME_COUNT // 2)
            detector_labels = _match_labels(
                boxes, _convert_to_tracks(detector(image), detector, settings.report_score)
            )
            outcomes += map(
                Outcome,
                (cutout.label for cutout in cutouts),
                detector_labels,
                zip(*track_labels, strict=True),
            )
    return outcomes, call_count


def count_outcomes(outcomes: list[Outcome]) -> Counter[str]:
    counts = Counter[str]()
    for label, detected, track_labels in outcomes:
        [(majority_label, _)] = Counter(track_labels).most_common(1)
        counts["objects"] += 1
        counts["labeled person"] += majority_label == "person"
        counts["detector correct"] += detected == label
        counts["detector and track correct"] += detected == label == majority_label
        counts["detector correct, track labeled person"] += (
            detected == label and majority_label == "person"
        )
    return counts


def report_task_priming(data_directory: Path, task: str) -> None:
    """Print the fraction of frames with a correct label, without the task and with it."""
    task_labels = {name.strip() for name in task.split(",")}
    print("| task | its classes | the others | others given one of its names | detector calls |")
    print("| --- " * 5 + "|")
    for active_task in ("", task):
        outcomes, call_count = track_moving_cutouts(data_directory, active_task)
        truth, _, track_labels = map(np.array, zip(*outcomes, strict=True))
        is_task_class, is_correct = (
            np.isin(truth, list(task_labels)),
            track_labels == truth[:, None],
        )
        has_task_label = np.isin(track_labels[~is_task_class], list(task_labels))
        print(
            f"| {active_task or 'none'} | {is_correct[is_task_class].mean():.1%} of "
            f"{is_task_class.sum()} | "
            f"{is_correct[~is_task_class].mean():.1%} of {(~is_task_class).sum()} | "
            f"{has_task_label.mean():.1%} | {call_count:.0f} |",
            flush=True,
        )


def main() -> None:
    limit_library_threads()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--task", default="", help="measure only the effect of this task")
    options = parser.parse_args()
    if options.task:
        return report_task_priming(options.data, options.task)
    for min_score in (0.5, 0.001):
        maps = measure_photo_map(options.data / "images" / "coco50", min_score)
        cells = ", ".join(f"{name} {value:.1f}" for name, value in maps.items())
        print(f"mAP above {min_score}: {cells}", flush=True)
    print(json.dumps(count_outcomes(track_moving_cutouts(options.data, "")[0])))


if __name__ == "__main__":
    main()
