"""Recorded views of textured cubes, rendered with OpenGL in place of photos of real parts."""

from contextlib import closing

import cv2
import numpy as np
from skimage import data

from bio_vision.sim.cube.objects import Body
from bio_vision.sim.cube.opengl_renderer import CubeRenderer
from bio_vision.sim.cube.orbit import pose_to_position
from bio_vision.sim.recorded_views import TEACHING_POSES_DEG

REACHABLE_POSES_DEG = [
    *((azimuth, 0) for azimuth in (0, 90, 180, 270)),
    *((azimuth, 24) for azimuth in (10, 100, 190, 280)),
]
OBJECT_NAMES = ("block a", "block b", "block c", "block d")
BLUE = (150, 70, 40)


def build_textures():
    """The first two blocks differ in one side only."""
    photos = [data.astronaut(), data.coffee(), data.chelsea(), data.immunohistochemistry()]
    tiles = [
        [cv2.resize(tile[..., ::-1], (48, 48), interpolation=cv2.INTER_AREA) for tile in tiles]
        for photo in photos
        for tiles in [[t for row in np.array_split(photo, 2) for t in np.array_split(row, 3, 1)]]
    ]
    twin = [tiles[3][0], *tiles[0][1:]]
    return np.array([tiles[0], twin, tiles[1], tiles[2]]).clip(1)


def write_recorded_views(directory, background=BLUE):
    poses_deg = [*TEACHING_POSES_DEG, *REACHABLE_POSES_DEG]
    positions = pose_to_position(np.radians(np.minimum(poses_deg, [360, 89])), 3.0)
    with closing(CubeRenderer(3, Body(faces=6))) as renderer:
        for name, faces in zip(OBJECT_NAMES, build_textures(), strict=True):
            (directory / name).mkdir(parents=True)
            views = renderer.render(faces[None].repeat(len(positions), 0), positions)
            views[~views.any(-1)] = background
            for (azimuth, elevation), view in zip(poses_deg, views, strict=True):
                cv2.imwrite(str(directory / name / f"e{elevation:02}_a{azimuth:03}.jpg"), view)
    return directory
