"""The paper's figures: the views of one search (6 to 9), and the training curves (10)."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from bio_vision.asm3d.model.glimpse import get_windows
from bio_vision.core.arrays import Array
from bio_vision.core.errors import InputError
from bio_vision.outputs.atomic_file import replace_atomically, translate_write_errors

MAX_COLUMN_COUNT = 8


def plot_search(
    views: Array | list[Array],
    probabilities: Array,
    classes: tuple[str, ...],
    label: int,
    title: str,
    path: Path,
    has_windows: bool = True,
) -> None:
    """Plot each view with its windows, above its probabilities (blue) and `label` (green)."""
    names = [*classes, "none"]
    column_count = min(MAX_COLUMN_COUNT, len(views))
    row_count = math.ceil(len(views) / MAX_COLUMN_COUNT)
    size_inches = max(1.9 * column_count, 5), 3.1 * row_count + 0.4
    figure = Figure(figsize=size_inches, layout="constrained")
    figure.suptitle(title)
    grid = figure.add_gridspec(2 * row_count, column_count)
    for index, (view, view_probabilities) in enumerate(zip(views, probabilities, strict=True)):
        row, column = divmod(index, MAX_COLUMN_COUNT)
        view_axes = figure.add_subplot(grid[2 * row, column])
        class_axes = figure.add_subplot(grid[2 * row + 1, column])
        view_axes.imshow(view[..., ::-1], cmap="gray", vmin=0, vmax=255)
        for top, left, size in get_windows(*view.shape[:2]) if has_windows else ():
            corner = (left - 0.5, top - 0.5)
            view_axes.add_patch(
                Rectangle(corner, size, size, fill=False, color="red", linewidth=0.6)
            )
        view_axes.set_title(f"t = {index}", fontsize=9)
        view_axes.set_axis_off()
        class_axes.plot(np.arange(len(names)) == label, color="tab:green")
        class_axes.plot(view_probabilities, "-.", color="tab:blue", marker=".")
        class_axes.set_xticks(range(len(names)), names, rotation=90)
        class_axes.set_ylim(-0.05, 1.05)
        class_axes.tick_params(labelsize=7, labelleft=column == 0)
    _save_figure(figure, path)


def plot_training(history: list[dict[str, Any]], path: Path) -> None:
    panels = [
        ("pretraining", "accuracy", "Pretraining: accuracy on training views"),
        ("search", "reward", "Q-learning: reward per view"),
        ("search", "accuracy", "Accuracy of validation searches"),
        ("search", "views", "Views per validation search"),
    ]
    figure = Figure(figsize=(9, 6), layout="constrained")
    for axes, (stage, metric, title) in zip(figure.subplots(2, 2).flat, panels, strict=True):
        rows = [row for row in history if row["stage"] == stage]
        axes.plot([row["updates"] for row in rows], [row[metric] for row in rows], marker=".")
        axes.set(title=title, xlabel="batches")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    _save_figure(figure, path)


def _save_figure(figure: Figure, path: Path) -> None:
    file_format = path.suffix[1:].lower() or "png"
    if file_format not in figure.canvas.get_supported_filetypes():
        raise InputError(f"cannot write {path}: use an extension such as .png, .pdf or .svg")
    with (
        replace_atomically(path) as temporary_path,
        translate_write_errors(path),
        temporary_path.open("wb") as file,
    ):
        figure.savefig(file, format=file_format)
