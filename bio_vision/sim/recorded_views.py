"""A simulator of an orbit camera that replays photos, `OBJECT/eELEVATION_aAZIMUTH.jpg`."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bio_vision.cameras.photos import list_photos
from bio_vision.core.arrays import Array
from bio_vision.core.errors import InputError
from bio_vision.sim.cube.orbit import compute_angle_between

VIEW_NAME_PATTERN = re.compile(r"e(-?\d+)_a(\d+)")
TEACHING_POSES_DEG = ((0, 90), (0, 22), (90, 22), (180, 22), (270, 22))
"""The (azimuth, elevation) of the views that teach an object. The camera never reaches them."""

type Poses = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class RecordedObject:
    name: str
    teaching_paths: tuple[Path, ...]
    view_paths: tuple[Path, ...]
    """The views that the camera can reach."""
    poses_rad: Array
    """(views, 2): their azimuth and elevation."""

    def find_nearest_view(self, pose_rad: Array) -> Array:
        """Return the index of the nearest view to each (..., 2) pose."""
        angles_rad = compute_angle_between(pose_rad[..., None, :], self.poses_rad)
        return angles_rad.round(6).argmin(-1)  # Rounding errors must not decide a tie.


@dataclass(frozen=True)
class Episode:
    """An object under the camera. The azimuth joint reads 0 at the start, wherever that is."""

    label: int
    target: RecordedObject
    start_index: int

    @property
    def start_rad(self) -> Array:
        """The joint positions at the start."""
        return self.target.poses_rad[self.start_index] * [0, 1]

    @property
    def offset_rad(self) -> Array:
        """The pose in the object's frame, minus the joint positions."""
        return self.target.poses_rad[self.start_index] * [1, 0]

    def find_view_path(self, joints_rad: Array) -> Path:
        """Return the nearest view to the joint positions (azimuth, elevation)."""
        return self.target.view_paths[self.target.find_nearest_view(joints_rad + self.offset_rad)]


def load_recorded_objects(
    directory: Path, teaching_poses_deg: Poses = TEACHING_POSES_DEG
) -> list[RecordedObject]:
    """List the objects of `directory`, sorted by name.

    Raises:
        InputError: There is no object, a photo is misnamed, or an object has no reachable view.
    """
    try:
        paths = sorted(path for path in directory.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"cannot read the views in {directory}: {error.strerror}") from None
    objects = [_load_object(path, teaching_poses_deg) for path in paths if path.is_dir()]
    if not objects:
        raise InputError(f"{directory} has no views; expected OBJECT/eELEVATION_aAZIMUTH.jpg")
    return objects


def make_episode(objects: list[RecordedObject], index: int, seed: int) -> Episode:
    """Return episode number `index`. The objects take turns, each from a random view."""
    label = index % len(objects)
    start_index = np.random.default_rng([seed, index]).integers(len(objects[label].view_paths))
    return Episode(label, objects[label], int(start_index))


def _load_object(directory: Path, teaching_poses_deg: Poses) -> RecordedObject:
    poses_deg = {}
    for path in list_photos(directory):
        match = VIEW_NAME_PATTERN.fullmatch(path.stem)
        if not match or abs(int(match[1])) > 90:
            raise InputError(f"{path} is not named eELEVATION_aAZIMUTH, such as e45_a090.jpg")
        poses_deg[path] = int(match[2]) % 360, int(match[1])
    teaching_paths = tuple(path for path, pose in poses_deg.items() if pose in teaching_poses_deg)
    view_paths = tuple(path for path in poses_deg if path not in teaching_paths)
    if not view_paths:
        raise InputError(f"{directory} has no view other than those that teach it")
    poses_rad = np.radians([poses_deg[path] for path in view_paths])
    return RecordedObject(directory.name, teaching_paths, view_paths, poses_rad)
