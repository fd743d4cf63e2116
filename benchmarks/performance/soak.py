"""Soak test: whether memory use and CPU time per frame stay constant, with injected faults.

python -m benchmarks.performance.soak --data DIR

Every tenth has the same frames. A fresh process with an empty memory runs two tenths beside the
last two, so that the reference has the same load on the machine. Its first tenth is its warm-up.
"""

import argparse
import json
import multiprocessing
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import count, islice
from multiprocessing.connection import Connection
from pathlib import Path

import cv2
import numpy as np
import psutil

from benchmarks.clips import Clip
from bio_vision import Pipeline
from bio_vision.core.arrays import Image
from bio_vision.core.errors import InputError
from bio_vision.core.threads import limit_library_threads
from bio_vision.settings import Settings, load_settings

CLIP, WIDTH = "TUD-Campus", 192
SETTINGS = {"cpu_budget": 0.05, "detector_area": 320 * 240}
FIRST_STAMP = 1.8e9
"""ROS stamps count from 1970, and exceed single precision."""
FAULT_FRAME_COUNT = 100
STATIC_RATIO = 0.4
"""The fraction of the frames between two faults in which nothing moves."""
SAMPLE_INTERVAL_FRAMES = 100
MIN_ABSENCE_FRAMES = 25
TEACHING_FRAME_COUNT = 20
INTERVAL_COUNT, FRESH_INTERVAL_COUNT = 10, 2
TOLERANCE = 0.05

type Fault = Callable[[Image, float], tuple[Image, float]]
FAULTS: dict[str, Fault] = {
    "stamps jump back": lambda image, stamp: (image, stamp - 3600),
    "resolution": lambda image, stamp: (cv2.resize(image, None, fx=1.25, fy=1.25), stamp),
    "lights": lambda image, stamp: (image // 3, stamp),
    "covered lens": lambda image, stamp: (image % 4, stamp),
    "bad frames": lambda image, stamp: (image[:0], stamp),
}


@dataclass(frozen=True)
class IntervalStats:
    cpu_ms: float
    """For each frame, over all threads, including the detector, refits and saves."""
    resident_mb: float
    private_mb: float
    """Excludes the shared pages of libraries and model files, which the kernel may evict."""
    disk_mb: float
    thread_count: int
    descriptor_count: int
    mean_track_count: float
    rejected_frame_count: int
    example_count: int
    recovered_id_count: int
    """How often an id was reported again after an absence of MIN_ABSENCE_FRAMES."""
    named_track_count: int
    """Over all frames: the tracks that were recognized as the taught individual."""


def generate_frames(
    images: Sequence[Image], rate_hz: float, frame_count: int
) -> Iterator[tuple[Image, float]]:
    """Repeat `frame_count` frames: the clip forward and backward, with each fault once."""
    cycle, faults = [*images, *images[-2:0:-1]], list(FAULTS.values())
    segment_length = frame_count // len(faults)
    for frame_index in count():
        fault_index, frame_in_segment = divmod(frame_index % frame_count, segment_length)
        image_index = max(
            frame_in_segment - round(STATIC_RATIO * segment_length), 0
        ) + fault_index * len(cycle) // len(faults)
        frame = cycle[image_index % len(cycle)], FIRST_STAMP + frame_index / rate_hz
        is_faulty = frame_in_segment >= segment_length - min(
            FAULT_FRAME_COUNT, segment_length // 4
        ) and fault_index < len(faults)
        yield faults[fault_index](*frame) if is_faulty else frame


def measure_disk_bytes(directory: Path) -> int:
    total = 0
    for path in directory.rglob("*.*"):
        with suppress(FileNotFoundError):  # A save may be clearing old generations.
            total += path.stat().st_size
    return total


def run_interval(
    pipeline: Pipeline, frames: Iterator[tuple[Image, float]], directory: Path
) -> IntervalStats:
    process, counts, memory = psutil.Process(), Counter[str](), []
    last_index_by_id: dict[int, int] = {}
    start_s = time.process_time()
    for index, frame in enumerate(frames):
        try:
            tracks = pipeline.update(*frame)
        except InputError:
            tracks = []
            counts["rejected"] += 1
        counts.update(frames=1, tracks=len(tracks))
        for track in tracks:
            absence_frames = index - last_index_by_id.get(track.id, index)
            counts.update(recovered=absence_frames > MIN_ABSENCE_FRAMES, named=bool(track.name))
            last_index_by_id[track.id] = index
        if index % SAMPLE_INTERVAL_FRAMES == 0:
            usage = process.memory_info()
            memory.append((usage.rss, usage.rss - usage.shared))
    cpu_s = time.process_time() - start_s
    resident_mb, private_mb = (np.mean(memory, 0) / 1e6).tolist()
    return IntervalStats(
        cpu_ms=1000 * cpu_s / counts["frames"],
        resident_mb=resident_mb,
        private_mb=private_mb,
        disk_mb=measure_disk_bytes(directory) / 1e6,
        thread_count=process.num_threads(),
        descriptor_count=process.num_fds(),
        mean_track_count=counts["tracks"] / counts["frames"],
        rejected_frame_count=counts["rejected"],
        example_count=len(pipeline.learner.contents.examples),
        recovered_id_count=counts["recovered"],
        named_track_count=counts["named"],
    )


def teach_individual(pipeline: Pipeline, images: Sequence[Image], rate_hz: float) -> None:
    """Names the tallest object in the first frames, so that every track is compared with it."""
    for index, image in enumerate(images[:TEACHING_FRAME_COUNT]):
        tracks = pipeline.update(image, FIRST_STAMP + (index - TEACHING_FRAME_COUNT) / rate_hz)
    pipeline.learner.name_individual(max(tracks, key=lambda track: track.box[3]).id, "Alex")


def run_intervals(
    arguments: argparse.Namespace,
    name: str,
    interval_count: int,
    before_interval: Callable[[int], object],
) -> IntervalStats:
    """Prints each interval's statistics, and returns the last's.

    Args:
        before_interval: Called with the number of intervals that remain, the next included.
    """
    limit_library_threads()
    clip = Clip.read(arguments.data / "video" / CLIP)
    scale = WIDTH / clip.size[0]
    images = [
        cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        for image in clip.images
    ]
    length = arguments.frames // INTERVAL_COUNT
    frames = generate_frames(images, clip.rate_hz, length)
    with (
        tempfile.TemporaryDirectory() as directory,
        Pipeline(
            load_settings(**SETTINGS, detector=arguments.detector, memory=directory)
        ) as pipeline,
    ):
        teach_individual(pipeline, images, clip.rate_hz)
        for index in range(interval_count):
            before_interval(interval_count - index)
            stats = run_interval(pipeline, islice(frames, length), Path(directory))
            values = {field: round(value, 2) for field, value in asdict(stats).items()}
            print(name, index + 1, json.dumps(values), flush=True)
    return stats


def run_fresh_process(arguments: argparse.Namespace, connection: Connection) -> None:
    def wait_for_soak(remaining_count: int) -> None:
        if remaining_count == 1:
            synchronize(connection)

    connection.send(run_intervals(arguments, "fresh", FRESH_INTERVAL_COUNT, wait_for_soak))


def synchronize(connection: Connection) -> None:
    """Waits until the other process calls this too. Raises OSError or EOFError if it has ended."""
    connection.send(None)
    connection.recv()


def compute_changes(fresh: IntervalStats, last: IntervalStats) -> dict[str, float]:
    return {
        "resident": last.resident_mb / fresh.resident_mb - 1,
        "private": last.private_mb / fresh.private_mb - 1,
        "cpu": last.cpu_ms / fresh.cpu_ms - 1,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--frames", type=int, default=200_000)
    parser.add_argument("--detector", default=Settings().detector)
    arguments = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    connection, fresh_connection = context.Pipe()
    fresh_process = context.Process(
        target=run_fresh_process, args=(arguments, fresh_connection), daemon=True
    )

    def control_fresh_process(remaining_count: int) -> None:
        if remaining_count == FRESH_INTERVAL_COUNT:
            fresh_process.start()
            fresh_connection.close()
        elif remaining_count == 1:
            synchronize(connection)

    last = run_intervals(arguments, "soak", INTERVAL_COUNT, control_fresh_process)
    changes = compute_changes(connection.recv(), last)
    fresh_process.join()
    print(", ".join(f"{name} {ratio:+.1%}" for name, ratio in changes.items()))
    if not (last.example_count and last.recovered_id_count and last.named_track_count):
        raise SystemExit("the last tenth had no learned example, recovered id or named track")
    return int(max(abs(changes["private"]), abs(changes["cpu"])) > TOLERANCE)


if __name__ == "__main__":
    raise SystemExit(main())
