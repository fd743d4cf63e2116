"""The followed object in one frame, as a robot needs it for steering."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy.spatial.transform import Rotation

from bio_vision.core.arrays import Array
from bio_vision.core.lens import Lens
from bio_vision.core.records import Track


class TargetState(StrEnum):
    NONE = "none"
    """No object is being followed."""
    TRACKED = "tracked"
    """The object was measured in this frame."""
    PREDICTED = "predicted"
    """The object is hidden, and its predicted box is still reliable."""
    LOST = "lost"
    """The object's position is unknown, or its identity is in doubt."""


@dataclass(frozen=True)
class TargetReport:
    """The followed object while its state is `tracked` or `predicted`."""

    track: Track
    lens: Lens
    camera_rotation: Rotation
    """The optical frame in the mount's base frame, at the image's capture time."""

    @property
    def direction(self) -> Array:
        """(3,) unit vector to the box's center in the base frame: x forward, y left and z up."""
        left, top, width, height = self.track.box
        ray = np.append(self.lens.unproject((left + width / 2, top + height / 2)), 1)
        return self.camera_rotation.apply(ray / np.linalg.norm(ray))
