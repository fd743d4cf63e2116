"""bio-vision memory: see what was learned, correct it, undo it, or forget it."""

import argparse
import json
import logging
from pathlib import Path
from typing import Any

from bio_vision.cli.arguments import path_argument
from bio_vision.core.errors import InputError
from bio_vision.core.printable import escape_unprintable
from bio_vision.nodes.names import DEFAULT_NAMESPACE

log = logging.getLogger(__name__)


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("memory", help="show, correct or forget what was learned")
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def add_action(name: str, run: Any, description: str) -> Any:
        action_parser = actions.add_parser(name, help=description, description=description)
        action_parser.set_defaults(run=run)
        add_argument = action_parser.add_mutually_exclusive_group(required=True).add_argument
        add_argument("directory", metavar="DIR", nargs="?", type=path_argument, help="the memory")
        add_argument(
            "--namespace", metavar="NAME", help="use the running graph of this namespace instead"
        )
        return action_parser.add_argument

    add_argument = add_action("show", show_memory, "print what was learned, and draw the examples")
    add_argument(
        "--sheet", type=path_argument, metavar="PNG", help="default: in the user's cache directory"
    )
    add_argument = add_action("rollback", rollback_memory, "undo the last run, teach or forget")
    add_argument(
        "--to", metavar="WHEN", help="a generation's number, or an age such as 30m, 2h or 3d"
    )
    add_argument = add_action(
        "forget", forget_memory, "forget everything, or one class; rollback undoes it"
    )
    add_argument("--class", dest="name", metavar="NAME", help="forget only this class")
    add_argument(
        "--erase", action="store_true", help="also delete the earlier generations, permanently"
    )
    add_action("list", list_examples, "print each example's id, origin and class")
    id_options = {
        "dest": "ids",
        "nargs": "+",
        "required": True,
        "metavar": "ID",
        "help": "as `list` prints them, or as `show` draws them",
    }
    add_argument = add_action("delete", delete_examples, "delete examples; rollback undoes it")
    add_argument("--id", **id_options)
    add_argument = add_action("relabel", relabel_examples, "teach examples as another class")
    add_argument("--id", **id_options)
    add_argument("--class", dest="name", metavar="NAME", required=True, help="their new class")
    for name in ("pause", "resume"):
        action_parser = actions.add_parser(name, help=f"{name} a running graph's site learning")
        action_parser.set_defaults(run=set_paused, is_paused=name == "pause")
        action_parser.add_argument(
            "--namespace", default=DEFAULT_NAMESPACE, metavar="NAME", help="the graph's namespace"
        )


def show_memory(arguments: argparse.Namespace) -> None:
    if arguments.directory is None:
        print(_call_learner(arguments, "show", "sheet"))
        return
    from bio_vision.memory import report

    contents = report.read_current_contents(arguments.directory)
    print(report.format_summary(contents), report.format_history(arguments.directory), sep="\n\n")
    log.info(
        "the examples are drawn in %s",
        _write_sheet(report.draw_contact_sheet(contents), arguments.sheet),
    )


def rollback_memory(arguments: argparse.Namespace) -> None:
    if arguments.directory is None:
        log.info("%s", _call_learner(arguments, "rollback", "to"))
        return
    from bio_vision.memory.store import Memory

    with Memory(arguments.directory, create=False) as memory:
        generation, contents = memory.rollback(arguments.to)
    log.info("back at generation %d, with %d examples", generation, len(contents.examples))


def forget_memory(arguments: argparse.Namespace) -> None:
    name = arguments.name
    if arguments.directory is None:
        request = {"everything": True} if name is None else {"name": name}
        log.info("%s", _call_learner(arguments, "forget", "erase", request))
        return
    from bio_vision.memory.contents import Contents
    from bio_vision.memory.erase import erase_memory
    from bio_vision.memory.store import Memory

    if arguments.erase:
        erase_memory(arguments.directory, name)
    else:
        with Memory(arguments.directory, create=False) as memory:
            # Forgetting everything does not read the memory, which may be damaged.
            remaining = Contents() if name is None else memory.read().remove_class(name)
            try:
                memory.save(remaining, "forget")
            except InputError as error:
                raise InputError(f"{error}; --erase needs no free space") from None
    permanence = "permanently" if arguments.erase else "until a rollback"
    log.info("forgot %s, %s", "everything" if name is None else repr(name), permanence)


def list_examples(arguments: argparse.Namespace) -> None:
    if arguments.directory is None:
        listing = json.loads(_call_learner(arguments, "list"))
    else:
        from bio_vision.memory import example_ids, report

        listing = example_ids.describe_contents(report.read_current_contents(arguments.directory))
    for key, suffix in (("examples", ""), ("individual_views", " (individual)")):
        for row in sorted(listing[key], key=lambda row: row["label"]):
            origin = "taught" if row["is_taught"] else "site"
            print(f"{row['id']}  {origin:6}  {escape_unprintable(row['label'])}{suffix}")


def delete_examples(arguments: argparse.Namespace) -> None:
    if arguments.directory is None:
        log.info("%s", _call_learner(arguments, "delete", request={"ids": arguments.ids}))
        return
    from bio_vision.memory import example_ids
    from bio_vision.memory.store import Memory

    with Memory(arguments.directory, create=False) as memory:
        memory.save(example_ids.delete_examples(memory.read(), arguments.ids), "forget")
    log.info("deleted %s", example_ids.format_count(arguments.ids))


def relabel_examples(arguments: argparse.Namespace) -> None:
    ids, name = arguments.ids, arguments.name
    if arguments.directory is None:
        log.info("%s", _call_learner(arguments, "relabel", request={"ids": ids, "name": name}))
        return
    from bio_vision.memory import example_ids
    from bio_vision.memory.store import Memory

    with Memory(arguments.directory, create=False) as memory:
        memory.save(example_ids.relabel_examples(memory.read(), ids, name), "teach")
    log.info("relabeled %s as %r", example_ids.format_count(ids), name)


def set_paused(arguments: argparse.Namespace) -> None:
    log.info("%s", _call_learner(arguments, "pause", request=arguments.is_paused))


def _call_learner(
    arguments: argparse.Namespace,
    service: str,
    unsupported_option: str = "",
    request: dict[str, Any] | bool | None = None,
) -> str:
    from bio_vision.nodes.runtime.client import call_service

    if unsupported_option and getattr(arguments, unsupported_option):
        raise InputError(f"--{unsupported_option} needs the memory's directory, not --namespace")
    return call_service(arguments.namespace, f"learner/{service}", request)


def _write_sheet(sheet: Any, path: Path | None) -> Path:
    import cv2

    from bio_vision.memory.sheet_cache import get_default_sheet_path
    from bio_vision.outputs.atomic_file import replace_atomically, translate_write_errors

    if path is not None and path.suffix.lower() != ".png":
        raise InputError(f"--sheet is {path}; expected a PNG file name")
    target = path or get_default_sheet_path()
    with replace_atomically(target) as temporary_path, translate_write_errors(target):
        if path is None:
            temporary_path.chmod(0o600)  # It may show people at the site.
        temporary_path.write_bytes(cv2.imencode(".png", sheet)[1].tobytes())
    return target
