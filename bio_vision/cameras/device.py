"""V4L2 capture devices (/dev/video*)."""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import cv2

from bio_vision.cameras.intensity import IntensityScaler
from bio_vision.cameras.live import Connection, LiveSource
from bio_vision.cameras.source import DEFAULT_RATE_HZ, Frame
from bio_vision.core.errors import DeviceUnavailableError, InputError

UNPLUGGED_ERRNOS = (errno.ENOENT, errno.ENODEV)


def open_device(path: str) -> LiveSource:
    # OpenCV would log a warning at every reconnection attempt.
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    return LiveSource(path, partial(_connect, path))


@contextmanager
def _connect(path: str) -> Iterator[Connection]:
    try:
        os.close(os.open(path, os.O_RDWR | os.O_NONBLOCK))  # OpenCV does not report errno.
    except OSError as error:
        error_type = DeviceUnavailableError if error.errno in UNPLUGGED_ERRNOS else InputError
        raise error_type(f"cannot read {path}: {error.strerror}") from None
    capture = cv2.VideoCapture(path, cv2.CAP_V4L2)
    try:
        if not capture.isOpened():
            raise InputError(f"cannot read {path}: it is in use, or not a camera")
        rate_hz = capture.get(cv2.CAP_PROP_FPS)
        yield Connection(_read_frames(capture), rate_hz if rate_hz > 0 else DEFAULT_RATE_HZ)
    finally:
        capture.release()


def _read_frames(capture: cv2.VideoCapture) -> Iterator[Frame]:
    # OpenCV would keep only the high byte of a thermal camera's Y16.
    is_gray16 = capture.get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"Y16 ")
    if is_gray16:
        capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
    height, scaler = int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)), IntensityScaler()
    while (result := capture.read())[0]:
        image = result[1]
        if is_gray16:
            gray = scaler.convert_to_uint8(image.reshape(height, -1).view("<u2"))
            image = cv2.cvtColor(gray, cv2.COLOR_GRAY2BGR)
        yield Frame(image, time.monotonic())
