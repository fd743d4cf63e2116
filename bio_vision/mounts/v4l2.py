"""A USB camera's mount, through V4L2 controls.

The three ioctls are called directly: linuxpy is under the GPL, and OpenCV reports no ranges and
cannot open a camera that is already streaming.
"""

import errno
import math
import os
import struct
from array import array
from fcntl import ioctl
from typing import NamedTuple

from bio_vision.cameras.device import UNPLUGGED_ERRNOS
from bio_vision.cameras.mount import Mount, Pose, zoom_to_lens_position
from bio_vision.core.errors import DeviceUnavailableError, InputError

# From linux/videodev2.h and linux/v4l2-controls.h.
QUERYCTRL, G_CTRL, S_EXT_CTRLS = 36, 27, 72
READ_AND_WRITE = 3
PAN, TILT, ZOOM = 0x009A0908, 0x009A0909, 0x009A090D
QUERYCTRL_STRUCT = struct.Struct("I36x3i16x")
CONTROL_STRUCT = struct.Struct("Ii")
EXT_CONTROLS_STRUCT = struct.Struct("II12xP")
CURRENT_VALUES = 0
CONTROL_NAMES = {PAN: "pan_absolute", TILT: "tilt_absolute", ZOOM: "zoom_absolute"}
ARC_SECONDS_PER_RAD = -math.degrees(3600)
"""Right and up are positive."""


class ControlRange(NamedTuple):
    low: int
    high: int
    step: int

    def quantize_value(self, value: float) -> int:
        step_count = round((value - self.low) / self.step)
        return self.low + self.step * min(max(step_count, 0), (self.high - self.low) // self.step)


class V4l2Mount(Mount):
    """The controls take no speed, so `duration_s` is ignored."""

    def __init__(self, path: str, max_zoom: float) -> None:
        self._path, self.max_zoom = path, max_zoom
        self._descriptor: int | None = None
        self._ranges: dict[int, ControlRange] = {}
        for control in (PAN, TILT, ZOOM) if max_zoom > 1 else (PAN, TILT):
            _, low, high, step = self._call_ioctl(QUERYCTRL, QUERYCTRL_STRUCT, control, 0, 0, 0)
            self._ranges[control] = ControlRange(low, max(high, low + 1), max(step, 1))

    def pose(self) -> Pose:
        values = {
            control: self._call_ioctl(G_CTRL, CONTROL_STRUCT, control, 0)[1]
            for control in self._ranges
        }
        zoom_range = self._ranges.get(ZOOM)
        lens_position = (
            (values[ZOOM] - zoom_range.low) / (zoom_range.high - zoom_range.low)
            if zoom_range
            else 0
        )
        pan_rad, tilt_rad = (values[control] / ARC_SECONDS_PER_RAD for control in (PAN, TILT))
        return Pose(pan_rad, tilt_rad, self.max_zoom**lens_position)

    def move(self, goal: Pose, duration_s: float) -> None:
        values = {
            PAN: goal.pan_rad * ARC_SECONDS_PER_RAD,
            TILT: goal.tilt_rad * ARC_SECONDS_PER_RAD,
        }
        if zoom_range := self._ranges.get(ZOOM):
            values[ZOOM] = zoom_range.low + zoom_to_lens_position(goal.zoom, self.max_zoom) * (
                zoom_range.high - zoom_range.low
            )
        # UVC has one control for pan and tilt. A separate tilt request would carry the current pan
        # position, and so abort the pan.
        entries = array("i")
        for control, value in values.items():
            entries.extend((control, 0, 0, self._ranges[control].quantize_value(value), 0))
        self._call_ioctl(
            S_EXT_CTRLS, EXT_CONTROLS_STRUCT, CURRENT_VALUES, len(values), entries.buffer_info()[0]
        )

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _call_ioctl(
        self, command_number: int, layout: struct.Struct, *fields: int
    ) -> tuple[int, ...]:
        request = READ_AND_WRITE << 30 | layout.size << 16 | ord("V") << 8 | command_number
        try:
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_RDWR | os.O_NONBLOCK)
            return layout.unpack(ioctl(self._descriptor, request, layout.pack(*fields)))
        except OSError as error:
            self.close()  # A reconnected camera needs a new descriptor.
            if (command_number, error.errno) == (QUERYCTRL, errno.EINVAL):
                raise InputError(
                    f"{self._path} has no control {CONTROL_NAMES[fields[0]]}"
                ) from None
            error_type = DeviceUnavailableError if error.errno in UNPLUGGED_ERRNOS else InputError
            raise error_type(f"cannot use the mount of {self._path}: {error.strerror}") from None
