"""bio-vision follow: tells a running graph's gaze what to follow."""

import argparse
import logging
from typing import Any

from bio_vision.nodes.names import DEFAULT_NAMESPACE

log = logging.getLogger(__name__)


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "follow",
        help="make a running graph follow an object",
        description="Turn the gaze on, which publishes target/ and moves the mount, "
        "if there is one. An id or a name is never replaced by another object. "
        "Without a target the gaze chooses its own.",
    )
    parser.set_defaults(run=run)
    add_argument = parser.add_argument
    add_argument(
        "target",
        nargs="?",
        metavar="ID|NAME|CLASSES",
        help="a track's id, a taught individual's name, or comma-separated classes",
    )
    add_argument(
        "--namespace", default=DEFAULT_NAMESPACE, metavar="NAME", help="the graph's namespace"
    )


def run(arguments: argparse.Namespace) -> None:
    from bio_vision.nodes.runtime.client import call_service

    target = arguments.target
    request: dict[str, object] = {}
    if target is not None:
        request = (
            {"id": int(target)} if target.isdecimal() and len(target) < 10 else {"task": target}
        )
    log.info("%s", call_service(arguments.namespace, "gaze/follow", request))
