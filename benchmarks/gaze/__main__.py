"""The gaze's benchmarks. Each prints a line of JSON for each case.

python -m benchmarks.gaze pursuit [--sim gazebo]
python -m benchmarks.gaze window --data DIR
python -m benchmarks.gaze identity --data DIR [--clip MOT16-09 --round-trip 4.3 8.6]
python -m benchmarks.gaze closer
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.clips import Clip
from benchmarks.gaze import closer, identity, pursuit, window
from benchmarks.tracking.detector_cache import CachedDetector
from bio_vision.cameras.mount import SimulatedMount
from bio_vision.core.installed import find_shared_file
from bio_vision.core.threads import limit_library_threads
from bio_vision.models.detector import Detector
from bio_vision.pipeline import Pipeline
from bio_vision.settings import Settings
from bio_vision.sim.gazebo.camera import GazeboCamera
from bio_vision.vap.attention.detector import LocalDetector

CASES = ("crossing", "step")
type Rows = Iterator[dict[str, object]]


def make_pipeline(options: argparse.Namespace) -> Pipeline:
    """Use the defaults without the scene model, which would dominate a short run's time."""
    settings = Settings(scene_model="", detector=options.detector)
    if options.cache is None:
        return Pipeline(settings)
    detector = CachedDetector(Detector(settings), options.cache)
    return Pipeline(settings, detector=LocalDetector(detector, lockstep=True))


def run_pursuit(options: argparse.Namespace) -> Rows:
    def open_camera(case: str) -> SimulatedMount:
        if options.sim == "gazebo":
            return GazeboCamera(find_shared_file(f"sim/worlds/{case}.sdf"))
        return getattr(pursuit, f"make_{case}_camera")()

    for case in options.cases:
        for name in options.delays:
            with open_camera(case) as source, make_pipeline(options) as pipeline:
                result = getattr(pursuit, f"measure_{case}")(source, pipeline, pursuit.DELAYS[name])
            yield {"case": case, "delay": name} | result


def run_window(options: argparse.Namespace) -> Rows:
    clip = Clip.read(options.data / "video" / options.clip)
    results = []
    for person in options.people or window.list_person_ids(clip):
        with make_pipeline(options) as pipeline:
            results.append(window.follow_person(clip, person, pipeline))
        yield {"person": person} | results[-1]
    yield {"person": "mean"} | {key: np.mean([r[key] for r in results]) for key in results[0]}


def run_identity(options: argparse.Namespace) -> Rows:
    clip = Clip.read(options.data / "video" / options.clip)
    if options.round_trip:
        clip = identity.make_round_trip(clip, *options.round_trip)
    with make_pipeline(options) as pipeline:
        tables = identity.record_tables(clip, pipeline)
    totals = Counter[str]()
    for person in options.people or window.list_person_ids(clip):
        counts = identity.follow_person(clip, tables, pipeline.labels, person, options.hold_s)
        totals.update(counts, people=bool(counts))
        yield {"person": person} | counts
    yield {"person": "all"} | totals


def run_closer(options: argparse.Namespace) -> Rows:
    for layout in options.layouts:
        for use_gaze in (False, True):
            with make_pipeline(options) as pipeline:
                errors = closer.measure_class_errors(
                    closer.make_distant_camera(layout), pipeline, use_gaze
                )
            yield {"layout": layout, "camera": "gaze" if use_gaze else "fixed"} | errors


def main() -> None:
    limit_library_threads()
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    add_argument = {}
    for run in (run_pursuit, run_window, run_identity, run_closer):
        command = commands.add_parser(run.__name__.removeprefix("run_"))
        command.set_defaults(run=run)
        add_argument[run] = command.add_argument
        command.add_argument("--detector", default=Settings().detector)
        command.add_argument("--cache", type=Path, help="an SQLite file for the detector's outputs")
    add_argument[run_pursuit]("--sim", choices=["builtin", "gazebo"], default="builtin")
    add_argument[run_pursuit]("--delays", nargs="+", choices=pursuit.DELAYS, default=pursuit.DELAYS)
    add_argument[run_pursuit]("--cases", nargs="+", choices=CASES, default=CASES)
    for run in (run_window, run_identity):
        add_argument[run]("--data", type=Path, required=True)
        add_argument[run]("--clip", default="PETS09-S2L1")
        add_argument[run]("--people", type=int, nargs="+")
    add_argument[run_identity]("--round-trip", type=float, nargs=2, metavar=("START_S", "END_S"))
    add_argument[run_identity]("--hold-s", type=float, default=identity.REQUEST_HOLD_S)
    add_argument[run_closer]("--layouts", type=int, nargs="+", default=range(1, 13))
    options = parser.parse_args()
    for row in options.run(options):
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
