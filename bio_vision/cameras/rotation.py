"""The `rotate` setting: presents an inverted or sideways camera as an upright one."""

from collections.abc import Iterator

import cv2
import numpy as np

from bio_vision.cameras.mount import Mount, Move, Pose, SimulatedMount, TransformedMount
from bio_vision.cameras.source import Frame, Source
from bio_vision.core.arrays import Array

ROTATE_CODES = {
    90: cv2.ROTATE_90_CLOCKWISE,
    180: cv2.ROTATE_180,
    270: cv2.ROTATE_90_COUNTERCLOCKWISE,
}


def rotate_image(image: Array, rotation_deg: int) -> Array:
    """Rotates clockwise by 0, 90, 180 or 270 degrees."""
    return cv2.rotate(image, ROTATE_CODES[rotation_deg]) if rotation_deg else image


def get_roll_matrix(rotation_deg: int) -> Array:
    """Maps a point in a camera's optical frame to the optical frame of its rotated image."""
    quarter_turn = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
    return np.linalg.matrix_power(quarter_turn, rotation_deg // 90)


def rotate_mount(mount: Mount, rotation_deg: int) -> Mount:
    """A camera's built-in mount, with positive pan left and positive tilt down after rotation."""
    # Pan counts against the image's x axis, which mirrors the rotation.
    return TransformedMount(mount, get_roll_matrix(rotation_deg).T)


def rotate_source(source: Source, rotation_deg: int) -> Source:
    if isinstance(source, SimulatedMount):
        return RotatedSimulator(source, rotation_deg)
    return RotatedSource(source, rotation_deg)


class RotatedSource(Source):
    def __init__(self, source: Source, rotation_deg: int) -> None:
        self._source, self._rotation_deg = source, rotation_deg
        self.name, self.rate_hz, self.live = source.name, source.rate_hz, source.live
        self.frame_count, self.files = source.frame_count, source.files
        self.pixel_aspect_ratio = source.pixel_aspect_ratio ** (-1 if rotation_deg % 180 else 1)

    @property
    def problem(self) -> str | None:  # type: ignore[override]
        return self._source.problem

    def __iter__(self) -> Iterator[Frame]:
        for image, stamp in self._source:
            yield Frame(rotate_image(image, self._rotation_deg), stamp)

    def close(self) -> None:
        self._source.close()


class RotatedSimulator(RotatedSource, SimulatedMount):
    def __init__(self, simulator: SimulatedMount, rotation_deg: int) -> None:
        super().__init__(simulator, rotation_deg)
        self._mount = rotate_mount(simulator, rotation_deg)
        self.focal_px, self.max_zoom = simulator.focal_px, simulator.max_zoom

    def pose(self) -> Pose:
        return self._mount.pose()

    def execute(self, move: Move) -> None:
        self._mount.execute(move)
