"""A simulated pinhole camera on a pan-tilt mount, and the actors that move in front of it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bio_vision.cameras.mount import SimulatedMount
from bio_vision.cameras.source import Frame
from bio_vision.core.arrays import Array
from bio_vision.core.records import Track
from bio_vision.sim.pan_tilt.backdrop import CENTER_X, HORIZON_Y, RADIUS_PX
from bio_vision.sim.pan_tilt.scene import Sprite, render_scene

WIDTH, HEIGHT = 640, 480
FOCAL_PX = 560.0
PRINCIPAL_POINT = np.array([WIDTH - 1, HEIGHT - 1]) / 2
LIMITS_RAD = (math.pi / 2, 0.35)
"""The maximum absolute pan and tilt."""
MAX_SPEED_RAD_S = 2.0


class Waypoint(NamedTuple):
    time_s: float
    pan_rad: float
    """The pan at which the camera faces the figure. Positive is left."""
    lowered_ratio: float = 0.0
    """How far the figure is lowered, as a fraction of its height. At 1 the wall hides it."""


@dataclass(frozen=True)
class Actor:
    """A figure that moves smoothly from each waypoint to the next."""

    figure: str | Path
    """A built-in name (astronaut, admiral, cat, table, cup, cone, motorcycle), or the `Path` of a
    photo of one object, tightly cropped or on a uniform background."""
    path: Sequence[Waypoint | tuple[float, float]]
    """(time_s, pan_rad) in order of time. Two waypoints with the same pan make a pause."""
    repeats: bool = False
    """Whether the path restarts after its last waypoint. Otherwise the figure stops there."""
    scale: float = 1.0
    """A factor on the figure's size. Below 1 it appears distant, and zooming reveals its detail."""


PHOTO_WAYPOINTS = ((0, 0), (1, 0), (7, 0.8), (19, -0.8), (24, 0))
"""The path of the photo in `sim:PHOTO`. It leaves the view of a camera that does not follow it."""

DEFAULT_ACTORS = (
    Actor(
        "admiral", [(0, -0.3), (2, -0.3), (9, 0.2), (13, 0.2), (20, -0.3), (24, -0.3)], repeats=True
    ),
    Actor(
        "astronaut",
        [(0, 0.3), (7, -0.16), (11, -0.16), (19, 0.36), (22, 0.36), (24, 0.3)],
        repeats=True,
    ),
    Actor(
        "cat",
        [
            Waypoint(0, -0.43, 1),
            Waypoint(3, -0.43, 1),
            Waypoint(4, -0.43),
            Waypoint(7, -0.43),
            Waypoint(10, -0.36),
            Waypoint(14, -0.36),
            Waypoint(16, -0.43),
            Waypoint(22, -0.43),
            Waypoint(23, -0.43, 1),
            Waypoint(24, -0.43, 1),
        ],
        repeats=True,
    ),
    Actor(
        "motorcycle",
        [(0, 0.26), (5, 0.08), (8, 0.08), (13, -0.9), (22, 0.9), (24, 0.26)],
        repeats=True,
    ),
    Actor("table", [(0, -0.42)]),
    Actor("cup", [(0, -0.38)]),
)


class PanTiltCamera(SimulatedMount):
    """An endless source of 640 x 480 BGR frames, and the mount that moves it.

    Each frame advances simulated time by 1 / `rate_hz`, so runs are deterministic.

    Args:
        actors: The figures in the scene. Later ones are drawn over earlier ones.

    Raises:
        InputError: An actor's photo cannot be read.
    """

    name = "sim"
    focal_px = FOCAL_PX
    max_zoom = 8.0

    def __init__(self, actors: Sequence[Actor] = DEFAULT_ACTORS) -> None:
        super().__init__(LIMITS_RAD, MAX_SPEED_RAD_S)
        self._sprites = [_make_sprite(actor) for actor in actors]
        self._frame_count = 0
        self._stamp = 0.0

    def __iter__(self) -> Iterator[Frame]:
        while True:
            self._pose = self._advance_servos(1 / self.rate_hz)
            self._stamp = self._frame_count / self.rate_hz
            self._frame_count += 1
            pan_rad, tilt_rad, zoom = self.pose()
            map_x, map_y = _compute_cylinder_maps(tilt_rad, zoom)
            map_x = map_x - pan_rad * RADIUS_PX
            yield Frame(render_scene(self._sprites, self._stamp, map_x, map_y, zoom), self._stamp)

    def truth(self) -> list[Track]:
        """Return a ground-truth track for each actor in the last frame.

        A track's id is the actor's index plus 1. Its box is (left, top, width, height) in pixels,
        and includes the parts that other actors occlude.
        """
        tracks = []
        for track_id, sprite in enumerate(self._sprites, 1):
            pixels = _project_points(sprite.compute_visible_points(self._stamp), *self.pose())
            pixels = pixels[(np.abs(pixels - PRINCIPAL_POINT) <= PRINCIPAL_POINT).all(1)]
            if len(pixels):
                (left, top), (width, height) = pixels.min(0).tolist(), np.ptp(pixels, 0).tolist()
                tracks.append(
                    Track(track_id, sprite.label, 1.0, (left, top, width + 1, height + 1))
                )
        return tracks


def _make_sprite(actor: Actor) -> Sprite:
    waypoints = np.array([Waypoint(*waypoint) for waypoint in actor.path])
    return Sprite(actor.figure, waypoints, actor.repeats, actor.scale)


@lru_cache(1)
def _compute_cylinder_maps(tilt_rad: float, zoom: float) -> tuple[Array, Array]:
    """Return the backdrop's x and y coordinate for each pixel of the frame, at zero pan."""
    right = np.arange(WIDTH, dtype=np.float32) - (WIDTH - 1) / 2
    y = np.arange(HEIGHT, dtype=np.float32)[:, None] - (HEIGHT - 1) / 2
    cos, sin = math.cos(tilt_rad), math.sin(tilt_rad)
    down, forward = y * cos + FOCAL_PX * zoom * sin, FOCAL_PX * zoom * cos - y * sin
    map_x = CENTER_X + RADIUS_PX * np.arctan(right / forward)
    return map_x, HORIZON_Y + RADIUS_PX * down / np.sqrt(right**2 + forward**2)


def _project_points(points: Array, pan_rad: float, tilt_rad: float, zoom: float) -> Array:
    """Project (N, 2) backdrop coordinates to frame pixels, dropping points behind the camera."""
    angle_rad = (points[:, 0] - CENTER_X) / RADIUS_PX + pan_rad
    down, forward = (points[:, 1] - HORIZON_Y) / RADIUS_PX, np.cos(angle_rad)
    cos, sin = math.cos(tilt_rad), math.sin(tilt_rad)
    rays = np.column_stack(
        [np.sin(angle_rad), down * cos - forward * sin, forward * cos + down * sin]
    )
    rays = rays[rays[:, 2] > 0]
    return PRINCIPAL_POINT + FOCAL_PX * zoom * rays[:, :2] / rays[:, 2:]
