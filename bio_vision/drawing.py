"""Draws tracks and the scene's name on a frame."""

import colorsys
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.metadata import distribution

import cv2
import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from bio_vision.core.arrays import Image
from bio_vision.core.labels import format_scene_name
from bio_vision.core.printable import escape_unprintable
from bio_vision.core.records import Track

type Color = tuple[int, int, int]
type Rectangle = tuple[int, int, int, int]
"""Left, top, right and bottom in pixels."""

HUE_STEP = 0.381966
"""The golden angle in turns, which spreads the hues of consecutive ids."""
DARK_COLOR: Color = (28, 22, 20)
LIGHT_COLOR: Color = (250, 250, 250)
MIN_TEXT_PX = 11
MAX_LABEL_LENGTH = 60


def get_track_color(track_id: int) -> Color:
    """Return the track's BGR color, which is light enough for dark text."""
    red, green, blue = colorsys.hsv_to_rgb((0.05 + track_id * HUE_STEP) % 1, 0.58, 1)
    return round(255 * blue), round(255 * green), round(255 * red)


def annotate(image: Image, tracks: Sequence[Track], scene: tuple[str, float] | None) -> Image:
    """Draw each track's box, id, label and score, and the scene's name.

    Args:
        image: (H, W, 3) uint8 BGR. It is not modified.
        tracks: Tracks with boxes in this image's pixels. Boxes outside the image are skipped.
        scene: The scene's name and probability, as in `Pipeline.scene`, or None. It is drawn only
            if the probability is at least 0.5.

    Returns:
        An annotated copy of `image`.
    """
    canvas = image.copy()
    height, width = canvas.shape[:2]
    text_px = max(MIN_TEXT_PX, round((height * width) ** 0.5 / 37))
    line_px = max(1, round(text_px / 8))
    boxes = [(track, box) for track in tracks if (box := _clip_to_image(track, width, height))]
    for track, box in boxes:
        _draw_box(canvas, box, get_track_color(track.id), line_px)
    occupied: list[Rectangle] = []
    if scene and (name := format_scene_name(*scene)):
        caption = _render_caption(f"scene: {name}", scene[1], text_px, LIGHT_COLOR, DARK_COLOR)
        margin = text_px // 2
        occupied.append(_draw_caption(canvas, caption, margin, [margin], occupied))
    # Lowest id first, so that a new track does not displace existing captions.
    for track, box in sorted(boxes, key=lambda pair: pair[0].id):
        left, top, _, bottom = box
        title = f"{track.name} ({track.label})" if track.name else track.label
        text = f"#{track.id}  {escape_unprintable(title)[:MAX_LABEL_LENGTH]}"
        caption = _render_caption(text, track.score, text_px, DARK_COLOR, get_track_color(track.id))
        tops = [top - len(caption), top, bottom, top - 2 * len(caption), top + len(caption)]
        if any(_is_nested_below_top(box, other) for _, other in boxes):
            tops.insert(0, bottom)  # A caption above would cover the enclosing object.
        occupied.append(_draw_caption(canvas, caption, left - line_px // 2, tops, occupied))
    return canvas


def _clip_to_image(track: Track, width: int, height: int) -> Rectangle | None:
    x, y, w, h = track.box
    if not (np.isfinite(track.box).all() and x < width and y < height and min(x + w, y + h) >= 0):
        return None
    right, bottom = min(x + w, width - 1), min(y + h, height - 1)
    return round(max(x, 0)), round(max(y, 0)), round(right), round(bottom)


def _is_nested_below_top(box: Rectangle, other: Rectangle) -> bool:
    """Whether `box` starts inside `other`, below its top fifth."""
    return (
        other[0] < box[0] <= box[2] < other[2] and (4 * other[1] + other[3]) / 5 < box[1] < other[3]
    )


def _draw_box(canvas: Image, box: Rectangle, color: Color, line_px: int) -> None:
    """Draw a thin rectangle with thicker corners, which stays legible where boxes overlap."""
    left, top, right, bottom = box
    cv2.rectangle(canvas, (left, top), (right, bottom), color, max(1, line_px - 1))
    corner_px = min(8 * line_px, (right - left) // 4, (bottom - top) // 4)
    corners = [
        np.array([(x + dx, y), (x, y), (x, y + dy)], np.int32)
        for x, dx in ((left, corner_px), (right, -corner_px))
        for y, dy in ((top, corner_px), (bottom, -corner_px))
    ]
    cv2.polylines(canvas, corners, False, color, line_px)


def _draw_caption(
    canvas: Image, caption: Image, left: int, tops: list[int], occupied: list[Rectangle]
) -> Rectangle:
    """Draw inside the image, at the first of `tops` with the least overlap with `occupied`."""
    caption = caption[: canvas.shape[0], : canvas.shape[1]]
    height, width = caption.shape[:2]
    left = max(0, min(left, canvas.shape[1] - width))
    tops = [max(0, min(top, len(canvas) - height)) for top in tops]
    candidates = [(left, top, left + width, top + height) for top in tops]
    neighbors = [other for other in occupied if other[0] < left + width and left < other[2]]
    rectangle = min(
        candidates,
        key=lambda rectangle: sum(_compute_overlap_area(rectangle, other) for other in neighbors),
    )
    region = canvas[rectangle[1] : rectangle[3], rectangle[0] : rectangle[2]]
    cv2.copyTo(caption, _build_rounded_mask(width, height), region)
    return rectangle


def _compute_overlap_area(a: Rectangle, b: Rectangle) -> int:
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    return max(0, width) * max(0, height)


def _render_caption(
    text: str, score: float, text_px: int, text_color: Color, background_color: Color
) -> Image:
    # Text rendering is slow. Rendered separately, names and scores both hit the cache.
    alpha = np.hstack(
        [_render_text_alpha(text, text_px), _render_text_alpha(f"{score:.0%}", text_px)]
    )
    return _build_color_ramp(text_color, background_color).take(alpha, 0)


@lru_cache(512)
def _render_text_alpha(text: str, text_px: int) -> Image:
    """Return the (H, W) uint8 opacity of the text, with horizontal padding."""
    font, padding = load_font(text_px, text.isascii()), round(0.35 * text_px)
    alpha = Pillow.new("L", (round(font.getlength(text)) + 2 * padding, round(1.4 * text_px)))
    ImageDraw.Draw(alpha).text((padding, round(1.05 * text_px)), text, 255, font, anchor="ls")
    return np.asarray(alpha)


@lru_cache(256)
def _build_color_ramp(text_color: Color, background_color: Color) -> Image:
    return np.linspace(background_color, text_color, 256).round().astype(np.uint8)


@lru_cache(256)
def _build_rounded_mask(width: int, height: int) -> Image:
    mask = Pillow.new("L", (width, height))
    ImageDraw.Draw(mask).rounded_rectangle((0, 0, width - 1, height - 1), height // 5, 255)
    return np.asarray(mask)


@cache
def load_font(text_px: int, is_ascii: bool) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    if is_ascii:
        return ImageFont.load_default(text_px)
    # Pillow's own font has no accents, Greek or Cyrillic.
    path = distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(str(path), text_px)
