"""What the cube_simulator node shows: rendered cubes, or recorded views of real objects."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from std_msgs.msg import Header
from visualization_msgs.msg import Marker

from bio_vision.asm3d.datasets import load_dataset
from bio_vision.cameras.photos import read_photo
from bio_vision.core.arrays import Array, Image
from bio_vision.nodes.asm3d.settings import SimulatorSettings
from bio_vision.nodes.conversions.orbit import build_cube_marker
from bio_vision.sim.cube.objects import make_test_cube
from bio_vision.sim.cube.orbit import FOCAL_PX, VIEW_SIZE, pose_to_position
from bio_vision.sim.recorded_views import load_recorded_objects, make_episode
from bio_vision.sim.renderer import open_renderer

type GroundTruth = dict[str, object]


class CubeScene:
    focal_px = FOCAL_PX

    def __init__(self, settings: SimulatorSettings) -> None:
        self._settings = settings
        data_directory = Path(settings.data).expanduser() if settings.data else None
        self._split = load_dataset(settings.dataset, data_directory).test
        self._renderer = open_renderer(settings.sim, self._split.channels, settings.body)

    def load_object(self, index: int) -> tuple[Array, GroundTruth]:
        """Returns the joint positions at the start too."""
        settings = self._settings
        self._cube = cube = make_test_cube(
            self._split, settings.body, index, settings.seed, empty=settings.empty
        )
        if settings.empty:
            return cube.start_rad[0], {"target": None}
        return cube.start_rad[0], {
            "target": self._split.classes[cube.label[0]],
            "pose_deg": np.degrees(cube.target_rad[0]).round().tolist(),
        }

    def render_view(self, pose_rad: Array) -> Image:
        (view,) = self._renderer.render(self._cube.faces, pose_to_position(pose_rad[None]))
        return np.broadcast_to(view, (*VIEW_SIZE, 3))

    def build_markers(self, header: Header) -> list[Marker]:
        return [build_cube_marker(self._cube.faces[0], self._settings.body, header)]

    def close(self) -> None:
        self._renderer.close()


class RecordedScene:
    focal_px = 0.0
    """Uncalibrated."""

    def __init__(self, settings: SimulatorSettings) -> None:
        self._objects = load_recorded_objects(Path(settings.views).expanduser())
        self._seed = settings.seed
        self._read_photo = lru_cache(maxsize=1)(read_photo)

    def load_object(self, index: int) -> tuple[Array, GroundTruth]:
        self._episode = make_episode(self._objects, index, self._seed)
        return self._episode.start_rad, {"target": self._episode.target.name}

    def render_view(self, pose_rad: Array) -> Image:
        return self._read_photo(self._episode.find_view_path(pose_rad))

    def build_markers(self, header: Header) -> list[Marker]:
        return []

    def close(self) -> None:
        self._read_photo.cache_clear()
