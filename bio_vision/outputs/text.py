"""Writes tracks as MOTChallenge rows or JSON lines."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from bio_vision.core.records import Track
from bio_vision.outputs.atomic_file import replace_atomically, translate_write_errors

STANDARD_OUTPUT = Path("-")


def format_mot_lines(frame_number: int, tracks: Sequence[Track]) -> str:
    """MOTChallenge rows: frame, id, left, top, width, height, score and three unused columns."""
    return "".join(
        "{},{},{:.2f},{:.2f},{:.2f},{:.2f},{:.4f},-1,-1,-1\n".format(
            frame_number, track.id, *track.box, track.score
        )
        for track in tracks
    )


def format_json_line(frame_number: int, stamp: float, tracks: Sequence[Track]) -> str:
    objects = [
        {
            "id": track.id,
            "label": track.label,
            "score": round(track.score, 4),
            "box": [round(value, 2) for value in track.box],
            "velocity": [round(value, 2) for value in track.velocity],
            "seen": track.seen,
            "name": track.name,
        }
        for track in tracks
    ]
    return json.dumps({"frame": frame_number, "stamp": round(stamp, 6), "tracks": objects}) + "\n"


@contextmanager
def open_text_output(path: Path, keep_partial: bool) -> Iterator[Callable[[str], None]]:
    """Yield an unbuffered write function for the file, or for standard output if `path` is `-`."""
    if path == STANDARD_OUTPUT:
        yield translate_write_errors(path)(partial(print, end="", flush=True))
        return
    with replace_atomically(path, keep_partial) as temporary_path, ExitStack() as stack:
        with translate_write_errors(path):
            file = stack.enter_context(temporary_path.open("wb", buffering=0))
        yield translate_write_errors(path)(partial(_append_lines, file))


def _append_lines(file: BinaryIO, text: str) -> None:
    """Write all of `text`, or none of it, so that a full disk leaves no partial line."""
    data, written_count = text.encode(), 0
    try:
        while written_count < len(data):
            written_count += file.write(data[written_count:])
    except OSError:
        if written_count and file.seekable():
            file.truncate(file.tell() - written_count)
        raise
