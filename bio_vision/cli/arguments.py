"""Argument types that several subcommands share."""

import argparse
from pathlib import Path


def path_argument(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()
