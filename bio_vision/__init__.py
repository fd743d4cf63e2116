"""Attention, context, memory and active gaze for a robot's camera."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bio_vision.pipeline import Pipeline

__all__ = ["Pipeline"]


def __getattr__(name: str) -> object:
    # Imported on demand, so that `--help` and the light nodes start without the vision libraries.
    if name == "Pipeline":
        from bio_vision.pipeline import Pipeline

        return Pipeline
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
