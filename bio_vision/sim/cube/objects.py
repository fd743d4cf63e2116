"""Cubes and cylinders with a target on one face and clutter on the rest (ASM-3D, section II-A)."""

import math
from dataclasses import dataclass, fields
from typing import Literal, Self

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.sim.cube.dataset import Split
from bio_vision.sim.cube.orbit import (
    azimuth_to_pose,
    clip_elevation,
    compute_angle_between,
    compute_camera_axes,
    pose_to_position,
)
from bio_vision.sim.cube.textures import (
    colorize_faces,
    make_clutter,
    randomize_lighting,
    warp_images,
)

EDGE_LENGTH = 1.0
CYLINDER_RADIUS = 2 * EDGE_LENGTH / math.pi
"""Makes a quarter of the circumference equal to `EDGE_LENGTH`."""
SIDE_COUNT = 4
FACE_ANGLE_RAD = math.tau / SIDE_COUNT
FACE_POSES_RAD = FACE_ANGLE_RAD * np.array([[0, 0], [1, 0], [2, 0], [3, 0], [0, 1], [0, -1]])
"""The poses for a frontal view of the four sides, the top and the bottom."""
TEST_BATCH_SIZE = 250


@dataclass(frozen=True)
class Body:
    """The geometry of the searched object."""

    shape: Literal["cube", "cylinder"] = "cube"
    faces: int = SIDE_COUNT
    """4 or 6. With 6 the camera also changes elevation, and textures have any of 4 rotations."""

    def compute_surface_points(self, uv: Array) -> Array:
        """Map (N, 2) texture coordinates (right and down, 0 to 1) to (faces, N, 3) xyz points."""
        face_axes = compute_camera_axes(FACE_POSES_RAD[: self.faces])
        normal, right, up = np.moveaxis(face_axes, 1, 0)[:, :, None]
        x, y = uv.T[..., None] - 0.5
        if self.shape == "cube":
            return EDGE_LENGTH * (normal / 2 + x * right - y * up)
        azimuths_rad = (np.arange(SIDE_COUNT)[:, None] + x.T) * FACE_ANGLE_RAD
        sides = pose_to_position(azimuth_to_pose(azimuths_rad), CYLINDER_RADIUS)
        # The elliptical grid mapping stretches a square texture over each circular end.
        disk_x, disk_y = x * np.sqrt(1 - 2 * y**2), y * np.sqrt(1 - 2 * x**2)
        ends = EDGE_LENGTH * normal / 2 + 2 * CYLINDER_RADIUS * (disk_x * right - disk_y * up)
        return np.concatenate([sides - EDGE_LENGTH * y * up[:SIDE_COUNT], ends[SIDE_COUNT:]])

    def sample_poses(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Return (*shape, 2) poses, uniform on the equator or, with six faces, on the sphere."""
        poses_rad = azimuth_to_pose(rng.uniform(-math.pi, math.pi, shape))
        if self.faces > SIDE_COUNT:
            poses_rad[..., 1] = np.arcsin(rng.uniform(-1, 1, shape))
        return clip_elevation(poses_rad)


@dataclass(frozen=True)
class Cubes:
    """A batch of N textured objects, each with the camera's initial pose."""

    faces: Array
    """(N, faces, size, size, channels) uint8 textures."""
    label: Array
    """(N,): the target's class, or the number of classes for an object without a target."""
    target_rad: Array
    """(N, 2): the pose for a frontal view of the target."""
    start_rad: Array
    """(N, 2)."""

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __setitem__(self, rows: Array, other: Self) -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)

    def is_target_visible(self, pose_rad: Array, max_angle_deg: float) -> Array:
        """Return whether each pose is within `max_angle_deg` of its target's frontal pose."""
        angle_rad = compute_angle_between(self.target_rad, pose_rad)
        return angle_rad <= math.radians(max_angle_deg) + 1e-6


def make_cubes(
    split: Split,
    body: Body,
    image_indices: Array,
    rng: np.random.Generator,
    *,
    empty: Array | bool = False,
    distortion: float = 0.0,
    lighting: float = 0.0,
) -> Cubes:
    """Make one object for each of `image_indices`, with that image on a random face.

    Args:
        empty: Omits the target: from all objects, or from those of an (N,) mask.
        distortion: The strength of the affine augmentation.
        lighting: The strength of the photometric augmentation.
    """
    count, targets = len(image_indices), split.images[image_indices]
    if split.backgrounds is None:
        faces = make_clutter(split.images, image_indices, body.faces, rng)
    else:
        faces = split.backgrounds[rng.integers(len(split.backgrounds), size=(count, body.faces))]
    target_faces = rng.integers(body.faces, size=count)
    if distortion and not split.has_photos:
        targets = warp_images(split, targets, distortion, rng)
    has_target = ~np.broadcast_to(empty, count)
    faces[has_target, target_faces[has_target]] = targets[has_target]
    textures = faces.reshape(-1, *faces.shape[2:])
    if distortion and split.has_photos:
        # All faces are warped, or the interpolation blur would identify the target.
        textures[:] = warp_images(split, textures, distortion, rng)
    if body.faces > SIDE_COUNT:
        rotations = rng.integers(4, size=len(textures))
        for rotation in (1, 2, 3):
            mask = rotations == rotation
            textures[mask] = np.rot90(textures[mask], rotation, (1, 2))
    faces = textures.reshape(faces.shape)
    if not split.has_photos:
        faces = colorize_faces(faces, rng) if split.channels == 3 else faces[..., None]
    return Cubes(
        faces=randomize_lighting(faces, lighting, rng) if lighting else faces,
        label=np.where(has_target, split.labels[image_indices], len(split.classes)),
        target_rad=FACE_POSES_RAD[target_faces],
        start_rad=body.sample_poses((count,), rng),
    )


def make_test_batch(
    split: Split, body: Body, batch_index: int, seed: int, *, empty: bool = False
) -> Cubes:
    """Return one batch of the infinite, deterministic sequence that cycles through `split`."""
    image_indices = (batch_index * TEST_BATCH_SIZE + np.arange(TEST_BATCH_SIZE)) % len(split)
    rng = np.random.default_rng([seed, batch_index, empty])
    return make_cubes(split, body, image_indices, rng, empty=empty)


def make_test_cube(
    split: Split, body: Body, index: int, seed: int, *, empty: bool = False
) -> Cubes:
    """Return the object at `index` in the sequence of `make_test_batch`, as a batch of one."""
    batch_index, row = divmod(index, TEST_BATCH_SIZE)
    return make_test_batch(split, body, batch_index, seed, empty=empty)[row : row + 1]
