"""The end-to-end effect of learning on tracking, with good and bad memories.

python -m benchmarks.learning.site gain|lobby|halves|safety|task --data DIR [--detector NAME]
    [--clips CLIP ...] [--starts N]
"""

import argparse
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import sem

from benchmarks.clips import ALTERATIONS, Clip, list_clip_directories
from benchmarks.tracking.detector_cache import CachedDetector
from benchmarks.tracking.scoring import score_tracks
from bio_vision import Pipeline
from bio_vision.cameras import open_source
from bio_vision.core.arrays import Array
from bio_vision.core.records import Track
from bio_vision.core.threads import limit_library_threads
from bio_vision.models.detector import DEFAULT_DETECTOR, Detector, DetectorSettings
from bio_vision.settings import load_settings
from bio_vision.vap.attention.detector import LocalDetector

PASS_COUNT = 10
INJECTED_LABEL = "dog"
START_OFFSET_FRAMES = 5
"""Frames between starts."""
METRIC_NAMES = ("HOTA", "detector area, %", "HOTA of each start")


class RunMetrics(NamedTuple):
    hota: float
    detector_area: float
    """The mean input area in a frame, in percent of a full-frame call's."""


@dataclass(frozen=True)
class Runner:
    arguments: argparse.Namespace
    detector: Any
    """A `CachedDetector`, in place of a `Detector`."""
    temp_directory: Path

    def read_clips(self, *default_names: str) -> Iterator[Clip]:
        alter = ALTERATIONS[self.arguments.alteration]
        for name in self.arguments.clips or default_names:
            yield alter(Clip.read(self.arguments.data / "video" / name))

    def track_frames(
        self, frames: Iterable[Any], prepare: Callable[[Pipeline], object] = id, **settings: object
    ) -> list[list[Track]]:
        loaded = load_settings(detector=self.arguments.detector, **settings)
        with Pipeline(loaded, detector=LocalDetector(self.detector, lockstep=True)) as pipeline:
            prepare(pipeline)
            return [pipeline.update(*frame) for frame in frames]

    def copy_memory(self, memory: str | None = None) -> str:
        """A new directory with the contents of `memory`, or an empty one."""
        copy = mkdtemp(dir=self.temp_directory)
        return shutil.copytree(memory, copy, dirs_exist_ok=True) if memory else copy

    def report_starts(
        self, clip: Clip, title: str, memory: str | None = None, **settings: object
    ) -> Array:
        """Print a row, and return the HOTA of each start.

        One id switch changes HOTA by several points, so a clip is run from several offsets.
        """
        runs = []
        for index in range(self.arguments.starts):
            part = clip.slice_frames(np.s_[START_OFFSET_FRAMES * index :])
            self.detector.total_area = 0
            frames = self.track_frames(part, memory=self.copy_memory(memory), **settings)
            area = self.detector.total_area / self.detector.profile.nominal_area / len(frames)
            runs.append(RunMetrics(score_tracks(part, frames)["HOTA"], 100 * area))
        means = RunMetrics(*np.mean(runs, 0))
        _print_row(clip.name, title, *means, ", ".join(f"{each.hota:.1f}" for each in runs))
        return np.array([each.hota for each in runs])


def report_gain(runner: Runner) -> None:
    _print_header("clip", "learning", *METRIC_NAMES)
    names = [directory.name for directory in list_clip_directories(runner.arguments.data)]
    hotas = [
        (runner.report_starts(clip, "off", learn=False), runner.report_starts(clip, "on"))
        for clip in runner.read_clips(*names)
    ]
    for title, mean_hota in zip(("off", "on"), np.mean(hotas, (0, 2)), strict=True):
        _print_row("mean", title, mean_hota, "", "")


def report_lobby(runner: Runner) -> None:
    _print_header("clip", "memory", *METRIC_NAMES)
    memory = runner.copy_memory()
    with open_source(str(runner.arguments.data / "unlabelled" / "caviar-lobby.mp4")) as source:
        runner.track_frames(source, memory=memory)
    for clip in runner.read_clips("CAVIAR-Walk3a"):
        runner.report_starts(clip, "empty")
        runner.report_starts(clip, "of caviar-lobby.mp4", memory)


def report_halves(runner: Runner) -> None:
    _print_header("second half of", "memory", *METRIC_NAMES)
    for clip in runner.read_clips("PETS09-S2L1", "MOT16-09"):
        middle, memory = len(clip.images) // 2, runner.copy_memory()
        runner.track_frames(clip.slice_frames(np.s_[:middle]), memory=memory)
        runner.report_starts(clip.slice_frames(np.s_[middle:]), "empty")
        runner.report_starts(clip.slice_frames(np.s_[middle:]), "the first half's", memory)


def report_safety(runner: Runner) -> None:
    """The result is each memory's mean change over clips and starts, paired with an empty one."""
    _print_header("clip", "memory", *METRIC_NAMES)
    clips, memories = list(runner.read_clips("TUD-Campus", "KITTI-17")), {}
    changes: defaultdict[str, list[float]] = defaultdict(list)
    baselines = {clip.name: runner.report_starts(clip, "empty") for clip in clips}

    def record_changes(clip: Clip, title: str, memory: str) -> None:
        changes[title].extend(runner.report_starts(clip, title, memory) - baselines[clip.name])

    for clip in clips:
        memories[clip.name] = memory = runner.copy_memory()
        runner.track_frames(clip, memory=memory)
        poisoned_memory = runner.copy_memory(memory)
        runner.track_frames(clip, inject_wrong_label, memory=poisoned_memory)
        record_changes(clip, "a wrong label", poisoned_memory)
        for _ in range(PASS_COUNT - 1):
            runner.track_frames(clip, memory=memory)
        record_changes(clip, f"{PASS_COUNT} passes", memory)
    for clip, other in permutations(clips, 2):
        record_changes(clip, "another site's", memories[other.name])
    _print_header("memory", "mean change of HOTA", "standard error")
    for title, values in changes.items():
        _print_row(title, float(np.mean(values)), sem(values))


def report_task(runner: Runner) -> None:
    """Only people are labeled, so the task "car" measures the loss on classes outside a task."""
    _print_header("clip", "task", *METRIC_NAMES)
    for clip in runner.read_clips("PETS09-S2L1", "MOT16-09"):
        for task in ("", "person", "car"):
            runner.report_starts(clip, task or "none", task=task)


def inject_wrong_label(pipeline: Pipeline) -> None:
    """Give the learner INJECTED_LABEL, with full confidence, for the first moving person."""
    update, target_ids = pipeline.learner.update, []
    person, wrong_class = map(pipeline.labels.index, ("person", INJECTED_LABEL))

    def update_with_wrong_label(observations, crops, tracks, stamp):
        is_moving_person = (tracks.scores[:, person] > 0.9) & tracks.has_moved & tracks.is_confirmed
        target_ids[:] = target_ids or tracks.track_id[is_moving_person][:1].tolist()
        is_target = np.isin(tracks.track_id, target_ids)
        scores = np.where(
            is_target[:, None], np.eye(len(pipeline.labels))[wrong_class], tracks.scores
        )
        tracks = replace(
            tracks, scores=scores, detector_score=np.maximum(tracks.detector_score, is_target)
        )
        return update(observations, crops, tracks, stamp)

    pipeline.learner.update = update_with_wrong_label


def _print_header(*titles: str) -> None:
    print()
    _print_row(*titles)
    _print_row(*["---"] * len(titles))


def _print_row(*cells: str | float) -> None:
    print(
        "|",
        " | ".join(cell if isinstance(cell, str) else f"{cell:.1f}" for cell in cells),
        "|",
        flush=True,
    )


def main() -> None:
    limit_library_threads()
    reports = {
        report.__name__.removeprefix("report_"): report
        for report in (report_gain, report_lobby, report_halves, report_safety, report_task)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=reports)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--detector", default=DEFAULT_DETECTOR)
    parser.add_argument("--cache", type=Path, default=Path("out/fit/detections.sqlite"))
    parser.add_argument("--clips", nargs="+", metavar="CLIP")
    parser.add_argument("--alteration", choices=ALTERATIONS, default="original")
    parser.add_argument("--starts", type=int, default=1, help="the runs of a clip to average")
    arguments = parser.parse_args()
    detector = Detector(DetectorSettings(detector=arguments.detector))
    with TemporaryDirectory() as temp_directory:
        runner = Runner(arguments, CachedDetector(detector, arguments.cache), Path(temp_directory))
        for name in arguments.parts:
            reports[name](runner)


if __name__ == "__main__":
    main()
