"""What each mechanism gains: the mean HOTA and the detector's input area without it."""

import argparse
import os
from itertools import islice
from pathlib import Path
from statistics import mean

import numpy as np

from benchmarks.clips import Clip, list_clip_directories
from benchmarks.tracking.parameters import Parameters
from benchmarks.tracking.report import format_table
from benchmarks.tracking.trial import Trial, run_trials

ABLATIONS: dict[str, Parameters] = {
    "nothing": {},
    "optical flow": {"full_confidence_inlier_ratio": 1e9},
    "foreground model": {"min_camera_inlier_ratio": 1.0},
    "regions around tracks": {"region_margin": 1e3},
    "appearance": {"appearance_weight": 0, "min_flow_similarity": -1e3},
    "appearance embeddings": {"reid_weight": 0},
    "score discount": {"search_bias_logit": 0, "small_bias_logit": 0},
    "peak evidence": {"peak_weight": 0},
}
"""For each mechanism, the parameter values that disable it."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds video/CLIP/")
    parser.add_argument("--detector", required=True)
    parser.add_argument("--cache", type=Path, default=Path("out/fit/detections.sqlite"))
    parser.add_argument("--frames", type=int, help="use only the start of each clip")
    options = parser.parse_args()
    clips = [Clip.read(directory) for directory in list_clip_directories(options.data)]
    trials = [
        Trial(options.detector, options.cache, each, frames=slice(options.frames))
        for each in ABLATIONS.values()
    ]
    jobs = [(clip.name, trial) for trial in trials for clip in clips]
    results, rows = run_trials(clips, jobs, os.cpu_count() or 1), []
    for name in ABLATIONS:
        runs = list(islice(results, len(clips)))
        area = np.average([run["area"] for run in runs], weights=[run["frames"] for run in runs])
        rows.append([name, f"{mean(run['HOTA'] for run in runs):.1f}", f"{area:.3f}"])
        print(*rows[-1], [round(run["HOTA"]) for run in runs], flush=True)
    print(format_table(["without", "mean HOTA", "detector area a frame"], rows))


if __name__ == "__main__":
    main()
