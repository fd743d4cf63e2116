"""Meshes and textures of the pan-tilt scene, for Gazebo.

They derive from photos in installed packages, so they are generated at run time and not shipped.
"""

from pathlib import Path

import cv2
import numpy as np

import bio_vision.sim.pan_tilt.backdrop as backdrop
from bio_vision.sim.cutouts import load_cutout
from bio_vision.sim.gazebo.mesh import make_uv_grid, write_mesh
from bio_vision.sim.pan_tilt.scene import FIGURE_LAYOUTS

ROW_RADII_M = {0: 8.0, backdrop.WALL_TOP_Y: 8.0, backdrop.WALL_TOP_Y + 1: 4.0}
"""The distance of the backdrop's rows from the camera's axis: the landscape, then the wall."""


def write_figure_textures(asset_directory: Path) -> None:
    for name in FIGURE_LAYOUTS:
        pixels = load_cutout(name).pixels.copy()
        pixels[..., :3] *= 255 / np.maximum(pixels[..., 3:], 1)  # PNG has straight alpha.
        cv2.imwrite(str(asset_directory / f"{name}.png"), pixels.clip(0, 255).astype(np.uint8))


def write_terrace(asset_directory: Path) -> None:
    """Project the backdrop onto a distant landscape, a wall and a flat floor."""
    write_figure_textures(asset_directory)
    cv2.imwrite(str(asset_directory / "terrace.png"), backdrop.render_backdrop())

    ring_rows = [*ROW_RADII_M, *np.linspace(backdrop.WALL_BOTTOM_Y, backdrop.HEIGHT, 12)]
    u, v = make_uv_grid(48, len(ring_rows) - 1).T
    rows = np.array(ring_rows)[np.rint(v * (len(ring_rows) - 1)).astype(int)]
    rows_below_horizon = rows - backdrop.HORIZON_Y
    wall_bottom_px = backdrop.WALL_BOTTOM_Y - backdrop.HORIZON_Y
    radii_m = np.interp(rows, list(ROW_RADII_M), list(ROW_RADII_M.values()))
    radii_m *= wall_bottom_px / np.maximum(rows_below_horizon, wall_bottom_px)
    pan_rad = (backdrop.CENTER_X - u * backdrop.WIDTH) / backdrop.RADIUS_PX
    slopes = rows_below_horizon / backdrop.RADIUS_PX
    rays = np.column_stack([np.cos(pan_rad), np.sin(pan_rad), -slopes])
    uv = np.column_stack([u, rows / backdrop.HEIGHT])
    normals = -rays / np.linalg.norm(rays, axis=1, keepdims=True)
    write_mesh(asset_directory / "terrace.obj", radii_m[:, None] * rays, uv, normals)
