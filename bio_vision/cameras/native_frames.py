"""Reads a video file's frames at their own size and bit depth, with the `ffmpeg` program.

OpenCV scales every frame to the first one's size, and most pixel formats to their top 8 bits.
"""

import re
import subprocess
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import IO, NamedTuple

import cv2
import numpy as np

from bio_vision.cameras.intensity import IntensityScaler
from bio_vision.cameras.programs import find_program
from bio_vision.core.arrays import Image
from bio_vision.core.errors import InputError
from bio_vision.core.limits import check_image_size

KEY_FRAME_PATTERN = re.compile(rb"frame\|key_frame=1\|width=(\d+)\|height=(\d+)\|pix_fmt=(\w+)")
FRAME_SIZE_PATTERN = re.compile(rb"\[Parsed_showinfo.* s:(\d+)x(\d+) ")
MAX_DISPLAY_BIT_DEPTH = 10
"""Color video up to this depth is graded for display, so its top 8 bits hold the image."""


class FrameFormat(NamedTuple):
    size: tuple[int, int]
    pixel_format: str
    """FFmpeg's name, such as gray12le."""

    @property
    def is_gray(self) -> bool:
        return self.pixel_format.startswith(("gray", "ya"))

    @property
    def bit_depth(self) -> int:
        """Bits per channel, up to 16. Packed formats, such as rgb48le, name the bits per pixel."""
        match = re.search(r"(9|10|12|14|16|32|48|64)[lb]e$", self.pixel_format)
        return min(int(match[1]), 16) if match else 8

    @property
    def needs_scaling(self) -> bool:
        return self.bit_depth > (8 if self.is_gray else MAX_DISPLAY_BIT_DEPTH)


def read_key_frame_formats(path: str) -> Generator[FrameFormat]:
    """Yield the format of each key frame. No other frame is decoded."""
    command = [find_program("ffprobe"), "-loglevel", "quiet", "-of", "compact"]
    command += ["-select_streams", "v:0", "-skip_frame", "nokey", "-skip_loop_filter", "all"]
    command += ["-show_entries", "frame=key_frame,width,height,pix_fmt", f"file:{path}"]
    with _run_process(command, subprocess.DEVNULL) as process:
        assert process.stdout is not None
        for match in filter(None, map(KEY_FRAME_PATTERN.match, process.stdout)):
            yield FrameFormat((int(match[1]), int(match[2])), match[3].decode())


def read_native_images(path: str, name: str, frame_format: FrameFormat) -> Generator[Image]:
    """Yield every frame as upright uint8 BGR. `name` is for error messages."""
    pixel_format, channel_count, dtype = "bgr24", 3, "u1"
    if frame_format.needs_scaling:
        pixel_format, channel_count = ("gray16le", 1) if frame_format.is_gray else ("bgr48le", 3)
        dtype = "<u2"
    command = [find_program("ffmpeg"), "-nostdin", "-nostats", "-i", f"file:{path}"]
    command += ["-map", "0:v:0", "-vf", f"format={pixel_format},showinfo=checksum=0"]
    command += ["-autoscale", "0", "-fps_mode", "passthrough", "-flush_packets", "1"]
    command += ["-f", "rawvideo", "pipe:1"]
    sizes: SimpleQueue[tuple[int, int] | None] = SimpleQueue()
    scaler = IntensityScaler()
    with _run_process(command, subprocess.PIPE) as process:
        assert process.stdout is not None and process.stderr is not None
        # In a thread, or a long log of damaged frames would block ffmpeg.
        threading.Thread(target=_parse_sizes, args=(process.stderr, sizes), daemon=True).start()
        for width, height in iter(sizes.get, None):
            check_image_size(width, height)
            pixels = np.empty((height, width, channel_count), dtype)
            if process.stdout.readinto(pixels) < pixels.nbytes:  # type: ignore[attr-defined]
                break
            if frame_format.needs_scaling:
                pixels = scaler.convert_to_uint8(pixels >> (16 - frame_format.bit_depth))
            yield cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR) if channel_count == 1 else pixels
        if status := process.wait():
            raise InputError(f"cannot read {name}: ffmpeg exited with status {status}")


def _parse_sizes(log: IO[bytes], sizes: SimpleQueue[tuple[int, int] | None]) -> None:
    """Queue each frame's width and height, and then None."""
    with suppress(ValueError):  # The reader has closed the log.
        for match in filter(None, map(FRAME_SIZE_PATTERN.search, log)):
            sizes.put((int(match[1]), int(match[2])))
    sizes.put(None)


@contextmanager
def _run_process(command: list[str], stderr: int) -> Iterator[subprocess.Popen[bytes]]:
    # In its own session, so that Ctrl-C does not look like the end of the video.
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=stderr,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()
