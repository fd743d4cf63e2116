"""Accuracy on the multi-object clips when the detector's results arrive late."""

import argparse
import os
from itertools import islice
from pathlib import Path
from statistics import mean

from benchmarks.clips import Clip, list_clip_directories
from benchmarks.tracking.report import format_table
from benchmarks.tracking.trial import Trial, run_trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds video/CLIP/")
    parser.add_argument("--detector", required=True)
    parser.add_argument("--cache", type=Path, default=Path("out/fit/detections.sqlite"))
    parser.add_argument("--latencies", type=float, nargs="+", default=[0, 0.3, 1, 2], metavar="S")
    options = parser.parse_args()
    clips = [
        clip for clip in map(Clip.read, list_clip_directories(options.data)) if clip.is_exhaustive
    ]
    trials = [Trial(options.detector, options.cache, latency_s=each) for each in options.latencies]
    jobs = [(clip.name, trial) for trial in trials for clip in clips]
    results, rows = run_trials(clips, jobs, os.cpu_count() or 1), []
    for trial in trials:
        runs = list(islice(results, len(clips)))
        true_count, false_count = (
            sum(run[key] for run in runs) for key in ("true_count", "false_count")
        )
        values = [100 * true_count / (true_count + false_count)]
        values += [mean(run[key] for run in runs) for key in ("precision", "recall", "HOTA")]
        rows.append([f"{trial.latency_s:g}", *(f"{value:.1f}" for value in values)])
    header = ["latency, s", "precision of all boxes", "mean precision", "mean recall", "mean HOTA"]
    print(format_table(header, rows))


if __name__ == "__main__":
    main()
