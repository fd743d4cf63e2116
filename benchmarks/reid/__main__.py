"""Re-identification's benchmarks. Each prints a line of JSON for each clip, and the total.

python -m benchmarks.reid blackouts --data DIR [--first-s 1 4]
python -m benchmarks.reid transfers --data DIR
python -m benchmarks.reid names --data DIR
python -m benchmarks.reid features --data DIR
"""

import argparse
import json
from collections import Counter
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.clips import Clip
from benchmarks.reid import features, names, scoring
from benchmarks.tracking.detector_cache import CachedDetector
from benchmarks.tracking.trial import Trial, track_clip
from bio_vision.core.threads import limit_library_threads
from bio_vision.models.detector import Detector
from bio_vision.pipeline import Pipeline
from bio_vision.settings import Settings
from bio_vision.vap.attention.detector import LocalDetector

CLIP_NAMES = "PETS09-S2L1", "ETH-Bahnhof", "KITTI-17", "MOT16-09", "MOT17-05", "KITTI-13"
"""The clips with several objects that outlast a blackout."""


@cache
def load_detector(name: str, cache_path: Path) -> CachedDetector:
    return CachedDetector(Detector(Settings(detector=name)), cache_path)


def match_clip(clip: Clip, options: argparse.Namespace) -> list[scoring.TracksByObject]:
    trial = Trial(options.detector, options.cache)
    frames = track_clip(clip, load_detector(options.detector, options.cache), trial)
    return scoring.match_tracks(clip, frames)


def run_blackouts(clip: Clip, options: argparse.Namespace) -> Counter[str]:
    counts = Counter[str]()
    for first_s in options.first_s:
        matches = match_clip(scoring.black_out(clip, first_s), options)
        counts.update(scoring.score_blackouts(clip, matches, first_s))
    return counts


def run_transfers(clip: Clip, options: argparse.Namespace) -> Counter[str]:
    return scoring.score_transfers(clip, match_clip(clip, options))


def run_names(clip: Clip, options: argparse.Namespace) -> Counter[str]:
    def make_pipeline(memory: str) -> Pipeline:
        settings = Settings(scene_model="", memory=memory, learn=options.learn)
        detector = load_detector(options.detector, options.cache)
        return Pipeline(settings, detector=LocalDetector(detector, lockstep=True))

    with TemporaryDirectory() as directory:
        return names.score_names(clip, make_pipeline, Path(directory))


def run_features(clip: Clip, _: argparse.Namespace) -> dict[str, float]:
    views = features.collect_views(clip)
    return {
        f"{name}, {metric}": round(value, 1)
        for name, embed in features.load_embedders().items()
        for metric, value in features.score_embedder(views, embed).items()
    }


def main() -> None:
    limit_library_threads()
    runs = run_blackouts, run_transfers, run_names, run_features
    run_by_name = {run.__name__.removeprefix("run_"): run for run in runs}
    parser = argparse.ArgumentParser(description=__doc__)
    add_argument = parser.add_argument
    add_argument("benchmark", choices=run_by_name)
    add_argument("--data", type=Path, required=True, help="holds video/CLIP/")
    add_argument("--clips", nargs="+", default=CLIP_NAMES)
    add_argument("--detector", default=Settings().detector)
    add_argument("--cache", type=Path, default=Path("out/fit/detections.sqlite"))
    add_argument("--first-s", type=float, nargs="+", default=[2.5], help="of the first blackout")
    add_argument("--learn", action="store_true", help="with names: learn, and collect views")
    options = parser.parse_args()
    totals = Counter[str]()
    for name in options.clips:
        row = run_by_name[options.benchmark](Clip.read(options.data / "video" / name), options)
        totals.update(row)
        print(json.dumps({"clip": name} | row), flush=True)
    print(json.dumps({"clip": "sum"} | totals))


if __name__ == "__main__":
    main()
