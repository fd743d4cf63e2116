"""The interface of the two cube renderers, OpenGL and Gazebo."""

from typing import Protocol

from bio_vision.core.arrays import Array
from bio_vision.sim.cube.objects import Body
from bio_vision.sim.cube.opengl_renderer import CubeRenderer


class Renderer(Protocol):
    def render(self, faces: Array, positions: Array) -> Array:
        """Render one view of each object, from a camera that looks at its center.

        Args:
            faces: (N, faces, size, size, C) uint8 textures.
            positions: (N, 3) camera positions in the object's frame.

        Returns:
            (N, 75, 100, C) uint8 views.
        """

    def close(self) -> None: ...


def open_renderer(sim: str, channels: int, body: Body) -> Renderer:
    """Open the renderer that `sim` names: "opengl" or "gazebo"."""
    if sim == "gazebo":
        from bio_vision.sim.gazebo.cube_renderer import GazeboCubeRenderer

        return GazeboCubeRenderer(channels, body)
    return CubeRenderer(channels, body)
