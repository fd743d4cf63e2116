"""Writes frames as a video that keeps their timestamps."""

from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

from bio_vision.cameras.programs import find_program
from bio_vision.core.arrays import Image
from bio_vision.core.errors import InputError
from bio_vision.outputs.atomic_file import replace_atomically, translate_write_errors
from bio_vision.outputs.encoder import Encoder

# Browsers play VP9, and every build of ffmpeg may include its encoder.
VP9 = "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -lag-in-frames 0 -crf 26 -b:v 0 -g 120"
MPEG4 = "-c:v mpeg4 -q:v 3"
FORMATS = {
    ".mp4": ("mp4", VP9),
    ".webm": ("webm", VP9),
    ".mkv": ("matroska", VP9),
    ".mov": ("mov", MPEG4),
    ".avi": ("avi", MPEG4),
}
# Muxers ignore the options of other muxers.
INDEXED_OPTIONS = "-movflags +faststart"
FRAGMENTED_OPTIONS = (
    "-movflags +empty_moov+default_base_moof -frag_duration 500000 "
    "-cluster_time_limit 500 -flush_packets 1"
)


class VideoOutput:
    """A context manager that writes a video, and replaces an existing file only on success.

    Args:
        path: The output file. Its suffix is a key of FORMATS.
        rate_hz: The nominal frame rate.
        keep_partial: Write in fragments, and keep them after an error, a full disk or a kill.
            Pass False if the run can be repeated, to get a file with a single index.

    Raises:
        InputError: The suffix is unknown, ffmpeg is missing, or the file cannot be written.
    """

    def __init__(self, path: Path | str, rate_hz: float, keep_partial: bool = True) -> None:
        self._path, self._rate_hz, self._keep_partial = Path(path), rate_hz, keep_partial
        if self._path.suffix.lower() not in FORMATS:
            raise InputError(f"cannot write {path}: a video ends in one of {', '.join(FORMATS)}")
        find_program("ffmpeg")  # Fail before the first frame.
        muxer, codec_options = FORMATS[self._path.suffix.lower()]
        period_s = 1 / Fraction(rate_hz).limit_denominator(1001)
        # AVI has no timestamps, only one slot per tick.
        self._tick_s = period_s if muxer == "avi" else Fraction(1, 1000)
        self._period_ticks = max(1, round(period_s / self._tick_s))
        time_base = f"{self._tick_s.numerator}/{self._tick_s.denominator}"
        muxer_options = FRAGMENTED_OPTIONS if keep_partial else INDEXED_OPTIONS
        self._options = f"{codec_options} -enc_time_base {time_base} {muxer_options} -f {muxer}"
        self._encoder: Encoder | None = None
        self._origin_s, self._tick = 0.0, -1

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self._temporary_path = self._stack.enter_context(
            replace_atomically(self._path, self._keep_partial)
        )
        self._stack.callback(self._close_encoder)
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def write(self, image: Image, stamp: float) -> None:
        """Append a frame.

        Args:
            image: (H, W, 3) uint8 BGR. It is letterboxed to the size of the first frame.
            stamp: The capture time in seconds. If it does not increase, the frame is placed one
                period after the previous one.

        Raises:
            InputError: ffmpeg failed, for example on a full disk.
        """
        with translate_write_errors(self._path):
            if self._encoder is None:
                height, width = (side + side % 2 for side in image.shape[:2])  # For 4:2:0 chroma.
                options = self._options.split()
                self._encoder = Encoder(
                    self._temporary_path, options, (width, height), self._rate_hz
                )
                self._origin_s = stamp
            tick = round((stamp - self._origin_s) / self._tick_s)
            if tick <= self._tick:  # The stamps repeated or jumped back.
                tick = self._tick + self._period_ticks
                self._origin_s = stamp - float(tick * self._tick_s)
            self._tick = tick
            self._encoder.write(image, round(tick * self._tick_s * 10**6))

    def _close_encoder(self) -> None:
        with translate_write_errors(self._path):
            if self._encoder is not None:
                self._encoder.close()
            elif self._temporary_path.is_file():
                self._temporary_path.unlink()
