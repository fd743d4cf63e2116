"""`bio-vision asm3d`: train, evaluate and plot the search of an object.

Imports of torch and OpenCV are deferred, so that `--help` and option errors return quickly.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bio_vision.cli.arguments import path_argument
from bio_vision.cli.asm3d_parts import check_options, evaluate_parts, search_part
from bio_vision.core.errors import InputError

if TYPE_CHECKING:
    from bio_vision.asm3d.evaluation.evaluator import Evaluator
    from bio_vision.asm3d.model.race import Race
    from bio_vision.asm3d.recipe import Task
    from bio_vision.sim.cube.dataset import Dataset

LEARNED_POLICIES = ("saccade", "paper")
BASELINE_POLICIES = ("sweep", "tour", "random", "still", "oracle")
DATASET_HELP = "mnist (the default), rgb-mnist, quickdraw, defects, or a directory of photos"

type AddArgument = Callable[..., argparse.Action]


def register(subparsers: Any) -> None:
    summary = "search an object with an orbiting camera"
    root = subparsers.add_parser("asm3d", help=summary, description=summary)
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add_command(
        name: str, run: Callable[[argparse.Namespace], None], summary: str
    ) -> AddArgument:
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(run=run)
        add = parser.add_argument
        add(
            "--seed", type=make_range_type(int, 0, 2**32), default=0, metavar="N", help="default: 0"
        )
        return add

    add = add_command("train", run_train, "train a network; repeat the command to resume")
    _add_task_options(add, LEARNED_POLICIES)
    add("--output", type=Path, metavar="DIR", help="default: a directory in out/asm3d")
    add("--recipe", choices=("ours", "paper"), default="ours", help="default: ours")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="override a recipe field")
    add("--start", type=Path, metavar="FILE", help="initialize from a classifier.safetensors")
    add("--device", choices=("auto", "cpu", "cuda"), default="auto", help="default: auto")

    add = add_command("evaluate", run_evaluate, "search for each image of a split, and print JSON")
    _add_evaluator_options(add)
    add("--split", choices=("test", "validation"), default="test", help="default: test")
    add(
        "--count",
        type=make_range_type(int, 1, 10**6),
        metavar="N",
        help="number of searches; default: one per image, or 25 per object of --views",
    )
    add(
        "--position-error",
        type=make_range_type(float, 0, 10),
        default=0,
        metavar="DEGREES",
        help="standard deviation of the mount's error in each angle",
    )
    add(
        "--distance-error",
        type=make_range_type(float, 0, 0.2),
        default=0,
        metavar="RATIO",
        help="maximum relative error of the mount's distance, such as 0.1",
    )
    add(
        "--threshold",
        type=make_range_type(float, 0.5, 1),
        metavar="P",
        help="with --views, the probability at which a part is accepted",
    )

    add = add_command("search", run_search, "plot the views and class probabilities of one search")
    _add_evaluator_options(add)
    add("--cube", type=make_range_type(int, 0, 2**32), default=0, metavar="N", help="test index")
    add("--memory", type=path_argument, metavar="DIR", help="with --views, the taught parts")
    add("--empty", action="store_true", help="omit the target")
    add("--output", type=Path, default=Path("search.png"), metavar="FILE", help="png, pdf or svg")

    add = add_command("example", run_example, "write generated defects as a directory of photos")
    add("directory", type=Path, help="must not exist yet")
    add(
        "--count",
        type=make_range_type(int, 10, 10**5),
        default=1000,
        metavar="N",
        help="photos per class",
    )


def _add_task_options(add: AddArgument, policies: tuple[str, ...]) -> None:
    add("--dataset", default="mnist", help=DATASET_HELP)
    add("--data", type=Path, metavar="DIR", help="contains mnist/ and quickdraw/; else downloaded")
    add("--faces", type=int, choices=(4, 6), default=4, help="default: 4, the sides")
    add("--shape", choices=("cube", "cylinder"), default="cube", help="default: cube")
    add("--policy", choices=policies, help="the camera's policy; default: saccade")


def _add_evaluator_options(add: AddArgument) -> None:
    _add_task_options(add, (*LEARNED_POLICIES, *BASELINE_POLICIES, "information"))
    add("--weights", type=Path, metavar="FILE", help="default: shipped, or in out/asm3d")
    add(
        "--step",
        type=make_range_type(float, 1, 180),
        metavar="DEGREES",
        help="azimuth step of sweep or random",
    )
    add("--sim", choices=("opengl", "gazebo"), default="opengl", help="default: opengl")
    add(
        "--views",
        type=path_argument,
        metavar="DIR",
        help="identify the objects of recorded views, OBJECT/eELEVATION_aAZIMUTH.jpg",
    )
    add(
        "--elevation",
        type=make_range_type(float, -90, 90),
        metavar="DEGREES",
        help="with --views, the elevation of sweep",
    )
    for joint, bound in (("azimuth", 3600), ("elevation", 90)):
        add(
            f"--{joint}-limits",
            type=make_range_type(float, -bound, bound),
            nargs=2,
            metavar=("MIN", "MAX"),
            help="with --views, the joint's range in degrees",
        )


def make_range_type(
    number_type: type[float], minimum: float, maximum: float
) -> Callable[[str], float]:
    """Return an argparse type for numbers from `minimum` to `maximum`, inclusive."""

    def number(text: str) -> float:  # argparse prints this name: "invalid number value".
        if not minimum <= number_type(text) <= maximum:
            raise argparse.ArgumentTypeError(f"must be from {minimum} to {maximum}")
        return number_type(text)

    return number


def run_train(arguments: argparse.Namespace) -> None:
    from bio_vision.asm3d.datasets import load_dataset
    from bio_vision.asm3d.recipe import make_recipe

    assignments = (assignment.partition("=") for assignment in arguments.set)
    overrides = {name: _parse_override(text) for name, _, text in assignments}
    is_paper_recipe = arguments.recipe == "paper"
    task = _make_task(arguments, arguments.policy or ("paper" if is_paper_recipe else "saccade"))
    recipe = make_recipe(task, {"seed": arguments.seed} | overrides, paper=is_paper_recipe)
    dataset = load_dataset(task.dataset, arguments.data)

    from bio_vision.asm3d.model.weights import get_run_directory
    from bio_vision.asm3d.training.trainer import train_network
    from bio_vision.models.devices import should_use_cuda

    output_directory = arguments.output or get_run_directory(task)
    device = "cuda" if should_use_cuda(arguments.device) else "cpu"
    print(train_network(recipe, dataset, output_directory, device, arguments.start))


def run_evaluate(arguments: argparse.Namespace) -> None:
    check_options(arguments)
    (evaluate_parts if arguments.views else _evaluate_cubes)(arguments)


def run_search(arguments: argparse.Namespace) -> None:
    check_options(arguments)
    (search_part if arguments.views else _search_cube)(arguments)


def _evaluate_cubes(arguments: argparse.Namespace) -> None:
    with _open_evaluator(arguments) as (evaluator, race, dataset):
        from bio_vision.asm3d.evaluation.metrics import compute_metrics
        from bio_vision.sim.cube.orbit import PoseNoise

        if evaluator.baseline:  # The stored stopping rule was tuned for the network's own policy.
            race = evaluator.tune_race(dataset.validation)
        pose_noise = PoseNoise(arguments.position_error, arguments.distance_error)
        evaluator = replace(evaluator, pose_noise=pose_noise)
        split = getattr(dataset, arguments.split)
        trial = evaluator.run_trial(split, arguments.count or len(split), race)
    policy = arguments.policy or evaluator.network.recipe.policy
    task = {"dataset": arguments.dataset, "policy": policy, "faces": arguments.faces}
    print(json.dumps(task | compute_metrics(trial, race)))


def _search_cube(arguments: argparse.Namespace) -> None:
    with _open_evaluator(arguments) as (evaluator, race, dataset):
        import numpy as np

        from bio_vision.asm3d.evaluation.metrics import Outcome
        from bio_vision.asm3d.evaluation.plots import plot_search
        from bio_vision.sim.cube.objects import make_test_cube
        from bio_vision.sim.cube.orbit import pose_to_position

        body, seed = evaluator.network.recipe.body, arguments.seed
        cube = make_test_cube(dataset.test, body, arguments.cube, seed, empty=arguments.empty)
        trace = evaluator.search_cubes(cube, race, np.random.default_rng(seed))
        outcome = Outcome(trace, race)
        view_count = int(outcome.view_count[0])
        positions = pose_to_position(trace.pose_rad[0, :view_count])
        views = evaluator.renderer.render(cube.faces.repeat(view_count, 0), positions)
    classes, label = dataset.test.classes, cube.label[0]
    prediction = classes[outcome.predicted_label[0]] if outcome.is_found[0] else None
    target = None if arguments.empty else classes[label]
    title = f"Target: {target or 'none'}. After view {view_count}: {prediction or 'none'} found."
    plot_search(views, trace.probabilities[0, :view_count], classes, label, title, arguments.output)
    print(json.dumps({"target": target, "found": prediction, "views": view_count}))


def run_example(arguments: argparse.Namespace) -> None:
    from bio_vision.asm3d.datasets.defects import generate_defect_photos
    from bio_vision.asm3d.datasets.photos import write_photo_directory

    photos = generate_defect_photos(arguments.count, arguments.seed)
    write_photo_directory(arguments.directory, photos)


def _parse_override(text: str) -> str | list[str] | None:
    """Parse `none` and comma-separated lists. `Recipe` converts and validates the strings."""
    if text == "none":
        return None
    return text.split(",") if "," in text else text


def _make_task(arguments: argparse.Namespace, policy: str) -> "Task":
    from bio_vision.asm3d.recipe import Task
    from bio_vision.sim.cube.objects import Body

    return Task(arguments.dataset, policy, Body(arguments.shape, arguments.faces))


@contextmanager
def _open_evaluator(
    arguments: argparse.Namespace,
) -> Iterator[tuple["Evaluator", "Race", "Dataset"]]:
    from bio_vision.asm3d.datasets import PAPER_STEPS_DEG, load_dataset
    from bio_vision.asm3d.evaluation.baselines import Baseline

    policy = arguments.policy
    if arguments.step and policy not in ("sweep", "random"):
        raise InputError("--step requires --policy sweep or random")
    baseline = Baseline(policy, arguments.step) if policy in BASELINE_POLICIES else None
    if baseline:  # On the paper's tasks, a baseline classifies with the paper-policy network.
        is_paper_task = arguments.dataset in PAPER_STEPS_DEG and arguments.faces == 4
        policy = "paper" if is_paper_task and arguments.shape == "cube" else "saccade"
    task = _make_task(arguments, policy or "saccade")
    dataset = load_dataset(task.dataset, arguments.data)

    from bio_vision.asm3d.evaluation.evaluator import Evaluator
    from bio_vision.asm3d.model.weights import load_weights
    from bio_vision.sim.cube.objects import TEST_BATCH_SIZE
    from bio_vision.sim.renderer import open_renderer

    network, race = load_weights(task, arguments.weights)
    if arguments.policy in LEARNED_POLICIES and network.recipe.policy != policy:
        raise InputError(f"{arguments.weights} was trained with --policy {network.recipe.policy}")
    if network.classes != dataset.test.classes:
        raise InputError(
            f"the weights have the classes {', '.join(network.classes)}, "
            f"which differ from those of {task.dataset}"
        )
    batch_size = 1 if arguments.sim == "gazebo" else TEST_BATCH_SIZE
    with closing(open_renderer(arguments.sim, network.channels, task.body)) as renderer:
        evaluator = Evaluator(network, renderer, baseline, arguments.seed, batch_size=batch_size)
        yield evaluator, race, dataset
