"""Decodes a video file or a stream, with OpenCV's FFmpeg."""

import logging
import math
import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

import cv2

from bio_vision.cameras.intensity import IntensityScaler
from bio_vision.cameras.native_frames import read_key_frame_formats, read_native_images
from bio_vision.cameras.open_errors import diagnose_open_failure
from bio_vision.cameras.source import DEFAULT_RATE_HZ, Frame
from bio_vision.core.errors import DeviceUnavailableError, InputError
from bio_vision.core.limits import check_image_size

log = logging.getLogger(__name__)

MAX_SINGLE_THREAD_PIXELS = 1920 * 1088
"""Decoder threads add CPU time, so only frames above full HD use several."""
MAX_DAMAGED_FRAMES = 1000
"""OpenCV reports a damaged frame and the end of the stream identically. This many consecutive
failures count as the end.
"""
RAW_STREAM_TIME_BASE_S = 1 / 1_200_000
"""FFmpeg's time base for a stream without a container."""
GRAY16LE_FOURCC = b"Y1\x00\x10"
RGB48_FOURCCS = (b"RGB0", b"0RGB", b"BGR0", b"0BGR", b"RBA@", b"@RBA", b"BRA@", b"@BRA")
"""FFmpeg's tags for packed RGB and RGBA with 16 bits per channel."""
AV_LOG_QUIET = "-8"
OPTIONS_VARIABLE = "OPENCV_FFMPEG_CAPTURE_OPTIONS"
_options_lock = threading.Lock()


class VideoDecoder:
    """Iterates over a video's upright frames, with increasing stamps that start at 0."""

    def __init__(
        self, address: str, name: str, options: Mapping[str, object], timeout_s: float = math.inf
    ) -> None:
        self._name, self._timeout_s = name, timeout_s
        self._path = address if "://" not in address and Path(address).is_file() else None
        self._processes = ExitStack()
        self._open(address, options, thread_count=1)
        get = self._capture.get
        width, height = int(get(cv2.CAP_PROP_FRAME_WIDTH)), int(get(cv2.CAP_PROP_FRAME_HEIGHT))
        try:
            check_image_size(width, height)
        except InputError as error:
            self.close()
            raise InputError(f"cannot read {name}: {error}") from None
        if width * height > MAX_SINGLE_THREAD_PIXELS:
            self.close()
            self._open(address, options, thread_count=0)
            get = self._capture.get
        # FFmpeg draws any .txt file as a video of a terminal.
        if get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"ansi"):
            self.close()
            raise InputError(f"cannot read {name}: it holds no video")
        self.time_base_s = get(cv2.CAP_PROP_POS_AVI_RATIO)  # With FFmpeg, this is the time base.
        rate_hz, frame_count = get(cv2.CAP_PROP_FPS), get(cv2.CAP_PROP_FRAME_COUNT)
        # Without a frame rate, OpenCV returns the inverse of the time base.
        self.rate_hz = rate_hz if 0 < rate_hz < 1000 else DEFAULT_RATE_HZ
        self.frame_count = int(frame_count) if frame_count > 0 else None
        ratio = get(cv2.CAP_PROP_SAR_NUM) / max(get(cv2.CAP_PROP_SAR_DEN), 1) or 1.0
        self.pixel_aspect_ratio = 1 / ratio if get(cv2.CAP_PROP_ORIENTATION_META) % 180 else ratio
        pixel_format = (int(get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT)) % 2**32).to_bytes(4, "little")
        # This is the only 16-bit format that OpenCV can return unconverted.
        self._is_gray16 = pixel_format == GRAY16LE_FOURCC
        is_16_bit = 16 in (pixel_format[0], pixel_format[3]) or pixel_format in RGB48_FOURCCS
        if is_16_bit and not self._is_gray16 and self._path is None:
            self.close()
            raise InputError(
                f"cannot read {name}: 16-bit video from a pipe or a stream must be gray16le; "
                "convert it, or save it to a file"
            )
        if self._is_gray16:
            self._capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)

    def __iter__(self) -> Iterator[Frame]:
        stamp, origin_s = -1 / self.rate_hz, None
        for image, time_s in self.read_frames():
            if origin_s is not None and time_s - origin_s > stamp + 1e-6:
                stamp = time_s - origin_s
            else:  # The first frame, a raw stream without timestamps, or concatenated files.
                stamp += 1 / self.rate_hz
                origin_s = time_s - stamp
            yield Frame(image, stamp)

    def close(self) -> None:
        self._processes.close()
        self._capture.release()

    def _open(self, address: str, options: Mapping[str, object], thread_count: int) -> None:
        timeout_ms = 0 if self._timeout_s == math.inf else round(1000 * self._timeout_s)
        properties = [cv2.CAP_PROP_N_THREADS, thread_count]
        properties += [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, timeout_ms]
        properties += [cv2.CAP_PROP_READ_TIMEOUT_MSEC, timeout_ms]
        name: Any = os.fsencode(address)  # OpenCV takes a name that is not UTF-8 only as bytes.
        # Both libraries' logs can show an address with its password.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        os.environ["OPENCV_FFMPEG_LOGLEVEL"] = AV_LOG_QUIET  # Read at OpenCV's first video only.
        with _options_lock:  # OpenCV takes FFmpeg's options from the environment only.
            previous_value = os.environ.get(OPTIONS_VARIABLE, "")
            options = {
                **options,
                **dict(pair.partition(";")[::2] for pair in previous_value.split("|") if pair),
            }
            os.environ[OPTIONS_VARIABLE] = "|".join(f"{n};{value}" for n, value in options.items())
            start_s = time.monotonic()
            try:
                self._capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG, properties)
            finally:
                os.environ[OPTIONS_VARIABLE] = previous_value
        if not self._capture.isOpened():
            self._check_timeout(start_s)
            raise diagnose_open_failure(address, self._name, options)

    def is_b_frame(self) -> bool:
        """Whether the frame that was read last is bidirectionally predicted."""
        return self._capture.get(cv2.CAP_PROP_FRAME_TYPE) == ord("B")

    def read_frames(self) -> Iterator[Frame]:
        """Yield the frames with the container's timestamps, which need not increase."""
        frames = self._read_opencv_frames()
        return frames if self._path is None else self._restore_native_images(frames, self._path)

    def _restore_native_images(self, frames: Iterator[Frame], path: str) -> Iterator[Frame]:
        """Take the images from ffmpeg, once OpenCV's would lose their size or bit depth."""
        formats = self._processes.enter_context(closing(read_key_frame_formats(path)))
        first_format = None
        for index, frame in enumerate(frames):
            # Every key frame is an I-frame, so `formats` is never behind `frames`.
            is_i_frame = self._capture.get(cv2.CAP_PROP_FRAME_TYPE) == ord("I")
            if (is_i_frame or index == 0) and (frame_format := next(formats, None)):
                first_format = first_format or frame_format
                if frame_format.needs_scaling or frame_format.size != first_format.size:
                    formats.close()
                    images = read_native_images(path, self._name, frame_format)
                    self._processes.callback(images.close)
                    stamps = (stamp for _, stamp in chain([frame], frames))
                    yield from map(Frame, islice(images, index, None), stamps)
                    return
            yield frame

    def _read_opencv_frames(self) -> Iterator[Frame]:
        failure_count, has_warned, scaler = 0, False, IntensityScaler()
        while failure_count < MAX_DAMAGED_FRAMES:
            start_s = time.monotonic()
            is_decoded, image = self._capture.read()
            self._check_timeout(start_s)
            if not is_decoded:
                failure_count += 1
                continue
            if failure_count and not has_warned:
                log.warning("%s has damaged frames, which are skipped", self._name)
                has_warned = True
            failure_count = 0
            if self._is_gray16:
                image = cv2.cvtColor(scaler.convert_to_uint8(image), cv2.COLOR_GRAY2BGR)
            yield Frame(image, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)

    def _check_timeout(self, start_s: float) -> None:
        if time.monotonic() - start_s >= self._timeout_s:
            raise DeviceUnavailableError(
                f"cannot read {self._name}: no answer for {self._timeout_s:g} s"
            )
