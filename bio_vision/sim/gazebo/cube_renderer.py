"""Renders textured cubes in Gazebo, under a directional light."""

import math

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from bio_vision.core.arrays import Array
from bio_vision.core.installed import find_shared_file
from bio_vision.sim.cube.objects import Body
from bio_vision.sim.cube.orbit import direction_to_pose
from bio_vision.sim.gazebo.client import GazeboClient
from bio_vision.sim.gazebo.mesh import make_uv_grid, write_mesh

RATE_HZ = 1000
"""The camera's update rate in sim/worlds/cube.sdf."""
SERVICE_PREFIX = "/world/cube"
CYLINDER_SUBDIVISIONS = 12

MODEL_SDF = """<sdf version="1.9"><model name="{name}"><static>true</static>
<link name="body">{faces}</link></model></sdf>"""
FACE_SDF = """<visual name="{face}"><geometry><mesh><uri>{mesh}</uri></mesh></geometry>
<material><diffuse>1 1 1</diffuse><pbr><metal><albedo_map>{texture}</albedo_map>
<metalness>0</metalness><roughness>1</roughness></metal></pbr></material></visual>"""


class GazeboCubeRenderer:
    """A `Renderer`. Switching to another cube takes as long as several views."""

    def __init__(self, channels: int, body: Body) -> None:
        self._channels, self._gazebo = channels, GazeboClient()
        self._asset_directory = self._gazebo.asset_directory
        self._faces: Array | None = None
        self._model_count = 0
        subdivisions = 1 if body.shape == "cube" else CYLINDER_SUBDIVISIONS
        uv = make_uv_grid(subdivisions, subdivisions)
        for face_index, vertices in enumerate(body.compute_surface_points(uv)):
            first, second, third = vertices.reshape(-1, 3, 3).swapaxes(0, 1)
            normals = np.cross(second - first, third - first).repeat(3, 0)
            normals /= np.linalg.norm(normals, axis=1, keepdims=True)
            write_mesh(self._asset_directory / f"{face_index}.obj", vertices, uv, normals)
        self._gazebo.start(find_shared_file("sim/worlds/cube.sdf"))
        self._gazebo.capture_frame(RATE_HZ)

    def render(self, faces: Array, positions: Array) -> Array:
        return np.stack([self._render_view(*pair) for pair in zip(faces, positions, strict=True)])

    def close(self) -> None:
        self._gazebo.close()

    def _render_view(self, faces: Array, position: Array) -> Array:
        if self._faces is None or not np.array_equal(faces, self._faces):
            self._replace_model(faces)
        azimuth_rad, elevation_rad = direction_to_pose(position)
        quaternion = Rotation.from_euler("ZY", [azimuth_rad + math.pi, elevation_rad]).as_quat()
        self._gazebo.call_service(
            f"{SERVICE_PREFIX}/set_pose",
            "pose.Pose",
            name="camera",
            position=dict(zip("xyz", position.tolist(), strict=True)),
            orientation=dict(zip("xyzw", quaternion.tolist(), strict=True)),
        )
        image = self._gazebo.capture_frame(RATE_HZ).image
        return image if self._channels == 3 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)[..., None]

    def _replace_model(self, faces: Array) -> None:
        if self._faces is not None:
            self._gazebo.call_service(
                f"{SERVICE_PREFIX}/remove", "entity.Entity", name=self._model_name, type="MODEL"
            )
        for texture_path in self._asset_directory.glob("*.png"):
            texture_path.unlink()
        self._faces, self._model_count = faces.copy(), self._model_count + 1
        visuals = []
        for face_index, texture in enumerate(faces):
            # Gazebo caches textures by path, so each model needs new file names.
            texture_path = self._asset_directory / f"{self._model_name}_{face_index}.png"
            cv2.imwrite(str(texture_path), np.broadcast_to(texture, (*texture.shape[:2], 3)))
            mesh_path = self._asset_directory / f"{face_index}.obj"
            visuals.append(FACE_SDF.format(face=face_index, mesh=mesh_path, texture=texture_path))
        sdf = MODEL_SDF.format(name=self._model_name, faces="".join(visuals))
        self._gazebo.call_service(
            f"{SERVICE_PREFIX}/create", "entity_factory.EntityFactory", sdf=sdf
        )
        self._gazebo.capture_frame(RATE_HZ)

    @property
    def _model_name(self) -> str:
        return f"cube{self._model_count}"
