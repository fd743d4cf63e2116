"""Accuracy and CPU time of bio_vision beside YOLO on every frame plus BoT-SORT.

Each method runs each clip in a fresh process. Finished measurements are stored in --out by a digest
of the package's code, so an interrupted run resumes.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import result_cache
from benchmarks.clips import Clip, list_clip_directories
from benchmarks.tracking.measurement import measure_method
from benchmarks.tracking.report import PEER, Results, format_results, plot_results
from bio_vision.models.detector import DetectorSettings


def list_methods(options: argparse.Namespace, clip_name: str) -> dict[str, dict[str, Any]]:
    methods: dict[str, dict[str, Any]] = {PEER: {"peer": str(options.yolo)}} if options.yolo else {}
    default_detector = DetectorSettings().detector
    for detector, budgets in (
        (options.yolo, options.yolo_budgets),
        (default_detector, options.budgets),
    ):
        if detector is None:
            continue
        name, settings = Path(detector).stem, {"detector": str(detector)}
        methods[name] = {"settings": settings}
        for budget in budgets:
            methods[f"{name}, cpu_budget {budget:g}"] = {
                "settings": settings | {"cpu_budget": budget}
            }
        if options.folds and detector == options.yolo:
            parameters = json.loads(options.folds.read_bytes())["folds"][clip_name]
            methods[f"{name}, cross-validated"] = {"settings": settings, "parameters": parameters}
    return methods


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="holds video/CLIP/")
    add("--yolo", type=Path, metavar="ONNX", help="YOLO11n's export; without it there is no peer")
    add("--out", type=Path, default=Path("out/tracking"))
    add("--clips", nargs="+", metavar="CLIP")
    add("--budgets", nargs="*", type=float, default=[0.05, 0.2], help="for the default detector")
    add("--yolo-budgets", nargs="*", type=float, default=[0.1, 0.5, 1])
    add("--folds", type=Path, metavar="JSON", help="parameters.json of benchmarks.tracking.fit")
    options = parser.parse_args()
    directories = {path.name: path for path in list_clip_directories(options.data)}
    if not directories:
        parser.error(f"{options.data / 'video'} holds no labelled clip")
    if unknown_names := set(options.clips or ()) - set(directories):
        parser.error(
            f"there is no clip {min(unknown_names)}; the clips are {', '.join(directories)}"
        )

    results: Results = {}
    # Clip by clip, so that a drift in the machine's speed affects all methods alike.
    for clip_name in options.clips or directories:
        clip = Clip.read(directories[clip_name])
        for name, method in list_methods(options, clip_name).items():
            path = options.out / result_cache.compute_code_digest() / name / f"{clip_name}.json"
            metrics = result_cache.load_or_compute(
                path, partial(measure_method, directories[clip_name], clip, method)
            )
            results.setdefault(name, {})[clip_name] = metrics
            cpu_ms = 1000 * metrics["cpu_s"] / metrics["frames"]
            print(
                f"{clip_name}, {name}: HOTA {metrics['HOTA']:.1f}, {cpu_ms:.1f} ms", file=sys.stderr
            )
    print(format_results(results))
    plot_results(results, options.out / "tracking.png")


if __name__ == "__main__":
    main()
