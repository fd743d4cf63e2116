"""Runs attention and the tracker alone on a clip, with given parameters and cached detections."""

import multiprocessing
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.clips import Clip
from benchmarks.tracking.detector_cache import CachedDetector
from benchmarks.tracking.parameters import Parameters, build_configs
from benchmarks.tracking.scoring import score_tracks
from bio_vision.core.frame import PreprocessedFrame
from bio_vision.core.records import Track
from bio_vision.core.threads import limit_library_threads
from bio_vision.models.detector import Detector, DetectorSettings
from bio_vision.settings import load_settings
from bio_vision.vap.attention.detector import DetectionResult, LocalDetector
from bio_vision.vap.attention.detector_input import InputLayout
from bio_vision.vap.attention.stage import Attention
from bio_vision.vap.tracker.stage import ObjectFileTracker

type Metrics = dict[str, float]

_clips: dict[str, Clip] = {}


@dataclass(frozen=True)
class Trial:
    detector: str
    cache_path: Path
    parameters: Parameters = field(default_factory=dict)
    """Fields of `AttentionConfig` and `TrackerConfig` that differ from the defaults."""
    cpu_budget: float | None = None
    latency_s: float = 0.0
    frames: slice | None = None
    """The part of the clip to run."""


class DelayedDetector(LocalDetector):
    """Delivers each result `latency_s` of the stream's time after its request, repeatably."""

    def __init__(self, detector: Any, latency_s: float) -> None:
        super().__init__(detector, lockstep=True)
        self._latency_s, self._due_stamp = latency_s, 0.0

    def request_detection(self, frame: PreprocessedFrame, layout: InputLayout | None) -> None:
        self._due_stamp = frame.stamp + self._latency_s
        super().request_detection(frame, layout)

    def collect_result(self, stamp: float) -> DetectionResult | None:
        return super().collect_result(stamp) if stamp >= self._due_stamp else None


def track_clip(clip: Clip, detector: Any, trial: Trial) -> list[list[Track]]:
    settings = load_settings(cpu_budget=trial.cpu_budget)
    attention_config, tracker_config = build_configs(trial.parameters)
    attention = Attention(
        settings, True, DelayedDetector(detector, trial.latency_s), attention_config
    )
    tracker = ObjectFileTracker(settings, attention.labels, config=tracker_config)
    table, frames = None, []
    for image, stamp in clip:
        table = tracker.update(attention.update(image, stamp, table).proposals, stamp)
        frames.append(table.to_tracks(attention.labels))
    return frames


def run_trials(
    clips: Sequence[Clip], jobs: Sequence[tuple[str, Trial]], process_count: int
) -> Generator[Metrics]:
    """The metrics of each pair of clip name and trial, in order.

    They include the detector's calls and its input area, in nominal calls, for each frame.
    """
    limit_library_threads()
    _clips.update({clip.name: clip for clip in clips})
    # Forked workers share the decoded frames.
    with multiprocessing.get_context("fork").Pool(process_count) as pool:
        yield from pool.imap(_run_trial, jobs)


def _run_trial(job: tuple[str, Trial]) -> Metrics:
    clip, trial = _clips[job[0]], job[1]
    clip = clip.slice_frames(trial.frames) if trial.frames else clip
    detector = _load_detector(trial.detector, trial.cache_path)
    detector.call_count = detector.total_area = 0
    metrics = score_tracks(clip, track_clip(clip, detector, trial))
    frame_count = len(clip.images)
    area = detector.total_area / detector.profile.nominal_area / frame_count
    return metrics | {
        "area": area,
        "calls": detector.call_count / frame_count,
        "frames": frame_count,
    }


@cache
def _load_detector(name: str, cache_path: Path) -> CachedDetector:
    return CachedDetector(Detector(DetectorSettings(detector=name)), cache_path)
