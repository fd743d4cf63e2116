import subprocess
import sys
from contextlib import closing

import cv2
import numpy as np
import pytest

from bio_vision.sim.cube.dataset import Split
from bio_vision.sim.cube.objects import (
    FACE_POSES_RAD,
    Body,
    make_cubes,
    make_test_batch,
    make_test_cube,
)
from bio_vision.sim.cube.opengl_renderer import CubeRenderer
from bio_vision.sim.cube.orbit import (
    FOCAL_PX,
    PoseNoise,
    azimuth_to_pose,
    clip_elevation,
    direction_to_pose,
    pose_to_position,
    wrap_angle,
)

CUBE = Body()


def make_constant_split(channels=1):
    """Image n has the constant value n + 1, so each pixel of a cube identifies its source."""
    images = np.arange(1, 201, dtype=np.uint8)[:, None, None] * np.ones((28, 28), np.uint8)
    return Split(images, np.arange(200) % 2, ("even", "odd"), channels, can_mirror=False)


@pytest.mark.parametrize("channels", [1, 3])
def test_each_view_is_the_pinhole_projection_of_its_cube(channels):
    rng, count = np.random.default_rng(0), 170  # Needs two draw calls.
    faces = rng.integers(256, size=(count, 4, 4, 4, channels), dtype=np.uint8)
    faces = faces.repeat(7, 2).repeat(7, 3)
    sides, offsets_rad = rng.integers(4, size=count), rng.uniform(-0.8, 0.8, count)
    with closing(CubeRenderer(channels, CUBE)) as renderer:
        views = renderer.render(
            faces, pose_to_position(azimuth_to_pose(sides * np.pi / 2 + offsets_rad))
        )
    face_x, face_y = np.meshgrid(*[np.arange(-3, 4, 2) / 8] * 2)
    for view, cube, side, offset_rad in zip(views, faces, sides, offsets_rad, strict=True):
        depth = 2.5 - 0.5 * np.cos(offset_rad) - face_x * np.sin(offset_rad)
        x = 50 + FOCAL_PX * (face_x * np.cos(offset_rad) - 0.5 * np.sin(offset_rad)) / depth
        y = 37.5 + FOCAL_PX * face_y / depth
        assert np.array_equal(view[y.astype(int), x.astype(int)], cube[side, 3::7, 3::7])
        assert not view[[0, -1]].any()


def test_face_in_frontal_view_is_45_pixels_wide():
    with closing(CubeRenderer(1, CUBE)) as renderer:
        (view,) = renderer.render(
            np.full((1, 4, 28, 28, 1), 255, np.uint8), pose_to_position(np.zeros((1, 2)))
        )
    assert cv2.boundingRect(view) == pytest.approx((27.5, 15, 45, 45), abs=1)


def test_the_target_is_on_any_one_face_and_clutter_comes_from_other_images():
    cubes = make_cubes(make_constant_split(), CUBE, np.arange(200), np.random.default_rng(0))
    sides = np.round(cubes.target_rad[:, 0] / (np.pi / 2)).astype(int)
    target_pixel_counts = (cubes.faces == np.arange(1, 201).reshape(-1, 1, 1, 1, 1)).sum((2, 3, 4))
    assert np.array_equal(target_pixel_counts, 784 * np.eye(4)[sides])
    clutter_pixel_counts = np.count_nonzero(cubes.faces, axis=(2, 3, 4))[target_pixel_counts == 0]
    assert 8 * 8 < clutter_pixel_counts.min() < clutter_pixel_counts.max() <= 6 * 8 * 8
    assert np.bincount(sides).min() > 30
    assert (
        np.histogram(wrap_angle(cubes.target_rad - cubes.start_rad)[:, 0], 4, (-np.pi, np.pi))[
            0
        ].min()
        > 30
    )


def test_an_empty_cube_has_only_clutter():
    cubes = make_cubes(
        make_constant_split(), CUBE, np.arange(200), np.random.default_rng(0), empty=True
    )
    assert np.count_nonzero(cubes.faces, axis=(2, 3, 4)).max() <= 6 * 8 * 8
    assert set(cubes.label) == {2}


def test_every_colored_face_has_minimum_contrast():
    images = np.zeros((50, 28, 28), np.uint8)
    images[:, ::2] = 255
    split = Split(images, np.zeros(50, int), ("stripes",), channels=3, can_mirror=False)
    faces = make_cubes(split, CUBE, np.arange(50), np.random.default_rng(0)).faces
    assert np.ptp(faces, axis=(2, 3)).max(-1).min() >= 96


@pytest.mark.parametrize("shape", ["cube", "cylinder"])
def test_each_of_six_faces_is_seen_whole_and_unmirrored_from_its_own_side(shape):
    quadrants = np.arange(10, 250, 10, dtype=np.uint8).reshape(1, 6, 2, 2, 1)
    faces = quadrants.repeat(14, 2).repeat(14, 3).repeat(6, 0)
    with closing(CubeRenderer(1, Body(shape, 6))) as renderer:
        views = renderer.render(faces, pose_to_position(clip_elevation(FACE_POSES_RAD)))
    assert np.array_equal(views[:, 25:51:25, 38:63:24], quadrants[0])


def test_a_cylinder_has_the_same_outline_from_every_side():
    with closing(CubeRenderer(1, Body("cylinder"))) as renderer:
        white = np.full((4, 4, 28, 28, 1), 255, np.uint8)
        views = renderer.render(
            white, pose_to_position(azimuth_to_pose(np.radians([0, 20, 45, 200])))
        )
    assert np.count_nonzero(views[:, 37], axis=(1, 2)) == pytest.approx([48] * 4, abs=1)


def test_with_six_faces_the_target_is_on_any_of_them_in_any_rotation():
    split = make_constant_split()
    split.images[0, 0, 0] = 255
    cubes = make_cubes(split, Body(faces=6), np.zeros(500, int), np.random.default_rng(0))
    _, face, row, column, _ = np.nonzero(cubes.faces == 255)
    assert np.array_equal(FACE_POSES_RAD[face], cubes.target_rad)
    assert len(set(zip(face, row, column, strict=True))) == 6 * 4


def test_pose_noise_has_the_configured_spread():
    positions = PoseNoise(3, 0.1).sample_positions(np.zeros((5000, 2)), np.random.default_rng(0))
    assert np.degrees(direction_to_pose(positions)).std(0) == pytest.approx([3, 3], abs=0.1)
    distances = np.linalg.norm(positions, axis=1)
    assert [distances.min(), distances.max()] == pytest.approx([2.25, 2.75], abs=0.01)


def test_a_test_cube_is_the_same_alone_as_in_its_batch():
    single, batch = (
        make_test_cube(make_constant_split(), CUBE, 257, seed=3),
        make_test_batch(make_constant_split(), CUBE, 1, seed=3),
    )
    assert np.array_equal(single.faces[0], batch.faces[7])
    assert not np.array_equal(
        single.faces, make_test_cube(make_constant_split(), CUBE, 257, seed=4).faces
    )


def test_torch_optimizers_load_after_the_renderer():
    code = "from bio_vision.sim.renderer import *; CubeRenderer(1, Body()); import torch._dynamo"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
