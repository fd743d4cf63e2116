"""The static part of the pan-tilt scene: a circular terrace with a low wall, above a lake.

It is a cylindrical panorama around the camera: x is proportional to pan, and y to height.
"""

from functools import cache

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Image
from bio_vision.sim.cutouts import load_package_photo

RADIUS_PX = 560.0
WIDTH, HEIGHT = 2560, 1120
CENTER_X, HORIZON_Y = WIDTH // 2, HEIGHT // 2
WALL_TOP_Y = HORIZON_Y + 22
LEDGE_Y = WALL_TOP_Y + 24
WALL_BOTTOM_Y = HORIZON_Y + 148
LAKE_POLYGON = np.array([(362, 204), (550, 204), (550, 256), (520, 268), (470, 296), (385, 305)])
"""The outline of the water in its photo."""

ZENITH_BGR = (232, 178, 128)
STONE_BGR = (186, 200, 210)
BRICK_BGR = (84, 108, 164)
MORTAR_BGR = (160, 174, 186)
GRAVEL_BGR = (158, 176, 190)


@cache
def render_backdrop() -> Image:
    gravel = load_package_photo("skimage", "data/gravel.png")[..., 0].astype(np.float32)
    gravel /= gravel.mean()
    bands = [_render_landscape(), _render_wall(gravel), _render_ground(gravel)]
    image = np.vstack([band.clip(0, 255).astype(np.uint8) for band in bands])
    image.flags.writeable = False
    return image


def _render_landscape() -> Array:
    photo = load_package_photo("sklearn", "datasets/images/china.jpg")[:350]
    # A median filter removes the boats and the island: the backdrop must contain no objects.
    water_mask = cv2.fillPoly(np.zeros(photo.shape[:2], np.float32), [LAKE_POLYGON], 1)
    water_mask = cv2.GaussianBlur(water_mask, (0, 0), 3)
    photo = cv2.blendLinear(cv2.medianBlur(photo, 45), photo, water_mask, 1 - water_mask)
    photo = cv2.resize(photo, None, fx=0.76, fy=0.76, interpolation=cv2.INTER_AREA)
    photo = photo.astype(np.float32)
    height, width = photo.shape[:2]
    # The photo spans one frame. Reflections of its lake, without the tower, fill the rest.
    left, lake_start_x, blend_width = CENTER_X - 290, int(0.6 * width), 8
    lake = photo[:, lake_start_x:]
    left_lake = np.pad(lake, ((0, 0), (left + blend_width - lake.shape[1], 0), (0, 0)), "symmetric")
    right_lake = np.pad(lake, ((0, 0), (0, WIDTH - left - width), (0, 0)), "symmetric")
    strip = np.hstack([left_lake[:, :left], photo[:, :lake_start_x], right_lake])
    blend_weights = np.linspace(1, 0, blend_width, dtype=np.float32)[:, None]
    difference = left_lake[:, left:] - photo[:, :blend_width]
    strip[:, left : left + blend_width] += blend_weights * difference
    # The photo's sky is overexposed and uneven, so a vertical gradient replaces it.
    strip = np.pad(strip, ((WALL_TOP_Y - height, 0), (0, 0), (0, 0)), "edge")
    altitude = np.linspace(1, 0, WALL_TOP_Y, dtype=np.float32)[:, None, None]
    zenith_weight = np.interp(altitude, (0.2, 0.5, 1), (0, 0.55, 1)).astype(np.float32)
    sky = 245 + zenith_weight * (np.array(ZENITH_BGR, np.float32) - 245)
    sky_mask = ((strip[..., :1] - 190) / 40).clip(0, 1) * ((altitude - 0.2) / 0.06).clip(0, 1)
    return cv2.GaussianBlur(strip + sky_mask * (sky - strip), (0, 0), 0.5)


def _render_wall(gravel: Array) -> Array:
    height, brick_height, brick_width, slab_width = WALL_BOTTOM_Y - WALL_TOP_Y, 13, 38, 150
    lip_y = LEDGE_Y - WALL_TOP_Y
    bricks_y = lip_y + 8  # Stone slabs, with a shaded lip, cover the rows above.
    y, x = np.mgrid[:height, :WIDTH]
    brick_row, y_in_brick = divmod(y - bricks_y, brick_height)
    brick_column, x_in_brick = divmod(x + brick_row % 2 * (brick_width // 2), brick_width)
    rng = np.random.default_rng(0)
    colors = rng.normal(1, 0.1, (16, 80, 1)) * rng.normal(1, 0.025, (16, 80, 3)) * BRICK_BGR
    wall = colors.astype(np.float32)[brick_row, brick_column]
    wall[(y_in_brick >= brick_height - 2) | (x_in_brick < 2)] = MORTAR_BGR
    wall[:bricks_y] = STONE_BGR
    wall[:bricks_y, ::slab_width] *= 0.7
    knots_y = (0, lip_y - 1, lip_y + 1, bricks_y - 1, bricks_y, lip_y + 22, height - 25, height)
    shading = np.interp(y[:, :1], knots_y, (1.02, 1.1, 0.84, 0.78, 0.45, 0.98, 0.95, 0.72))
    tile = cv2.resize(gravel, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    grain = 1 + np.where(y < bricks_y, 0.12, 0.3) * (tile[y % len(tile), x % len(tile)] - 1)
    return cv2.GaussianBlur(wall * (shading * grain)[..., None].astype(np.float32), (0, 0), 0.6)


def _render_ground(gravel: Array) -> Array:
    rows_below_horizon = np.arange(WALL_BOTTOM_Y, HEIGHT, dtype=np.float32)[:, None] - HORIZON_Y
    angle_rad = (np.arange(WIDTH, dtype=np.float32) - CENTER_X) / RADIUS_PX
    distance = 260_000 / (rows_below_horizon + 60)
    x, y = distance * np.sin(angle_rad), distance * np.cos(angle_rad)
    texture = cv2.remap(gravel, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    rows_below_wall = rows_below_horizon - rows_below_horizon[0]
    shading = np.interp(rows_below_wall, (0, 5, 26), (0.5, 0.72, 1)).astype(np.float32)
    return (shading * (0.55 + 0.45 * texture))[..., None] * np.array(GRAVEL_BGR, np.float32)
