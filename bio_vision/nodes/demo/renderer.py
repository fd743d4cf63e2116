"""Draws the demo's frames: the annotated image, and a panel with the caption and the CPU time."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw

from bio_vision.core.arrays import Image
from bio_vision.drawing import Color, annotate, load_font
from bio_vision.nodes.demo.captions import PART_COUNT, build_caption
from bio_vision.nodes.demo.recorder import Recording
from bio_vision.sim.pan_tilt.demo_scene import CROSSING_S, END_S, FOLLOWING_S, TEACHING_S

IMAGE_SCALE = 1.5
PANEL_WIDTH_PX, MARGIN_PX = 320, 24
CONTENT_WIDTH_PX = PANEL_WIDTH_PX - 2 * MARGIN_PX
LINE_LENGTH = 30
CALL_FADE_S = 0.4
PANEL_BGR, TRACK_BGR = (34, 27, 23), (61, 49, 42)
TEXT_BGR, MUTED_BGR = (240, 235, 232), (178, 161, 151)
ACCENT_BGR, CALL_BGR = (181, 209, 79), (40, 180, 255)


class DemoRenderer:
    def __init__(self, recording: Recording, photos: Sequence[Image], call_cpu_s: float) -> None:
        """`call_cpu_s` is the CPU time of the detector alone, on one whole frame."""
        self._recording, self._call_cpu_s = recording, call_cpu_s
        side_px = (CONTENT_WIDTH_PX + 4) // len(photos) - 4
        self._thumbnails = [
            Pillow.fromarray(cv2.resize(photo, (side_px, side_px), interpolation=cv2.INTER_AREA))
            for photo in photos
        ]

    def render_frame(self, stamp_s: float) -> Image:
        image = self._render_image(stamp_s)
        return np.hstack([image, self._render_panel(stamp_s, len(image))])

    def compute_cpu_times_s(self, stamp_s: float) -> tuple[float, float]:
        """Returns the graph's CPU time since its first frame, and the detector's on each frame."""
        times_s = [each for key, each in self._recording.cpu_times_s.items() if key <= stamp_s]
        return times_s[-1] - times_s[0], (len(times_s) - 1) * self._call_cpu_s

    def _render_image(self, stamp_s: float) -> Image:
        jpeg = np.frombuffer(self._recording.jpegs[stamp_s], np.uint8)
        image = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
        assert image is not None
        image = cv2.resize(image, None, fx=IMAGE_SCALE, fy=IMAGE_SCALE)
        for call_s, regions in self._recording.detector_regions.items():
            if 0 <= stamp_s - call_s < CALL_FADE_S and call_s < CROSSING_S:
                marked, opacity = image.copy(), 1 - (stamp_s - call_s) / CALL_FADE_S
                for left, top, right, bottom in (IMAGE_SCALE * regions).astype(int).tolist():
                    cv2.rectangle(marked, (left + 3, top + 3), (right - 4, bottom - 4), CALL_BGR, 6)
                image = cv2.addWeighted(marked, opacity, image, 1 - opacity, 0)
        tracks = [
            replace(track, box=tuple(np.multiply(IMAGE_SCALE, track.box)))
            for track in self._recording.tracks[stamp_s]
        ]
        return annotate(image, tracks, None)

    def _render_panel(self, stamp_s: float, height: int) -> Image:
        panel = Pillow.new("RGB", (PANEL_WIDTH_PX, height), PANEL_BGR)  # Its channels are BGR.
        draw, caption = ImageDraw.Draw(panel), build_caption(self._recording, stamp_s)
        _draw_text(draw, 24, f"bio_vision  ·  {caption.part} of {PART_COUNT}", 16, MUTED_BGR)
        _draw_text(draw, 52, caption.title, 34, TEXT_BGR)
        top = 108
        for line in textwrap.wrap(caption.text, LINE_LENGTH):
            _draw_text(draw, top, line, 17, TEXT_BGR)
            top += 25
        if TEACHING_S <= stamp_s < FOLLOWING_S:
            for index, thumbnail in enumerate(self._thumbnails):
                panel.paste(thumbnail, (MARGIN_PX + index * (thumbnail.width + 4), top + 12))
            top += self._thumbnails[0].height + 14
        _draw_text(draw, top + 16, caption.result, 19, ACCENT_BGR)
        self._draw_calls(draw, height - 290, stamp_s)
        self._draw_cpu_times(draw, height - 200, stamp_s)
        return np.asarray(panel)

    def _draw_calls(self, draw: ImageDraw.ImageDraw, top: int, stamp_s: float) -> None:
        calls_s = [each for each in self._recording.detector_regions if each <= stamp_s]
        _draw_text(draw, top, f"Detector calls: {len(calls_s)}", 15, MUTED_BGR)
        _draw_bar(draw, top + 28, 1, TRACK_BGR, 24)
        for call_s in calls_s:
            x = MARGIN_PX + CONTENT_WIDTH_PX * min(call_s / END_S, 1)
            draw.line((x, top + 28, x, top + 52), CALL_BGR)

    def _draw_cpu_times(self, draw: ImageDraw.ImageDraw, top: int, stamp_s: float) -> None:
        graph_s, baseline_s = self.compute_cpu_times_s(stamp_s)
        for offset, title, time_s, color in (
            (0, "Detector on every frame", baseline_s, MUTED_BGR),
            (56, "bio_vision and simulator", graph_s, ACCENT_BGR),
        ):
            _draw_text(draw, top + offset, f"{title}: {time_s:.0f} CPU s", 15, MUTED_BGR)
            _draw_bar(draw, top + offset + 26, 1, TRACK_BGR)
            _draw_bar(draw, top + offset + 26, time_s / max(graph_s, baseline_s, 1), color)
        if baseline_s:
            _draw_text(draw, top + 132, format_saving(graph_s, baseline_s), 24, ACCENT_BGR)


def format_saving(graph_s: float, baseline_s: float) -> str:
    ratio = graph_s / baseline_s
    return f"{abs(1 - ratio):.0%} {'less' if ratio <= 1 else 'more'} CPU time"


def _draw_text(draw: ImageDraw.ImageDraw, top: int, text: str, size_px: int, color: Color) -> None:
    draw.text((MARGIN_PX, top), text, color, load_font(size_px, is_ascii=True))


def _draw_bar(
    draw: ImageDraw.ImageDraw, top: int, ratio: float, color: Color, height: int = 12
) -> None:
    right = MARGIN_PX + ratio * CONTENT_WIDTH_PX
    draw.rounded_rectangle((MARGIN_PX, top, right, top + height), 3, color)
