"""Reports on a memory: a text summary, its history, and a contact sheet of its examples."""

from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from bio_vision.core.arrays import Image
from bio_vision.core.labels import get_scene_names
from bio_vision.memory.contents import Contents
from bio_vision.memory.example_ids import MIN_PREFIX_LENGTH, get_example_id
from bio_vision.memory.examples import Example, get_display_name
from bio_vision.memory.storage import Storage, translate_os_errors
from bio_vision.memory.store import read_history

TILE_PX, TITLE_PX, CAPTION_PX = 64, 28, 14
TILES_PER_ROW = 20
BACKGROUND_GRAY = 245
TEXT_COLOR = (30, 30, 30)


def read_current_contents(directory: Path) -> Contents:
    """Read the current generation without the lock, so that a learner may be running."""
    storage = Storage(directory)
    with translate_os_errors("read", directory):
        storage.check_marker()
        return storage.read_contents(max(storage.list_generations(), default=0))


def format_summary(contents: Contents) -> str:
    groups = _group_examples(contents)
    lines = [f"{len(contents.examples)} examples"]
    lines += [f"  {len(examples):5}  {title}" for title, examples in groups.items()]
    lines += [
        f"{get_display_name(label)} is taught by the text {text!r}"
        for label, text in contents.texts.items()
    ]
    counts = contents.counts
    for title, names, totals in (
        ("objects counted by the context", counts.names, counts.scenes.sum(0)),
        ("their scenes", get_scene_names(), counts.scenes.sum(1)),
    ):
        top_counts = Counter(dict(zip(names, totals.tolist(), strict=True))).most_common(5)
        if listed := ", ".join(f"{name} {total:.1f}" for name, total in top_counts if total >= 0.5):
            lines.append(f"{title}: {listed}")
    return "\n".join(lines)


def format_history(directory: Path) -> str:
    with translate_os_errors("read", directory):
        history = read_history(Storage(directory))
    lines = ["generation  saved             by        examples"]
    lines += [
        f"{number:10}  {entry.time.astimezone():%Y-%m-%d %H:%M}  {entry.event:8}  "
        f"{entry.example_count:8}"
        for number, entry in history.items()
    ]
    return "\n".join(lines) + "  (current)" if history else "nothing has been saved"


def draw_contact_sheet(contents: Contents) -> Image:
    """Every example, under its class, oldest first, with the start of its id."""
    width, row_px = TILE_PX * TILES_PER_ROW, TILE_PX + CAPTION_PX
    strips = []
    for title, examples in (_group_examples(contents) or {"no examples": []}).items():
        row_count = -(-len(examples) // TILES_PER_ROW)
        strip = np.full((TITLE_PX + row_count * row_px, width, 3), BACKGROUND_GRAY, np.uint8)
        text = f"{title}: {len(examples)}"
        cv2.putText(strip, text, (6, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, TEXT_COLOR, 1, cv2.LINE_AA)
        for index, example in enumerate(examples):
            row, column = divmod(index, TILES_PER_ROW)
            top, left, side = TITLE_PX + row * row_px, column * TILE_PX, TILE_PX - 2
            tile = cv2.resize(example.crop, (side, side), interpolation=cv2.INTER_AREA)
            strip[top : top + side, left : left + side] = tile
            caption = get_example_id(example)[:MIN_PREFIX_LENGTH]
            origin = left + 2, top + TILE_PX + 9
            cv2.putText(strip, caption, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.4, TEXT_COLOR)
        strips.append(strip)
    return np.vstack(strips)


def _group_examples(contents: Contents) -> dict[str, list[Example]]:
    groups: dict[str, list[Example]] = {}
    for example in sorted(
        contents.examples,
        key=lambda example: (not example.is_user_labeled, not example.label, example.label),
    ):
        title = get_display_name(example.label) + " (taught)" * example.is_user_labeled
        groups.setdefault(title, []).append(example)
    for view in contents.individual_views:
        groups.setdefault(f"{view.label} (individual)", []).append(view)
    return groups
