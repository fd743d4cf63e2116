"""Teaches each single-target clip's object from five crops of its first fifth, and scores the rest.

python -m benchmarks.learning.few_shot --data DIR [--detector NAME] [--clips NAME ...]
    [--parts accuracy cost bolts]
"""

import argparse
import json
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.clips import Clip, list_clip_directories
from bio_vision import Pipeline
from bio_vision.cameras import open_source
from bio_vision.core.arrays import Array, Image
from bio_vision.core.boxes import boxes_to_slices, compute_iou
from bio_vision.core.records import Track
from bio_vision.core.threads import limit_library_threads
from bio_vision.learning.teaching_photos import make_photo_example
from bio_vision.models.detector import DEFAULT_DETECTOR
from bio_vision.settings import Settings, load_settings

LABEL = "target"
CROP_COUNT = 5
MATCH_IOU = 0.5
BOLT_BOXES: dict[int, tuple[int, int, int, int]] = {
    30: (501, 152, 703, 202),
    50: (186, 153, 391, 201),
    190: (484, 163, 689, 214),
    205: (253, 163, 459, 213),
    376: (226, 160, 435, 211),
}
"""Model-labelled boxes in conveyor-bolts.mp4, by frame index."""


def crop_box(image: Image, box: Array) -> Image:
    return image[boxes_to_slices(box[None], np.array(image.shape[1::-1]))[0]]


def split_clip(clip: Clip) -> tuple[list[Image], Clip]:
    """Evenly spaced crops of the target in the first fifth, and the rest of the clip."""
    start = len(clip.images) // 5
    rows = clip.truth[(clip.truth[:, 6] == 1) & (clip.truth[:, 0] < start)]
    rows = rows[np.linspace(0, len(rows) - 1, CROP_COUNT).astype(int)]
    crops = [crop_box(clip.images[int(row[0])], row[2:6]) for row in rows]
    return crops, clip.slice_frames(np.s_[start:])


def teach_crops(pipeline: Pipeline, label: str, crops: Sequence[Image]) -> None:
    pipeline.learner.teach([make_photo_example(crop, label) for crop in crops])


def score_frames(clip: Clip, frames: Sequence[Sequence[Track]]) -> tuple[float, float, float, int]:
    """F1, recall, precision and the number of ids. Any other box with LABEL is a false positive."""
    truth, hit_count = clip.truth[clip.truth[:, 6] == 1], 0
    frames = [[track for track in tracks if track.label == LABEL] for tracks in frames]
    for index, tracks in enumerate(frames):
        boxes = np.array([track.box for track in tracks]).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        hit_count += int((compute_iou(truth[truth[:, 0] == index, 2:6], boxes) >= MATCH_IOU).any())
    box_count = sum(map(len, frames))
    id_count = len({track.id for tracks in frames for track in tracks})
    f1 = 2 * hit_count / (len(truth) + box_count)
    return f1, hit_count / len(truth), hit_count / max(box_count, 1), id_count


def measure_accuracy(directories: Sequence[Path], settings: Settings) -> None:
    print("| clip | F1 | recall | precision | ids |\n| --- | ---: | ---: | ---: | ---: |")
    f1_scores = []
    for directory in directories:
        crops, clip = split_clip(Clip.read(directory))
        with Pipeline(settings) as pipeline:
            teach_crops(pipeline, LABEL, crops)
            *ratios, id_count = score_frames(clip, [pipeline.update(*frame) for frame in clip])
        cells = " | ".join(f"{100 * ratio:.0f}" for ratio in ratios)
        print(f"| {clip.name} | {cells} | {id_count} |", flush=True)
        f1_scores.append(ratios[0])
    print(f"| mean | {100 * np.mean(f1_scores):.1f} | | | |")


def measure_cost(directories: Sequence[Path], settings: Settings) -> None:
    """CPU time after the first frame, without classes and with the targets of three clips."""
    splits = [split_clip(Clip.read(directory)) for directory in directories]
    totals_s = np.zeros(2)
    for index, (_, clip) in enumerate(splits):
        times_s = []
        for class_count in (0, 3):
            with Pipeline(settings) as pipeline:
                for offset in range(class_count):
                    teach_crops(pipeline, f"{LABEL} {offset}", splits[index - offset][0])
                frames = iter(clip)
                pipeline.update(*next(frames))
                start_s = time.process_time()
                for frame in frames:
                    pipeline.update(*frame)
                times_s.append(time.process_time() - start_s)
        totals_s += times_s
        print(f"{clip.name}: {times_s[0]:.1f} s without, {times_s[1]:.1f} s with", flush=True)
    print(f"three classes multiply the CPU time by {totals_s[1] / totals_s[0]:.2f}")


def measure_bolts(data: Path, settings: Settings) -> None:
    """The video has no labels, so the tracks are listed for inspection."""
    path = str(data / "unlabelled" / "conveyor-bolts.mp4")
    with open_source(path) as source:
        crops = [
            crop_box(frame.image, np.array(BOLT_BOXES[index]))
            for index, frame in zip(range(max(BOLT_BOXES) + 1), source, strict=False)
            if index in BOLT_BOXES
        ]
    indices_by_id: dict[int, list[int]] = {}
    with Pipeline(settings) as pipeline, open_source(path) as source:
        teach_crops(pipeline, "bolt", crops)
        for index, frame in enumerate(source):
            for track in pipeline.update(*frame):
                if track.label == "bolt":
                    indices_by_id.setdefault(track.id, []).append(index)
    for track_id, indices in indices_by_id.items():
        print(f"bolt {track_id}: {len(indices)} frames from {indices[0]} to {indices[-1]}")


def is_single_target(directory: Path) -> bool:
    path = directory / "info.json"
    return path.exists() and not json.loads(path.read_bytes())["exhaustive"]


def main() -> None:
    limit_library_threads()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--detector", default=DEFAULT_DETECTOR)
    parser.add_argument("--clips", nargs="+", help="by default, all with a single target")
    parts = ("accuracy", "cost", "bolts")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    settings = load_settings(detector=arguments.detector)
    directories = [
        directory
        for directory in list_clip_directories(arguments.data)
        if is_single_target(directory) and directory.name in (arguments.clips or [directory.name])
    ]
    if "accuracy" in arguments.parts:
        measure_accuracy(directories, settings)
    if "cost" in arguments.parts:
        measure_cost(directories, settings)
    if "bolts" in arguments.parts:
        measure_bolts(arguments.data, settings)


if __name__ == "__main__":
    main()
