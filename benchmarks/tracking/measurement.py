"""Measures one method on one clip, in fresh processes."""

import json
import resource
import subprocess
import sys
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.clips import UNSCORED_LABELS, Clip
from bio_vision.cameras import open_source
from bio_vision.core.records import Track

_startup_cpu_s: dict[tuple, float] = {}


def measure_method(directory: Path, clip: Clip, method: dict[str, Any]) -> dict[str, float]:
    """The accuracy, and the CPU time of all threads net of a run on the first frame alone.

    Args:
        method: `peer` (a YOLO's ONNX path), or `settings` and `parameters` for bio_vision.
    """
    from benchmarks.tracking.scoring import score_tracks

    job = method | {"video": str(directory / "video.mp4"), "labels": clip.labels}
    # The first frame's work depends on neither the budget nor the parameters.
    startup_key = job["video"], method.get("peer"), method.get("settings", {}).get("detector")
    if startup_key not in _startup_cpu_s:
        _startup_cpu_s[startup_key], _ = _run_process(job | {"frame_count": 1})
    cpu_s, frames = _run_process(job | {"frame_count": None})
    metrics = score_tracks(clip, [[Track(*row) for row in rows] for rows in frames])
    return metrics | {"cpu_s": cpu_s - _startup_cpu_s[startup_key], "frames": len(frames) - 1}


def _run_process(job: dict[str, Any]) -> tuple[float, list]:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", __name__, json.dumps(job)]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, json.loads(output)


def _build_tracker(job: dict[str, Any], rate_hz: float) -> Any:
    if "peer" in job:
        from benchmarks.tracking.peer import YoloBotSort

        return YoloBotSort(Path(job["peer"]), rate_hz, set(job["labels"]) - set(UNSCORED_LABELS))
    from benchmarks.tracking.parameters import build_configs
    from bio_vision import Pipeline
    from bio_vision.core.threads import limit_library_threads
    from bio_vision.settings import load_settings

    limit_library_threads()
    attention_config, tracker_config = build_configs(job.get("parameters", {}))
    settings = load_settings(device="cpu", **job["settings"])
    return Pipeline(settings, attention_config=attention_config, tracker_config=tracker_config)


def main() -> None:
    job = json.loads(sys.argv[1])
    with open_source(job["video"]) as source:
        tracker = _build_tracker(job, source.rate_hz)
        frames = [tracker.update(*frame) for frame in islice(source, job["frame_count"])]
    print(json.dumps([[tuple(vars(track).values()) for track in tracks] for tracks in frames]))


if __name__ == "__main__":
    main()
