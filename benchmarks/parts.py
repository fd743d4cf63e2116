"""The part search on ETH-80. Every object is taught, and those not trained on are searched.

python -m benchmarks.parts {policies,conditions,step} --views DIR
"""

import argparse
import itertools
import json
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from bio_vision.asm3d.joint_limits import NO_LIMITS, JointLimits
from bio_vision.asm3d.parts import where
from bio_vision.asm3d.parts.evaluation import PartEvaluator, compute_part_metrics
from bio_vision.asm3d.parts.parameters import PartRace, load_part_parameters
from bio_vision.asm3d.parts.searcher import PartSearcher, PartSet
from bio_vision.asm3d.parts.simulation import PartTrace, ViewTable, read_teaching_examples
from bio_vision.cameras.photos import read_photo
from bio_vision.core.arrays import Image
from bio_vision.core.threads import limit_library_threads
from bio_vision.sim.recorded_views import RecordedObject, load_recorded_objects, make_episode
from training.part_search import THRESHOLDS, is_training_object, read_relit_view

SEARCHES_PER_OBJECT = 25
SWEEPS_DEG = tuple(itertools.product((67.5, 90, 112.5, 135), (0, 22.5, 45)))
REQUIREMENTS = ((0.98, 0.0), (0.98, 0.8), (0.99, 0.8))
"""The least accuracy, and the least ratio of untaught objects that end in "not found"."""
PART_COUNT = 80


def make_evaluator(objects: list[RecordedObject], table: ViewTable) -> PartEvaluator:
    indices = range(SEARCHES_PER_OBJECT * len(objects))
    episodes = (make_episode(objects, index, seed=0) for index in indices)
    return PartEvaluator(table, [e for e in episodes if not is_training_object(e.target)], seed=0)


def find_fewest_views(traces: list[PartTrace]) -> list[float]:
    """Return the mean views of the fastest race that meets each requirement; inf for none."""
    rows = []
    for thresholds in itertools.product((0.1, 0.3, 0.6, 0.85, *THRESHOLDS), (0.9, 0.99, 1)):
        outcome, *fold_outcomes = (trace.apply_race(PartRace(*thresholds)) for trace in traces)
        is_rejected = np.concatenate(
            [o.is_correct[~t.is_taught] for o, t in zip(fold_outcomes, traces[1:], strict=True)]
        )
        rows.append((outcome.view_count.mean(), outcome.is_correct.mean(), is_rejected.mean()))
    views, *rates = np.round(rows, 3).T
    return [
        views[(np.transpose(rates) >= minimums).all(1)].min(initial=np.inf)
        for minimums in REQUIREMENTS
    ]


def compare_policies(objects: list[RecordedObject]) -> None:
    evaluator = make_evaluator(objects, ViewTable.encode_objects(objects))
    parameters = load_part_parameters()
    policies = {
        "saccade": where.make_learned_policy(parameters.where),
        "information": where.make_information_policy(parameters.where),
        "random": where.make_random_policy(0),
    } | {f"sweep {sweep}": where.make_sweep_policy(*sweep) for sweep in SWEEPS_DEG}
    for name, policy in policies.items():
        traces = evaluator.run_searches(policy)
        _print_metrics(name, traces, fewest_views=find_fewest_views(traces))


def read_view_on_background(color: tuple[int, int, int], path: Path) -> Image:
    """Replace the background, by the data set's mask in `masks/` beside the views."""
    mask_path = next((path.parents[2] / "masks" / path.parent.name).glob(f"{path.stem}.*"))
    alpha = cv2.GaussianBlur(read_photo(mask_path), (3, 3), 0) / 255
    return (alpha * read_photo(path) + (1 - alpha) * color).astype(np.uint8)


def compare_conditions(objects: list[RecordedObject]) -> None:
    policy = where.make_learned_policy(load_part_parameters().where)
    readers = {"relit": read_relit_view} | {
        f"{name} background": partial(read_view_on_background, color)
        for name, color in (("white", (250, 250, 250)), ("green", (70, 150, 60)))
    }
    evaluator = make_evaluator(objects, ViewTable.encode_objects(objects))
    for name, limits in (
        ("no limits", NO_LIMITS),
        ("azimuth within 60", JointLimits((-60, 60))),
        ("turntable at 24", JointLimits(elevation_deg=(24, 24))),
        ("turntable at 0", JointLimits(elevation_deg=(0, 0))),
    ):
        _print_metrics(name, evaluator.run_searches(policy, limits))
    for name, read_view in readers.items():
        table = ViewTable.encode_objects(objects, read_view)
        _print_metrics(name, make_evaluator(objects, table).run_searches(policy))


def time_steps(objects: list[RecordedObject]) -> None:
    """Print the CPU time of a step with `PART_COUNT` parts. Objects are repeated to reach that."""
    examples = []
    for index, target in zip(range(PART_COUNT), itertools.cycle(objects)):
        examples += [replace(e, label=str(index)) for e in read_teaching_examples([target])]
    parts, times_ms = PartSet(examples, "cpu"), []
    for index in range(len(objects)):
        episode, searcher = make_episode(objects, index, seed=0), PartSearcher(parts)
        goal_rad: np.ndarray | None = episode.start_rad
        while goal_rad is not None:
            image, start_s = read_photo(episode.find_view_path(goal_rad)), time.process_time()
            goal_rad = searcher.update(image, goal_rad).goal_rad
            times_ms.append(1000 * (time.process_time() - start_s))
    print(f"CPU ms a step: mean {np.mean(times_ms):.1f}, p95 {np.percentile(times_ms, 95):.1f}")


def _print_metrics(name: str, traces: list[PartTrace], **extra_fields: object) -> None:
    metrics = compute_part_metrics(traces, load_part_parameters().race)
    print(json.dumps({"name": name} | metrics | extra_fields), flush=True)


def main() -> None:
    commands = {"policies": compare_policies, "conditions": compare_conditions, "step": time_steps}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("--views", type=Path, required=True, help="recorded views of ETH-80")
    arguments = parser.parse_args()
    limit_library_threads()
    commands[arguments.command](load_recorded_objects(arguments.views))


if __name__ == "__main__":
    main()
