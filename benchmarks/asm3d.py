"""ASM-3D's result tables and plot, on the test splits, and the CPU time of one search step.

python -m benchmarks.asm3d --data DIR [--runs DIR] [--only REGEX]
python -m benchmarks.asm3d --data DIR --time

Each method's result is cached in `--output`. `--runs` contains the training directories
DATASET-gru and DATASET-recipe; a method whose directory is missing is skipped.
"""

import argparse
import json
import re
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib.figure import Figure

from bio_vision.asm3d.datasets import PAPER_STEPS_DEG, load_dataset
from bio_vision.asm3d.evaluation.baselines import Baseline
from bio_vision.asm3d.evaluation.evaluator import MAX_EMPTY_COUNT, STRICTEST_RACE, Evaluator
from bio_vision.asm3d.evaluation.metrics import Outcome, compute_metrics
from bio_vision.asm3d.model.search import Search
from bio_vision.asm3d.model.weights import load_weights
from bio_vision.asm3d.recipe import Task
from bio_vision.sim.cube.dataset import Split
from bio_vision.sim.cube.objects import Body, make_test_cube
from bio_vision.sim.cube.opengl_renderer import CubeRenderer
from bio_vision.sim.cube.orbit import PoseNoise, pose_to_position

type Result = dict[str, Any]


class Method(NamedTuple):
    name: str
    policy: str
    """The policy of the network that classifies the views."""
    baseline: Baseline | None = None
    run_suffix: str = ""
    """Selects the weights in `--runs`/DATASET-SUFFIX instead of the shipped ones."""
    sample_count: int | None = None
    """The size of a random test subset, for methods that usually reach the view limit."""


PAPER = Method("paper's policy", "paper")
SACCADE = Method("saccade", "saccade")
TOUR = Method("tour of the faces", "saccade", Baseline("tour"))
FOUR_FACE_METHODS = [
    Method("paper's recipe", "paper", run_suffix="recipe", sample_count=400),
    PAPER,
    Method("paper's policy, GRUs", "paper", run_suffix="gru"),
    Method("still", "paper", Baseline("still"), sample_count=400),
    Method("random", "paper", Baseline("random"), sample_count=400),
    Method("sweep", "paper", Baseline("sweep")),
    Method("oracle", "paper", Baseline("oracle")),
    Method("sweep at 100 degrees", "saccade", Baseline("sweep")),
    TOUR,
    SACCADE,
]
SIX_FACE_METHODS = [
    *(
        Method(
            f"zigzag {step_deg} by {elevation_deg} degrees",
            "saccade",
            Baseline("sweep", step_deg, elevation_deg),
            sample_count=2000,
        )
        for step_deg, elevation_deg in ((60, 45), (100, 45), (135, 45), (165, 45), (135, 30))
    ),
    *(Method(name, "saccade", Baseline(name), sample_count=500) for name in ("still", "random")),
    Method("oracle", "saccade", Baseline("oracle"), sample_count=2000),
    TOUR,
    SACCADE,
]
GROUPS = {
    **{name: (Task(name), FOUR_FACE_METHODS) for name in PAPER_STEPS_DEG},
    "mnist, six faces": (Task("mnist", body=Body(faces=6)), SIX_FACE_METHODS),
    "defects": (Task("defects"), [SACCADE]),
    "defects, cylinder": (Task("defects", body=Body("cylinder")), [SACCADE]),
}
POSE_NOISE = PoseNoise(3, 0.1)
VALIDATION_COUNT = 2500
VALIDATION_EMPTY_COUNT = 400
MIN_EMPTY_COUNT = 20
"""Objects without a target, for methods whose false-positive rate is not reported."""


def sample_split(split: Split, count: int | None) -> Split:
    indices = np.sort(np.random.default_rng(0).permutation(len(split))[:count])
    return replace(split, images=split.images[indices], labels=split.labels[indices])


def measure_method(options: argparse.Namespace, group: str, method: Method) -> Result | None:
    cache_path = options.output / f"{group} {method.name}.json"
    if cache_path.exists():
        return json.loads(cache_path.read_text())
    task = replace(GROUPS[group][0], policy=method.policy)
    run_directory = options.runs / f"{group}-{method.run_suffix}"
    weights_path = run_directory / "weights.safetensors" if method.run_suffix else None
    if not re.search(options.only, cache_path.stem) or (weights_path and not weights_path.exists()):
        return None
    dataset = load_dataset(task.dataset, options.data)
    network, race = load_weights(task, weights_path)
    with closing(CubeRenderer(network.channels, task.body)) as renderer:
        evaluator = Evaluator(network, renderer, method.baseline)
        races, split = evaluator.candidate_races, sample_split(dataset.test, method.sample_count)
        empty_count = MAX_EMPTY_COUNT if method in (PAPER, SACCADE) else MIN_EMPTY_COUNT
        result: Result = {"group": group, "method": method.name, "curve": []}
        test = evaluator.run_trial(
            split, len(split), STRICTEST_RACE if len(races) > 1 else race, empty_count
        )
        if len(races) > 1:
            count = method.sample_count or VALIDATION_COUNT
            validation = evaluator.run_trial(
                dataset.validation, count, STRICTEST_RACE, VALIDATION_EMPTY_COUNT
            )
            race = validation.select_race(races) if method.baseline else race
            # The curve is the validation Pareto front, scored on test data.
            for front_race in validation.compute_pareto_front(races):
                outcome = Outcome(test.positives, front_race)
                result["curve"].append([outcome.view_count.mean(), outcome.is_correct.mean()])
        result |= compute_metrics(test, race)
        outcomes = (Outcome(test.positives, candidate) for candidate in races)
        result["max_test_accuracy"] = max(outcome.is_correct.mean() for outcome in outcomes)
        if method == SACCADE:
            noisy_evaluator = replace(evaluator, pose_noise=POSE_NOISE)
            noisy_trial = noisy_evaluator.run_trial(split, len(split), race, MIN_EMPTY_COUNT)
            result["with_pose_noise"] = compute_metrics(noisy_trial, race)
    cache_path.write_text(json.dumps(result))
    return result


def format_rate(result: Result, metric: str = "accuracy") -> str:
    low, high = 100 * np.array(result[f"{metric}_interval"])
    return f"{100 * result[metric]:.1f} ({low:.1f}-{high:.1f})"


def format_views(result: Result) -> str:
    return f"{result['views']:.2f} ± {np.ptp(result['views_interval']) / 2:.2f}"


def format_table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def format_comparison(results: list[Result], groups: list[str]) -> str:
    header = ["method", *(cell for group in groups for cell in (f"{group}, %", "views"))]
    cells = {
        (result["group"], result["method"]): [format_rate(result), format_views(result)]
        for result in results
    }
    rows = []
    for method in GROUPS[groups[0]][1]:
        rows.append([method.name])
        for group in groups:
            rows[-1] += cells.get((group, method.name), ["not run", ""])
    return format_table(header, rows)


def format_upper_bounds(results: list[Result], group: str) -> str:
    """Tabulate the best test accuracy of any stopping rule, regardless of false positives."""
    rows = [
        [result["method"], f"{100 * result['max_test_accuracy']:.1f}"]
        for result in results
        if result["group"] == group
    ]
    return format_table(["method", "best test accuracy of any threshold, %"], rows)


def format_details(results: list[Result]) -> str:
    header = ["task", "policy", "correct face, %", "false positives, %", "views if empty"]
    header += ["path, degrees", "with pose noise, points"]
    rows = []
    for result in results:
        if result["method"] in (PAPER.name, SACCADE.name):
            noisy = result.get("with_pose_noise")
            rows.append(
                [
                    result["group"],
                    result["method"],
                    format_rate(result, "right_face"),
                    format_rate(result, "false_finds"),
                    f"{result['views_without_target']:.1f}",
                    f"{result['degrees']:.0f}",
                    f"{100 * (noisy['accuracy'] - result['accuracy']):+.1f}" if noisy else "",
                ]
            )
    return format_table(header, rows)


def plot_curves(results: list[Result], path: Path) -> None:
    figure = Figure(figsize=(11, 8), layout="constrained")
    view_ticks = [1, 2, 3, 5, 10, 20, 40]
    percent_ticks = np.array([30, 50, 80, 90, 95, 98, 99, 99.5])
    for axes, group in zip(figure.subplots(2, 2).flat, GROUPS, strict=False):
        for result in (result for result in results if result["group"] == group):
            curve = np.array(result["curve"] or [[result["views"], result["accuracy"]]])
            axes.plot(curve[:, 0], curve[:, 1].clip(max=0.999), ".-", label=result["method"])
        axes.set(
            title=group, xlabel="mean views", ylabel="accuracy, %", xscale="log", yscale="logit"
        )
        axes.minorticks_off()
        axes.set_xticks(view_ticks, map(str, view_ticks))
        axes.set_yticks(percent_ticks / 100, [f"{percent:g}" for percent in percent_ticks])
        axes.grid(alpha=0.3)
        axes.legend(fontsize=7, loc="best")
    figure.savefig(path, dpi=90)


def measure_step_ms(data_directory: Path, task: Task) -> float:
    """Return the median CPU time from a view to the next move, for one search on one thread."""
    network, race = load_weights(task)
    split, durations_s = load_dataset(task.dataset, data_directory).test, []
    with closing(CubeRenderer(network.channels, task.body)) as renderer:
        for index in range(5):
            cube = make_test_cube(split, task.body, index, seed=0)
            pose_rad = cube.start_rad
            search = Search(network, race, pose_rad)
            for _ in range(network.recipe.max_views):
                view = renderer.render(cube.faces, pose_to_position(pose_rad))
                start_s = time.thread_time()
                pose_rad = search.update(view, pose_rad).next_rad
                durations_s.append(time.thread_time() - start_s)
    return 1000 * float(np.median(durations_s))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=Path, default=Path("out/asm3d"))
    parser.add_argument("--output", type=Path, default=Path("out/asm3d/results"))
    parser.add_argument("--only", default="", help="measure only results whose name matches")
    parser.add_argument("--time", action="store_true", help="measure only the time of a step")
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.time:
        tasks = [Task(name, "paper") for name in PAPER_STEPS_DEG]
        for task in tasks + [task for task, _ in GROUPS.values()]:
            print(f"{task.name}: {measure_step_ms(options.data, task):.2f} ms per step")
        return
    options.output.mkdir(parents=True, exist_ok=True)
    jobs = [(group, method) for group, (_, methods) in GROUPS.items() for method in methods]
    results = list(filter(None, (measure_method(options, *job) for job in jobs)))
    groups = list(GROUPS)
    for table_groups in (groups[:3], groups[3:4], groups[4:]):
        print(format_comparison(results, table_groups))
    print(format_upper_bounds(results, groups[3]))
    print(format_details(results))
    plot_curves(results, options.output / "asm3d-views.png")


if __name__ == "__main__":
    main()
