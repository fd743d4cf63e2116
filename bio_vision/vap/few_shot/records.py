"""The result of a search for taught classes."""

from dataclasses import dataclass

from bio_vision.core.arrays import Array

SAME_OBJECT_IOU = 0.5


@dataclass(frozen=True)
class UserDetection:
    box: Array
    column: int
    """The class's column in score arrays, or BACKGROUND_CLASS for taught background."""
    probability: float
    track_id: int
    """The track that the object is known to have, or 0."""
