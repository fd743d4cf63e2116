"""The moving part of the pan-tilt scene: sprites that follow paths along the backdrop's wall."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Image
from bio_vision.sim.cutouts import load_cutout
from bio_vision.sim.pan_tilt.backdrop import (
    CENTER_X,
    HEIGHT,
    HORIZON_Y,
    LEDGE_Y,
    RADIUS_PX,
    WALL_BOTTOM_Y,
    WALL_TOP_Y,
    render_backdrop,
)

SHADOW_MARGIN_PX = 16
STEP_LENGTH_RAD = 0.09
"""The pan angle that a walking figure covers in one period of its vertical oscillation."""
HIT_TEST_STRIDE_PX = 8
PHOTO_SIZE_PX = 110
"""The longer side of a figure from a user's photo."""


@dataclass(frozen=True)
class FigureLayout:
    """A figure's size and vertical position, in backdrop pixels."""

    size_px: tuple[int, int]
    """Width and height."""
    bottom_y: int
    is_behind_wall: bool = False
    gait_amplitude_px: float = 0.0
    faces_right: bool = False
    """Whether the figure faces right in its photo. It is then mirrored while it moves left."""


FIGURE_LAYOUTS = {
    "astronaut": FigureLayout((116, 149), WALL_TOP_Y + 5, is_behind_wall=True, gait_amplitude_px=3),
    "admiral": FigureLayout((110, 127), WALL_TOP_Y + 5, is_behind_wall=True, gait_amplitude_px=2),
    "cat": FigureLayout((78, 78), WALL_TOP_Y + 3, is_behind_wall=True, gait_amplitude_px=1),
    "table": FigureLayout((290, 310), HORIZON_Y + 410),
    "cup": FigureLayout((118, 104), HORIZON_Y + 206),
    "cone": FigureLayout((68, 102), WALL_BOTTOM_Y + 20),
    "motorcycle": FigureLayout((272, 172), WALL_BOTTOM_Y + 72, faces_right=True),
}


class Sprite:
    """Draws one `Actor`. `waypoints` is (N, 3): time_s, pan_rad and lowered_ratio."""

    def __init__(self, figure: str | Path, waypoints: Array, repeats: bool, scale: float) -> None:
        self._figure, self._layout = figure, _get_layout(figure)
        self.label, self._repeats, self._scale = load_cutout(figure).label, repeats, scale
        self._times_s, self._pans_rad, self._lowered_ratios = waypoints.T
        self._clip_y = WALL_TOP_Y if self._layout.is_behind_wall else HEIGHT
        width, height = (max(1, round(length * scale)) for length in self._layout.size_px)
        self._size_px = width, height
        self._opaque_points = _render_texture(figure, self._size_px, 1)[1]

    def draw(
        self, image: Image, time_s: float, map_x: Array, map_y: Array, supersampling: int
    ) -> None:
        """Alpha-blend the sprite into `image`, whose backdrop coordinates are `map_x`, `map_y`."""
        (x_sign, _, x), (_, _, y) = self._compute_transform(time_s).tolist()
        texture, _ = _render_texture(self._figure, self._size_px, supersampling)

        def compute_texture_maps(region: tuple[slice, slice]) -> tuple[Array, Array]:
            u, v = x_sign * (map_x[region] - x), map_y[region] - y
            return (u + 0.5) * supersampling - 0.5, (v + 0.5) * supersampling - 0.5

        # A sparse hit test limits the full-resolution work to the sprite's bounding box.
        stride = HIT_TEST_STRIDE_PX
        u, v = compute_texture_maps(np.s_[::stride, ::stride])
        is_inside = (u >= 0) & (u < texture.shape[1]) & (v >= 0) & (v < texture.shape[0])
        if not is_inside.any():
            return
        left, top, width, height = stride * np.array(cv2.boundingRect(is_inside.view(np.uint8)))
        region = np.s_[max(0, top - stride) : top + height, max(0, left - stride) : left + width]
        u, v = compute_texture_maps(region)
        v[map_y[region] > self._clip_y - 0.5] = -2  # Outside the texture, so transparent.
        foreground = cv2.remap(texture, u, v, cv2.INTER_LINEAR)
        transparency = cv2.cvtColor(255 - foreground[..., 3], cv2.COLOR_GRAY2BGR)
        background = cv2.multiply(image[region], transparency, scale=1 / 255)
        cv2.add(background, cv2.cvtColor(foreground, cv2.COLOR_BGRA2BGR), image[region])

    def compute_visible_points(self, time_s: float) -> Array:
        """Return the (N, 2) backdrop coordinates of the opaque pixels not behind the wall."""
        transform = self._compute_transform(time_s)
        points = self._opaque_points @ transform[:, :2].T + transform[:, 2]
        return points[points[:, 1] < self._clip_y]

    def _compute_transform(self, time_s: float) -> Array:
        """Return the 2 x 3 affine transform from texture to backdrop coordinates."""
        layout, (width, height) = self._layout, self._size_px
        if self._repeats and self._times_s[-1] > 0:
            time_s %= self._times_s[-1]
        indices = np.arange(len(self._times_s))
        segment, fraction = divmod(float(np.interp(time_s, self._times_s, indices)), 1)
        eased_index = segment + fraction**2 * (3 - 2 * fraction)  # Smoothstep.
        pan_rad = np.interp(eased_index, indices, self._pans_rad)
        raised_ratio = 1 - np.interp(eased_index, indices, self._lowered_ratios)
        moves_rad = np.diff(self._pans_rad[: int(segment) + 2])
        is_mirrored = layout.faces_right and moves_rad.any() and moves_rad[moves_rad != 0][-1] > 0
        x_sign = -1 if is_mirrored else 1
        x = CENTER_X - pan_rad * RADIUS_PX - x_sign * ((width - 1) / 2 + SHADOW_MARGIN_PX)
        gait_phase = math.sin(math.pi * pan_rad / STEP_LENGTH_RAD) ** 2
        gait_px = self._scale * layout.gait_amplitude_px * gait_phase
        # The part behind the wall scales too, or the wall would hide most of a small figure.
        bottom_y = layout.bottom_y - (1 - self._scale) * max(0, layout.bottom_y - self._clip_y)
        y = bottom_y - raised_ratio * height - SHADOW_MARGIN_PX - gait_px * raised_ratio
        return np.array([[x_sign, 0, x], [0, 1, y]], float)


def render_scene(
    sprites: Sequence[Sprite], time_s: float, map_x: Array, map_y: Array, zoom: float
) -> Image:
    """Render the frame whose pixels have the backdrop coordinates `map_x` and `map_y`."""
    image = cv2.remap(render_backdrop(), map_x, map_y, cv2.INTER_LINEAR)
    for sprite in sprites:
        sprite.draw(image, time_s, map_x, map_y, supersampling=2 ** round(math.log2(zoom)))
    return image


def _get_layout(figure: str | Path) -> FigureLayout:
    if isinstance(figure, str):
        return FIGURE_LAYOUTS[figure]
    height, width = load_cutout(figure).pixels.shape[:2]
    scale = PHOTO_SIZE_PX / max(height, width)
    return FigureLayout((round(width * scale), round(height * scale)), LEDGE_Y)


@cache
def _render_texture(
    figure: str | Path, size_px: tuple[int, int], supersampling: int
) -> tuple[Image, Array]:
    """Return the BGRA texture, with its shadow, and the (N, 2) xy of its opaque pixels."""
    size = (size_px[0] * supersampling, size_px[1] * supersampling)
    margin = SHADOW_MARGIN_PX * supersampling
    pixels = cv2.resize(load_cutout(figure).pixels, size, interpolation=cv2.INTER_AREA)
    pixels = np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)))
    is_opaque = pixels[..., 3] > 127
    if not _get_layout(figure).is_behind_wall:
        pixels[..., 3] = 255 - (255 - pixels[..., 3]) * (1 - _render_shadow(is_opaque))
    return pixels.round().astype(np.uint8), np.argwhere(is_opaque)[:, ::-1]


def _render_shadow(is_opaque: Array) -> Array:
    """Return the opacity, from 0 to 1, of a soft shadow under the figure's bottom quarter."""
    points = np.argwhere(is_opaque)[:, ::-1]
    _, top, width, height = cv2.boundingRect(points)
    bottom_points = points[points[:, 1] > top + 0.75 * height]
    opacity = np.zeros(is_opaque.shape, np.float32)
    if not len(bottom_points):  # A user's photo may be one pixel high.
        return opacity
    hull = cv2.convexHull(bottom_points + np.array((0, 2 + height // 60)))
    cv2.fillConvexPoly(opacity, hull, 0.6)
    return cv2.GaussianBlur(opacity, (0, 0), 1.5 + width / 80)
