"""Encodes timestamped frames with the `ffmpeg` program.

cv2.VideoWriter takes no timestamps, reports no cause of failure, and lacks VP9's real-time mode.
"""

import errno
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2

from bio_vision.cameras.matroska import build_cluster, build_header
from bio_vision.cameras.programs import find_program
from bio_vision.core.arrays import Image

BGR24_FOURCC = b"BGR\x18"
COMMON_OPTIONS = (
    *("-nostdin", "-loglevel", "error", "-xerror", "-y"),
    *("-probesize", "32", "-f", "matroska", "-i", "pipe:0"),
    *("-fps_mode", "passthrough", "-pix_fmt", "yuv420p"),
    *("-colorspace", "smpte170m", "-color_range", "tv"),
)


class Encoder:
    """One video file, complete after `close`. Failures raise OSError with ffmpeg's message."""

    def __init__(
        self, path: Path, output_options: Sequence[str], size: tuple[int, int], rate_hz: float
    ) -> None:
        self._size = size
        command = [find_program("ffmpeg"), *COMMON_OPTIONS, *output_options, f"file:{path}"]
        # ffmpeg inherits the blocked signals and has its own session, so only the end of its input
        # stops it. It therefore completes the file even if this process is killed.
        previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        try:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
        self._write_to_pipe(build_header("V_UNCOMPRESSED", size, rate_hz, BGR24_FOURCC))

    def write(self, image: Image, timestamp_us: int) -> None:
        """Append a BGR image, letterboxed to the video's size. Timestamps must increase."""
        if image.shape[1::-1] != self._size:
            image = _letterbox_image(image, self._size)
        self._write_to_pipe(build_cluster(image.tobytes(), timestamp_us))

    def close(self) -> None:
        if self._process.returncode is not None:
            return
        _, log = self._process.communicate()
        if self._process.returncode or log:
            lines = log.decode(errors="replace").splitlines()
            cause = lines[0].rpartition(": ")[2] if lines else "ffmpeg was killed"
            raise OSError(errno.EIO, cause)

    def _write_to_pipe(self, data: bytes) -> None:
        assert self._process.stdin is not None
        try:
            self._process.stdin.write(data)
            self._process.stdin.flush()
        except BrokenPipeError:
            with suppress(BrokenPipeError):
                self._process.stdin.close()
            self._process.stdin = None  # `communicate` would flush it.
            self.close()
            raise OSError(errno.EIO, "ffmpeg exited early") from None


def _letterbox_image(image: Image, size: tuple[int, int]) -> Image:
    """Scale to `size` (width, height), with black borders that keep the aspect ratio."""
    height, width = image.shape[:2]
    scale = min(size[0] / width, size[1] / height)
    # Rounding an odd size up to an even one needs no border.
    left, top = (int(size[0] - scale * width - 1) // 2, int(size[1] - scale * height - 1) // 2)
    left, top = max(left, 0), max(top, 0)
    scaled = cv2.resize(image, (size[0] - 2 * left, size[1] - 2 * top))
    return cv2.copyMakeBorder(scaled, top, top, left, left, cv2.BORDER_CONSTANT)
