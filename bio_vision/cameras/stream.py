"""RTSP and HTTP cameras."""

import ssl
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from bio_vision.cameras.address import escape_password, hide_passwords
from bio_vision.cameras.live import Connection, LiveSource
from bio_vision.cameras.source import Frame
from bio_vision.cameras.video_decoder import RAW_STREAM_TIME_BASE_S, VideoDecoder

TIMEOUT_S = 5.0
FFMPEG_OPTIONS = {
    "rtsp_flags": "prefer_tcp",  # Lost UDP packets corrupt frames.
    "analyzeduration": "500000",  # Microseconds. The default delays the first frame by 5 s.
    "tls_verify": "1",
}
SYNTHETIC_TIME_BASES_S = (1 / 25, RAW_STREAM_TIME_BASE_S)
"""FFmpeg's time bases for MJPEG and raw streams, which it stamps at 25 Hz at any real rate."""


def open_stream(address: str) -> LiveSource:
    name = hide_passwords(address.replace(" ", "%20"))
    return LiveSource(name, partial(_connect, escape_password(address), name))


@contextmanager
def _connect(address: str, name: str) -> Iterator[Connection]:
    # The socket timeout, in microseconds, also bounds ffprobe's diagnosis of a failure.
    options = FFMPEG_OPTIONS | {"timeout": str(round(2e6 * TIMEOUT_S))}
    # The wheel's FFmpeg looks for CA certificates at a path of its build machine.
    if ca_file := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = ca_file
    with closing(VideoDecoder(address, name, options, TIMEOUT_S)) as decoder:
        is_finite = (decoder.frame_count or 0) > 1
        frames: Iterable[Frame] = decoder
        if not is_finite and decoder.time_base_s in SYNTHETIC_TIME_BASES_S:
            frames = (Frame(image, time.monotonic()) for image, _ in decoder)
        yield Connection(frames, decoder.rate_hz, is_finite, decoder.pixel_aspect_ratio)
