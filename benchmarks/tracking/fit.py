"""Fits the parameters of attention and the tracker, with cross-validation by data set.

Each sample runs a random segment of one clip twice, with all parameters perturbed in opposite
directions. The HOTA differences give each parameter's gradient and its standard error. A parameter
moves only as far as its gradient is significant. For each data set, a fold fits on the samples of
the other data sets. `python -m benchmarks.tracking --folds` scores each clip with its fold.

Samples are appended to samples.jsonl in --out, so an interrupted run resumes.
"""

import argparse
import json
import os
import re
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from benchmarks.clips import Clip, list_clip_directories
from benchmarks.tracking.parameters import DEFAULT_PARAMETERS, Parameters
from benchmarks.tracking.trial import Trial, run_trials
from bio_vision.core.arrays import Array

UNFITTED = [
    "static_activity",
    "crop_interval_s",
    "site_saving",
    "min_late_similarity",
    "min_price",
    "late_error_rate",
    "late_bias_logit",
]
"""These trade CPU time, or act only with learning or latency, which a trial does not measure."""
BOUNDED = [
    "min_camera_inlier_ratio",
    "min_blob_iou",
    "flow_core_ratio",
    "min_flow_similarity",
    "min_birth_ratio",
    "rise_rate",
    "rank_decay",
    "min_classified_score",
    "max_fall_rate",
]
"""These lie between 0 and 1 and vary on a logit scale; the others on a logarithmic one."""
PERTURBATION = 0.3
MAX_DIFFERENCE = 6.0
"""A larger HOTA difference comes from a single id switch, and is clipped."""
SEGMENT_FRAME_COUNT = 160
MIN_Z_SCORE = 1.5
MAX_STEP = 2.0
"""In units of PERTURBATION."""


def perturb_parameters(start: Parameters, steps: Array) -> Parameters:
    """Move each parameter of `start` by its step, in units of PERTURBATION."""
    return {
        name: float(expit(logit(value) + 1.5 * step) if name in BOUNDED else value * np.exp(step))
        for (name, value), step in zip(start.items(), PERTURBATION * steps, strict=True)
    }


def draw_direction(clip_name: str, sample_index: int, parameter_count: int) -> Array:
    random = np.random.default_rng([zlib.crc32(clip_name.encode()), sample_index])
    return random.choice([-1.0, 1.0], parameter_count)


def draw_segment(sample_index: int, frame_count: int) -> slice:
    last_start = max(frame_count - SEGMENT_FRAME_COUNT, 0)
    start = int(np.random.default_rng(sample_index).integers(last_start + 1))
    return slice(start, start + SEGMENT_FRAME_COUNT)


def compute_z_scores(samples: list[dict], parameter_count: int) -> Array:
    """For each parameter, the gradient of HOTA over its standard error."""
    directions = np.array([draw_direction(s["clip"], s["index"], parameter_count) for s in samples])
    differences = np.clip([s["difference"] for s in samples], -MAX_DIFFERENCE, MAX_DIFFERENCE)
    return differences @ directions / max(np.linalg.norm(differences), 1e-9)


def fit_parameters(start: Parameters, samples: list[dict]) -> Parameters:
    z_scores = compute_z_scores(samples, len(start))
    steps = np.sign(z_scores) * np.clip((np.abs(z_scores) - MIN_Z_SCORE) / 2, 0, MAX_STEP)
    return {name: float(f"{value:.3g}") for name, value in perturb_parameters(start, steps).items()}


def get_data_set(clip_name: str) -> str:
    """The leading letters of the name: MOT16-09 and MOT17-05 are both of MOT."""
    return re.split(r"[^A-Za-z]", clip_name)[0]


def collect_samples(
    clips: list[Clip], start: Parameters, options: argparse.Namespace
) -> list[dict]:
    path = options.out / "samples.jsonl"
    path.touch()
    samples = [json.loads(line) for line in path.read_text().splitlines()]
    samples = [sample for sample in samples if sample["start"] == list(start.values())]
    finished = {(sample["clip"], sample["index"]) for sample in samples}
    keys = [(clip.name, index) for index in range(options.samples) for clip in clips]
    keys = [key for key in keys if key not in finished]
    frame_counts = {clip.name: len(clip.images) for clip in clips}
    jobs = []
    for name, index in keys:
        direction = draw_direction(name, index, len(start))
        frames = draw_segment(index, frame_counts[name])
        for sign in (1, -1):
            trial = _build_trial(perturb_parameters(start, sign * direction), options)
            jobs.append((name, replace(trial, frames=frames)))
    results = run_trials(clips, jobs, options.processes)
    for name, index in keys:
        difference = next(results)["HOTA"] - next(results)["HOTA"]
        samples.append(
            {"clip": name, "index": index, "difference": difference, "start": list(start.values())}
        )
        with path.open("a") as file:
            print(json.dumps(samples[-1]), file=file)
    results.close()
    return samples


def _build_trial(parameters: Parameters, options: argparse.Namespace) -> Trial:
    return Trial(options.detector, options.out / "detections.sqlite", parameters)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds video/CLIP/")
    parser.add_argument("--detector", required=True)
    parser.add_argument("--out", type=Path, default=Path("out/fit"))
    parser.add_argument("--samples", type=int, default=40, help="for each clip")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    clips = [Clip.read(directory) for directory in list_clip_directories(options.data)]
    start = {name: value for name, value in DEFAULT_PARAMETERS.items() if name not in UNFITTED}
    samples = collect_samples(clips, start, options)

    fitted = fit_parameters(start, samples)
    folds = {
        clip.name: fit_parameters(
            start, [s for s in samples if get_data_set(s["clip"]) != get_data_set(clip.name)]
        )
        for clip in clips
    }
    (options.out / "parameters.json").write_text(json.dumps({"fitted": fitted, "folds": folds}))
    for name, z_score in zip(start, compute_z_scores(samples, len(start)), strict=True):
        print(f"{name}: {start[name]:g} -> {fitted[name]:g} (z = {z_score:+.1f})")


if __name__ == "__main__":
    main()
