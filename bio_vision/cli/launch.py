"""`bio-vision launch`: the nodes and arguments of `ros2 launch`, without the `launch` package."""

import argparse
from functools import partial
from typing import Any, NoReturn

from bio_vision.core.errors import InputError
from bio_vision.nodes.launch.registry import GRAPHS
from bio_vision.nodes.names import LAUNCH_ARGUMENTS, LISTED_SETTINGS


def register(subparsers: Any) -> None:
    argument_lines = [
        f"  {f'{name}:={default}':<23} {description}"
        for name, (default, description) in (LISTED_SETTINGS["vap"] | LAUNCH_ARGUMENTS).items()
    ]
    parser = subparsers.add_parser(
        "launch",
        help="run a graph of ROS 2 nodes",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="\n".join(
            ["arguments:", *argument_lines, "  and any other setting, such as loop:=true"]
        ),
    )
    parser.add_argument("graph", choices=GRAPHS)
    parser.add_argument("arguments", nargs="*", default=[], metavar="name:=value")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> NoReturn:
    from bio_vision.nodes.launch.plan import plan_launch
    from bio_vision.nodes.launch.shutdown import run_and_exit
    from bio_vision.nodes.launch.supervisor import run_launch

    arguments = {}
    for argument in options.arguments:
        name, separator, value = argument.partition(":=")
        if not (name and separator):
            raise InputError(f"{argument!r} is not of the form name:=value")
        arguments[name] = value
    run_and_exit("bio-vision", partial(run_launch, plan_launch(options.graph, arguments)))
