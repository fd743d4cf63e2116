"""Labelled clips in MOTChallenge layout, and augmented copies of them."""

import configparser
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from bio_vision.cameras import open_source
from bio_vision.core.arrays import Array, Image
from bio_vision.core.boxes import clip_boxes, compute_areas, warp_boxes

UNSCORED_LABELS = ("cyclist", "other")
MERGED_LABELS = {"truck": "car", "bus": "car"}
"""The data sets disagree on vans, so these are scored as one class."""


@dataclass(frozen=True)
class Clip:
    name: str
    rate_hz: float
    images: list[Image]
    truth: Array
    """Rows of frame (from 0), id, left, top, right, bottom, 1 if scored, and index in `labels`."""
    labels: tuple[str, ...] = ("person",)
    is_exhaustive: bool = True
    """False where only one target is labelled."""
    has_ignore_regions: bool = False
    """Whether an `other` box excludes all that lies in it, and not only one object."""

    @classmethod
    def read(cls, directory: Path) -> "Clip":
        sequence_info = configparser.ConfigParser()
        sequence_info.read(directory / "seqinfo.ini")
        with open_source(str(directory / "video.mp4")) as source:
            images = [frame.image for frame in source]
        names = (directory / "labels.txt").read_text().splitlines()
        labels = tuple(MERGED_LABELS.get(name, name) for name in names)
        rows = np.loadtxt(directory / "gt.txt", delimiter=",", ndmin=2)
        classes = rows[:, 7].astype(int) - 1
        is_scored = (rows[:, 6] == 1) & ~np.isin(labels, UNSCORED_LABELS)[classes]
        corner, size = rows[:, 2:4], rows[:, 4:6]
        columns = rows[:, 0] - 1, rows[:, 1], corner, corner + size, is_scored, classes
        has_info = (directory / "info.json").exists()
        is_exhaustive = (
            not has_info or json.loads((directory / "info.json").read_bytes())["exhaustive"]
        )
        rate_hz = sequence_info["Sequence"].getfloat("frameRate")
        truth = np.column_stack(columns)
        return cls(directory.name, rate_hz, images, truth, labels, is_exhaustive, has_info)

    def __iter__(self) -> Iterator[tuple[Image, float]]:
        return ((image, index / self.rate_hz) for index, image in enumerate(self.images))

    @property
    def size(self) -> tuple[int, int]:
        return self.images[0].shape[1], self.images[0].shape[0]

    def slice_frames(self, frames: slice) -> "Clip":
        """Return a slice of the frames. A step of 2 halves the rate, and -1 reverses the clip."""
        kept_indices = np.arange(len(self.images))[frames]
        new_indices = np.full(len(self.images), -1)
        new_indices[kept_indices] = np.arange(len(kept_indices))
        truth = np.column_stack([new_indices[self.truth[:, 0].astype(int)], self.truth[:, 1:]])
        rate_hz = self.rate_hz / abs(frames.step or 1)
        return replace(
            self, rate_hz=rate_hz, images=self.images[frames], truth=truth[truth[:, 0] >= 0]
        )

    def warp_frames(
        self, get_homography: Callable[[float], Array], size: tuple[int, int]
    ) -> "Clip":
        """Warp each frame by `get_homography(stamp)`. Boxes mostly outside become unscored."""
        images, truth = [], self.truth.copy()
        for index, (image, stamp) in enumerate(self):
            images.append(
                cv2.warpPerspective(image, get_homography(stamp), size, flags=cv2.INTER_CUBIC)
            )
            rows = truth[:, 0] == index
            boxes = warp_boxes(truth[rows, 2:6], get_homography(stamp)).reshape(-1, 2, 2)
            truth[rows, 2:6] = np.sort(boxes, 1).reshape(-1, 4)
        boxes = clip_boxes(truth[:, 2:6], size)
        visible_ratio = compute_areas(boxes) / np.maximum(compute_areas(truth[:, 2:6]), 1e-9)
        truth[:, 2:6], truth[:, 6] = boxes, truth[:, 6] * (visible_ratio >= 0.5)
        return replace(self, images=images, truth=truth[visible_ratio > 0])


def list_clip_directories(data: Path) -> list[Path]:
    return sorted(path.parent for path in (data / "video").glob("*/gt.txt"))


def trim_to_middle(clip: Clip, frame_count: int = 200) -> Clip:
    """Return the central `frame_count` frames, which bounds a benchmark's run time."""
    start = max((len(clip.images) - frame_count) // 2, 0)
    return clip.slice_frames(np.s_[start : start + frame_count])


def mirror_clip(clip: Clip, scale: float = 1.0) -> Clip:
    width, height = (round(side * scale / 2) * 2 for side in clip.size)
    flip = np.array([[-scale, 0, width - 1], [0, scale, 0], [0, 0, 1]])
    return clip.warp_frames(lambda _: flip, (width, height))


def pan_clip(
    clip: Clip, window_ratio: float, period_s: float, zoom: float = 0, shake_px: float = 0
) -> Clip:
    """Simulate a camera that pans, zooms and shakes, with a crop of `window_ratio` per side."""
    source_size = np.array(clip.size)
    size = np.round(source_size * window_ratio / 2).astype(int) * 2

    def get_homography(stamp: float) -> Array:
        phases_rad = 2 * np.pi * stamp / period_s * np.array([1, 0.63, 0.41])
        scale = 1 + zoom * (1 - np.cos(phases_rad[2])) / 2
        max_offset_px = (source_size - size / scale) / 2 - shake_px
        center = (
            source_size / 2
            + max_offset_px * np.sin(phases_rad[:2])
            + shake_px * np.sin(stamp * np.array([17, 23]))
        )
        x, y = size / 2 - scale * center
        return np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]])

    return clip.warp_frames(get_homography, (int(size[0]), int(size[1])))


ALTERATIONS: dict[str, Callable[[Clip], Clip]] = {
    "original": lambda clip: clip,
    "panned": lambda clip: pan_clip(clip, 0.8, 7.0),
    "backwards": lambda clip: mirror_clip(trim_to_middle(clip).slice_frames(np.s_[::-1])),
    "slower": lambda clip: mirror_clip(trim_to_middle(clip.slice_frames(np.s_[::2])), 0.75),
    "handheld": lambda clip: pan_clip(
        mirror_clip(trim_to_middle(clip)), 0.7, 4.5, zoom=0.25, shake_px=2
    ),
}
"""backwards, slower and handheld are held out: no default may be tuned on them."""
