"""The outputs of one run. They are opened together, so an invalid path replaces no file."""

from collections import Counter, OrderedDict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import cv2

from bio_vision.cameras import Frame, Source
from bio_vision.core.arrays import Image
from bio_vision.core.errors import InputError
from bio_vision.core.printable import escape_unprintable
from bio_vision.core.records import Track
from bio_vision.drawing import annotate
from bio_vision.outputs.atomic_file import replace_atomically, translate_write_errors
from bio_vision.outputs.text import format_json_line, format_mot_lines, open_text_output
from bio_vision.outputs.video import VideoOutput
from bio_vision.outputs.window import open_window
from bio_vision.vap.attention.ignore_mask import IgnoreMask

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp")
MAX_STORED_ID_COUNT = 10_000
"""Older tracks are only counted, which bounds memory use in long runs."""


@dataclass(frozen=True)
class OutputOptions:
    mot: Path | None
    jsonl: Path | None
    annotated: Path | None
    show: bool


class ResultWriter:
    """Writes each frame's tracks. The files are committed when `stack` closes without an error."""

    def __init__(
        self,
        stack: ExitStack,
        options: OutputOptions,
        source: Source,
        input_paths: list[Path],
        ignore: str = "",
    ) -> None:
        """`input_paths` must not be overwritten. `ignore` lists the regions to mask."""
        self._mask_regions = IgnoreMask(ignore).apply
        self._pixel_aspect_ratio = source.pixel_aspect_ratio
        keep_partial = not source.files  # Such a run cannot be repeated.
        paths = [path for path in (options.mot, options.jsonl, options.annotated) if path]
        _check_path_conflicts(paths, source, input_paths)
        is_single_frame = source.frame_count == 1
        self._show_image = (
            stack.enter_context(open_window(should_block=is_single_frame)) if options.show else None
        )
        self._write_mot, self._write_jsonl = (
            stack.enter_context(open_text_output(path, keep_partial)) if path else None
            for path in (options.mot, options.jsonl)
        )
        self._video: VideoOutput | None = None
        self._image_paths: tuple[Path, Path] | None = None
        path = options.annotated
        if path and path.suffix.lower() in IMAGE_SUFFIXES:
            if not is_single_frame:
                raise InputError(f"{path} would hold one frame of {source.name}; name an .mp4 file")
            self._image_paths = path, stack.enter_context(replace_atomically(path))
        elif path:
            self._video = stack.enter_context(VideoOutput(path, source.rate_hz, keep_partial))
        self._last_image: Image | None = None
        self._label_by_id: OrderedDict[int, str] = OrderedDict()
        self._evicted_counts: Counter[str] = Counter()
        self.frame_count = 0

    def write(self, frame: Frame, tracks: Sequence[Track], scene: tuple[str, float] | None) -> None:
        self.frame_count += 1
        for track in tracks:
            self._label_by_id[track.id] = track.label
            self._label_by_id.move_to_end(track.id)
        while len(self._label_by_id) > MAX_STORED_ID_COUNT:
            self._evicted_counts[self._label_by_id.popitem(last=False)[1]] += 1
        if self._write_mot:
            self._write_mot(format_mot_lines(self.frame_count, tracks))
        if self._write_jsonl:
            self._write_jsonl(format_json_line(self.frame_count, frame.stamp, tracks))
        if not (self._video or self._image_paths or self._show_image):
            return
        image = self._mask_regions(frame.image)
        image, tracks = _resample_to_square_pixels(image, tracks, self._pixel_aspect_ratio)
        self._last_image = image = annotate(image, tracks, scene)
        if self._video:
            self._video.write(image, frame.stamp)
        if self._image_paths:
            path, temporary_path = self._image_paths
            with translate_write_errors(path):
                temporary_path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())

    def show_frame(self) -> bool:
        """Shows the last frame in the window, if any. False once the user has closed it."""
        return (
            self._show_image is None
            or self._last_image is None
            or self._show_image(self._last_image)
        )

    def format_summary(self) -> str:
        counts = (self._evicted_counts + Counter(self._label_by_id.values())).most_common()
        tracks = ", ".join(f"{count} {escape_unprintable(label)}" for label, count in counts)
        return f"frames: {self.frame_count}; tracks: {tracks or 'none'}"


def _resample_to_square_pixels(
    image: Image, tracks: Sequence[Track], pixel_aspect_ratio: float
) -> tuple[Image, Sequence[Track]]:
    """Enlarge one axis of an anamorphic frame and of its boxes."""
    if pixel_aspect_ratio == 1:
        return image, tracks
    scale_x, scale_y = max(pixel_aspect_ratio, 1), max(1 / pixel_aspect_ratio, 1)
    scaled_tracks = []
    for track in tracks:
        left, top, width, height = track.box
        box = left * scale_x, top * scale_y, width * scale_x, height * scale_y
        scaled_tracks.append(replace(track, box=box))
    return cv2.resize(image, None, fx=scale_x, fy=scale_y), scaled_tracks


def _check_path_conflicts(outputs: list[Path], source: Source, input_paths: list[Path]) -> None:
    for output in outputs:
        with translate_write_errors(output):
            if output.exists() and any(map(output.samefile, [*source.files, *input_paths])):
                raise InputError(f"cannot write {output}: it is an input of this run")
    for first, second in combinations(outputs, 2):
        if first.resolve() == second.resolve():
            raise InputError(f"two outputs are both {first}")
