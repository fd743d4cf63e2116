"""Photographs from installed packages, and the figures that are cut out of them.

cutouts.json has each figure's outline, in pixels of its photo. docs/cameras.md has the credits.
"""

import json
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from bio_vision.cameras.photos import read_photo
from bio_vision.core.arrays import Array, Floats, Image
from bio_vision.learning.teaching_photos import compute_object_mask, downscale_photo

TOP_PADDING_PX = 100
"""The cat's photo crops the tips of its ears, which reflected padding restores."""


@dataclass(frozen=True)
class Cutout:
    label: str
    pixels: Floats
    """(height, width, 4) BGRA from 0 to 255, with premultiplied alpha."""


def load_package_photo(package: str, relative_path: str) -> Image:
    # Importing the package would take longer than building the whole scene.
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"the simulated scene needs the photos of {package}")
    return read_photo(Path(spec.origin).parent / relative_path)


@cache
def load_cutout(figure: str | Path) -> Cutout:
    """Load a built-in figure by name, or segment a user's photo as teaching does."""
    if isinstance(figure, Path):
        image = downscale_photo(read_photo(figure))
        return _make_cutout(figure.stem, image, 255 * compute_object_mask(image).astype(np.uint8))
    if figure == "table":
        return _draw_table()
    if figure == "cone":
        return _draw_cone()
    entry = json.loads(Path(__file__).with_suffix(".json").read_bytes())[figure]
    image = load_package_photo(entry["package"], entry["file"])
    image = cv2.copyMakeBorder(image, TOP_PADDING_PX, 0, 0, 0, cv2.BORDER_REFLECT)
    mask = np.zeros(image.shape[:2], np.uint8)
    cv2.fillPoly(mask, [_parse_polygon(text) for text in (entry["outline"], *entry["holes"])], 255)
    return _make_cutout(entry["label"], image, mask)


def _make_cutout(label: str, image: Image, mask: Array) -> Cutout:
    # Erosion keeps the photo's background out of the feathered edge.
    alpha = cv2.GaussianBlur(cv2.erode(mask, np.ones((3, 3), np.uint8)), (0, 0), 1.2)
    left, top, width, height = cv2.boundingRect(mask)
    window = np.s_[top : top + height, left : left + width]
    pixels = np.dstack([image, np.full_like(mask, 255)])[window]
    return Cutout(label, pixels * (alpha[window][..., None] / np.float32(255)))


def _draw_table() -> Cutout:
    """Draw a table, since no photo shows a whole one. Its wood grain is stretched gravel."""
    pixels = np.zeros((640, 600, 4), np.float32)
    base_color, rim_color = (44, 42, 40, 255), (38, 66, 104, 255)
    cv2.ellipse(pixels, (300, 584), (130, 52), 0, 0, 360, base_color, cv2.FILLED)
    cv2.rectangle(pixels, (282, 300), (318, 584), (62, 60, 58, 255), cv2.FILLED)
    cv2.ellipse(pixels, (300, 192), (298, 170), 0, 0, 360, rim_color, cv2.FILLED)
    canvas = np.zeros((640, 600), np.uint8)
    is_top = cv2.ellipse(canvas, (300, 172), (298, 170), 0, 0, 360, 1, cv2.FILLED) > 0
    gravel = load_package_photo("skimage", "data/gravel.png")
    grain = cv2.resize(gravel[:, :16, 0], (600, 640)) / 128
    pixels[is_top, :3] = (0.78 + 0.22 * grain[is_top, None]) * (98, 146, 196)
    pixels[is_top, 3] = 255
    return Cutout("dining table", pixels)


def _draw_cone() -> Cutout:
    """Draw a traffic cone, which is in no common detector's classes."""
    y, x = np.mgrid[:300, -100:100].astype(np.float32)
    orange, white, base_color = (20, 105, 255), (240, 240, 240), (52, 50, 50)
    image = np.zeros((300, 200, 3), np.uint8)
    corners = np.array([(34, 238), (166, 238), (197, 284), (197, 296), (3, 296), (3, 284)])
    cv2.fillConvexPoly(image, corners, base_color)
    cv2.rectangle(image, (3, 285), (197, 296), (30, 29, 29), cv2.FILLED)
    radius = 10 + 0.21 * y
    side = (x / radius).clip(-1, 1)
    depth = np.sqrt(1 - side**2)
    level = y - 0.3 * radius * depth  # Seen from above, a horizontal ring curves downward.
    is_body = (np.abs(x) < radius) & (level > 2) & (level < 256)
    is_stripe = (np.abs(level - 80) < 24) | (np.abs(level - 160) < 19)
    shading = 0.55 + 0.42 * (0.85 * depth - 0.5 * side).clip(0, 1)
    image[is_body] = (shading[..., None] * np.where(is_stripe[..., None], white, orange))[is_body]
    return _make_cutout("traffic cone", image, 255 * image.any(2).astype(np.uint8))


def _parse_polygon(text: str) -> Array:
    """Parse "x,y x,y ..." into vertices in the padded photo."""
    vertices = np.array([pair.split(",") for pair in text.split()], np.int32)
    vertices[:, 1] += TOP_PADDING_PX
    return vertices
