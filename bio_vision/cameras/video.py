"""Video files."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from bio_vision.cameras.ffprobe import find_raw_stream_rate
from bio_vision.cameras.file_types import FileType, identify_file
from bio_vision.cameras.source import Frame, Source
from bio_vision.cameras.video_decoder import RAW_STREAM_TIME_BASE_S, VideoDecoder
from bio_vision.core.errors import InputError


class VideoFile(Source):
    def __init__(self, path: Path, default_rate_hz: float) -> None:
        """`default_rate_hz` is for a raw stream that does not state its frame rate."""
        self.name = str(path)
        self.files = [path] if path.is_file() else []  # A pipe cannot be read again.
        path.stat()  # Gives a clearer error for a missing file than FFmpeg does.
        # Absolute, or FFmpeg would take the start of `12:30.mp4` for a protocol.
        decoder = VideoDecoder(str(path.absolute()), self.name, {"framerate": default_rate_hz})
        with ExitStack() as stack:
            stack.callback(decoder.close)
            may_be_raw = (
                decoder.frame_count is None or decoder.time_base_s == RAW_STREAM_TIME_BASE_S
            )
            if may_be_raw and self.files:
                decoder.rate_hz = _get_raw_stream_rate(path, default_rate_hz) or decoder.rate_hz
            frames = iter(decoder)
            if (first_frame := next(frames, None)) is None:
                raise InputError(f"cannot read {path}: it holds no frame that can be decoded")
            stack.pop_all()
        self._decoder, self._frames = decoder, chain([first_frame], frames)
        self.rate_hz, self.frame_count = decoder.rate_hz, decoder.frame_count
        self.pixel_aspect_ratio = decoder.pixel_aspect_ratio

    def __iter__(self) -> Iterator[Frame]:
        return self._frames

    def close(self) -> None:
        self._frames = chain()
        self._decoder.close()


def _get_raw_stream_rate(path: Path, default_rate_hz: float) -> float | None:
    rate_hz = find_raw_stream_rate(path, default_rate_hz)
    # FFmpeg also finds a raw stream inside a container that it does not know.
    if rate_hz and identify_file(path) not in (FileType.RAW_STREAM, FileType.IMAGE):
        raise InputError(
            f"cannot read {path}: its video is in an unknown container, whose timestamps cannot be "
            "read; export it as MP4, or state its frame rate: ffmpeg -r RATE -i FILE video.mp4"
        )
    return rate_hz
