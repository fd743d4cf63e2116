"""bio-vision teach: a class from photos, from text, or from an object that a graph sees."""

import argparse
import logging
from typing import Any

from bio_vision.cli.arguments import path_argument
from bio_vision.core.errors import InputError

log = logging.getLogger(__name__)


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "teach",
        help="teach a class from photos or text, or name an object in view",
        description="Teach a new class, or correct a label. About five photos do: the object from "
        "several sides, on a plain background or cropped. The name 'background' teaches what is "
        "not to be reported.",
    )
    parser.set_defaults(run=run)
    add_argument = parser.add_argument
    add_argument("name", metavar="NAME", help="what the object is called")
    add_argument(
        "images", metavar="IMAGES", nargs="*", type=path_argument, help="photos, or a directory"
    )
    add_argument(
        "--id", type=int, help="in place of photos, the id of an object that a running graph sees"
    )
    add_argument(
        "--individual",
        action="store_true",
        help="remember this one object by NAME, and leave its class as it is",
    )
    add_argument("--text", help='what the object is, in English, such as "a pineapple"')
    add_argument(
        "--config", type=path_argument, metavar="YAML", help="with --memory: names the networks"
    )
    add_argument = parser.add_mutually_exclusive_group().add_argument
    add_argument("--memory", type=path_argument, metavar="DIR", help="the memory to teach")
    add_argument("--namespace", metavar="NAME", help="teach the running graph of this namespace")


def run(arguments: argparse.Namespace) -> None:
    if (arguments.id is None) != bool(arguments.images or arguments.text is not None):
        raise InputError("give --text or photos, or else --id")
    if arguments.individual and arguments.text is not None:
        raise InputError("--individual takes photos or --id, not --text")
    if arguments.memory and arguments.id is not None:
        raise InputError("--id names an object of a running graph, so it takes no --memory")
    if arguments.config and not arguments.memory:
        raise InputError("--config needs --memory, since a running graph has its own settings")
    if not arguments.memory and arguments.namespace is None and arguments.id is None:
        raise InputError("give --memory DIR, or --namespace NAME for a running graph")
    log.info("%s", _teach_memory(arguments) if arguments.memory else _teach_graph(arguments))


def _teach_graph(arguments: argparse.Namespace) -> str:
    from bio_vision.learning.teaching_photos import encode_photo, read_teaching_photos
    from bio_vision.nodes.names import DEFAULT_NAMESPACE
    from bio_vision.nodes.runtime.client import TEACH_TIMEOUT_S, call_service

    images = [encode_photo(photo) for photo in read_teaching_photos(arguments.images)]
    values = {
        "name": arguments.name,
        "images": images or None,
        "id": arguments.id,
        "text": arguments.text,
        "individual": arguments.individual or None,
    }
    request = {name: value for name, value in values.items() if value is not None}
    namespace = arguments.namespace or DEFAULT_NAMESPACE
    return call_service(namespace, "learner/teach", request, TEACH_TIMEOUT_S)


def _teach_memory(arguments: argparse.Namespace) -> str:
    from bio_vision.learning.teaching import prepare_teaching
    from bio_vision.learning.teaching_photos import read_teaching_photos
    from bio_vision.memory.store import Memory
    from bio_vision.nodes.settings import VapSettings, load_setting_group

    settings = load_setting_group(VapSettings, arguments.config, {})
    photos = read_teaching_photos(arguments.images)
    teaching = prepare_teaching(
        arguments.name, photos, arguments.text, arguments.individual, settings
    )
    with Memory(arguments.memory) as memory:
        contents = memory.read()
        message = teaching.check(contents, settings)
        memory.save(teaching.apply(contents), "teach")
    return message
