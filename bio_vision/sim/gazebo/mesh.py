"""Textured triangle meshes for Gazebo. Texture coordinates run right and down, from 0 to 1."""

from pathlib import Path

import numpy as np

from bio_vision.core.arrays import Array


def write_mesh(path: Path, vertices: Array, uv: Array, normals: Array) -> None:
    """Write an OBJ file in which each three consecutive rows of the arrays form a triangle."""
    lines = [f"v {x:.5f} {y:.5f} {z:.5f}" for x, y, z in vertices]
    lines += [f"vt {u:.5f} {1 - v:.5f}" for u, v in uv]
    lines += [f"vn {x:.5f} {y:.5f} {z:.5f}" for x, y, z in normals]
    for triangle in np.arange(len(vertices)).reshape(-1, 3) + 1:
        lines.append("f " + " ".join(f"{index}/{index}/{index}" for index in triangle))
    path.write_text("\n".join(lines))


def make_uv_grid(column_count: int, row_count: int) -> Array:
    """Return the (N, 2) texture coordinates of counterclockwise triangles that tile a texture."""
    square = np.array([[0, 0], [1, 1], [1, 0], [0, 0], [0, 1], [1, 1]])
    cells = [square + cell for cell in np.ndindex(column_count, row_count)]
    return np.concatenate(cells) / (column_count, row_count)
