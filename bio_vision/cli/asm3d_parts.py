"""`bio-vision asm3d evaluate` and `search` with `--views`: identify parts from recorded views."""

import argparse
import json
from dataclasses import replace
from typing import TYPE_CHECKING

from bio_vision.core.errors import InputError

if TYPE_CHECKING:
    from bio_vision.asm3d.joint_limits import JointLimits
    from bio_vision.asm3d.parts.where import Policy

SEARCHES_PER_OBJECT = 25
DEFAULT_SWEEP_STEP_DEG, DEFAULT_SWEEP_ELEVATION_DEG = 90, 22.5
CUBE_OPTIONS = {
    **{"dataset": "mnist", "data": None, "faces": 4, "shape": "cube", "weights": None},
    **{"sim": "opengl", "split": "test", "position_error": 0, "distance_error": 0, "empty": False},
}
"""With their defaults."""
PART_OPTIONS = ("memory", "threshold", "elevation", "azimuth_limits", "elevation_limits")


def check_options(arguments: argparse.Namespace) -> None:
    """Refuse an option that the chosen simulator would ignore."""
    for name, default in (CUBE_OPTIONS if arguments.views else dict.fromkeys(PART_OPTIONS)).items():
        if getattr(arguments, name, default) != default:
            relation = "does not apply to" if arguments.views else "requires"
            raise InputError(f"--{name.replace('_', '-')} {relation} --views")
    if arguments.policy == "information" and not arguments.views:
        raise InputError("--policy information requires --views")


def evaluate_parts(arguments: argparse.Namespace) -> None:
    from bio_vision.asm3d.parts.evaluation import PartEvaluator, compute_part_metrics
    from bio_vision.asm3d.parts.parameters import load_part_parameters
    from bio_vision.asm3d.parts.simulation import ViewTable
    from bio_vision.sim.recorded_views import load_recorded_objects, make_episode

    policy, limits = _make_policy(arguments), _make_limits(arguments)
    race = load_part_parameters().race
    if arguments.threshold:
        race = replace(race, threshold=arguments.threshold)
    objects = load_recorded_objects(arguments.views)
    search_count = arguments.count or SEARCHES_PER_OBJECT * len(objects)
    episodes = [make_episode(objects, index, arguments.seed) for index in range(search_count)]
    evaluator = PartEvaluator(ViewTable.encode_objects(objects), episodes, arguments.seed)
    task = {"dataset": str(arguments.views), "policy": arguments.policy or "saccade"}
    metrics = compute_part_metrics(evaluator.run_searches(policy, limits), race)
    print(json.dumps(task | {"objects": len(objects)} | metrics))


def search_part(arguments: argparse.Namespace) -> None:
    import numpy as np

    from bio_vision.asm3d.evaluation.plots import plot_search
    from bio_vision.asm3d.parts.searcher import PartSearcher, PartSet
    from bio_vision.asm3d.parts.simulation import read_teaching_examples
    from bio_vision.cameras.photos import read_photo
    from bio_vision.memory.report import read_current_contents
    from bio_vision.sim.recorded_views import load_recorded_objects, make_episode

    policy, limits = _make_policy(arguments), _make_limits(arguments)
    objects = load_recorded_objects(arguments.views)
    parts = PartSet(
        read_current_contents(arguments.memory).examples
        if arguments.memory
        else read_teaching_examples(objects)
    )
    episode = make_episode(objects, arguments.cube, arguments.seed)
    searcher, views, decisions = PartSearcher(parts, limits, policy), [], []
    goal_rad: np.ndarray | None = limits.project_pose(episode.start_rad)
    while goal_rad is not None:
        views.append(read_photo(episode.find_view_path(goal_rad)))
        decisions.append(searcher.update(views[-1], goal_rad))
        goal_rad = decisions[-1].goal_rad
    probabilities = np.array([decision.probabilities for decision in decisions])
    target, found = episode.target.name, (*parts.classes, None)[probabilities[-1].argmax()]
    title = f"Target: {target}. After view {len(views)}: {found or 'none'} found."
    columns = np.argsort(-probabilities[:, :-1].max(0))[:5]
    names = tuple(parts.classes[column] for column in columns)
    label = (*names, target).index(target)
    plot_search(
        views,
        probabilities[:, [*columns, -1]],
        names,
        label,
        title,
        arguments.output,
        has_windows=False,
    )
    print(json.dumps({"target": target, "found": found, "views": len(views)}))


def _make_policy(arguments: argparse.Namespace) -> "Policy":
    from bio_vision.asm3d.parts import where
    from bio_vision.asm3d.parts.parameters import load_part_parameters

    if arguments.policy != "sweep" and (arguments.step or arguments.elevation is not None):
        raise InputError("with --views, --step and --elevation require --policy sweep")
    match arguments.policy:
        case None | "saccade":
            return where.make_learned_policy(load_part_parameters().where)
        case "information":
            return where.make_information_policy(load_part_parameters().where)
        case "random":
            return where.make_random_policy(arguments.seed)
        case "sweep":
            return where.make_sweep_policy(
                arguments.step or DEFAULT_SWEEP_STEP_DEG,
                DEFAULT_SWEEP_ELEVATION_DEG if arguments.elevation is None else arguments.elevation,
            )
    raise InputError("with --views, --policy must be saccade, information, random or sweep")


def _make_limits(arguments: argparse.Namespace) -> "JointLimits":
    from bio_vision.asm3d.joint_limits import NO_LIMITS, JointLimits

    azimuth_deg: tuple = tuple(arguments.azimuth_limits or NO_LIMITS.azimuth_deg)
    elevation_deg: tuple = tuple(arguments.elevation_limits or NO_LIMITS.elevation_deg)
    for name, (low, high) in (("azimuth", azimuth_deg), ("elevation", elevation_deg)):
        if low > high:
            raise InputError(f"--{name}-limits: the minimum {low:g} exceeds the maximum {high:g}")
    return JointLimits(azimuth_deg, elevation_deg)
