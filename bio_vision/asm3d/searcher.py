"""The interface of one search, for faces of cubes and for taught parts alike."""

from dataclasses import dataclass
from typing import Protocol

from bio_vision.core.arrays import Array, Image


@dataclass(frozen=True)
class Decision:
    """The outcome of one view."""

    probabilities: Array
    """(classes + 1,), from all views so far. The last is that of no class."""
    view_count: int
    goal_rad: Array | None
    """The (azimuth, elevation) of the next view, or None if the search has ended."""
    is_found: bool = False
    """Whether the most probable class is accepted."""
    face_rad: Array | None = None
    """The pose for a frontal view of the target's face, if the search locates one."""


class Searcher(Protocol):
    def update(self, image: Image, pose_rad: Array) -> Decision:
        """Process a BGR image, taken at the joint positions (azimuth, elevation) `pose_rad`."""
