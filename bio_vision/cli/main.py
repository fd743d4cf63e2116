"""The entry point: dispatches to a subcommand, and prints an InputError as one line."""

import argparse
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from bio_vision.cameras.address import hide_passwords
from bio_vision.core.errors import InputError
from bio_vision.core.printable import escape_unprintable

EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def build_parser() -> Parser:
    parser = Parser(prog="bio-vision", description="Recognise and track what a camera sees.")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    # A subcommand is a module with `register`. It defers slow imports until it runs.
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        module = importlib.import_module(f"{__package__}.{path.stem}")
        if hasattr(module, "register"):
            module.register(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("bio_vision").setLevel(logging.INFO)
    try:
        arguments = build_parser().parse_args(argv)
        return arguments.run(arguments) or 0
    except InputError as error:
        print(
            "bio-vision:",
            *map(escape_unprintable, hide_passwords(str(error)).splitlines()),
            file=sys.stderr,
        )
        return EXIT_BAD_INPUT
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        # As after `| head`. Python would print an error when it flushes the closed pipe at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
