"""A broadcast camera's mount, over VISCA in UDP."""

import math
from contextlib import ExitStack

import numpy as np

from bio_vision.cameras.address import parse_address
from bio_vision.cameras.mount import Mount, Pose, zoom_to_lens_position
from bio_vision.core.errors import InputError
from bio_vision.mounts.visca_link import ViscaLink

DEFAULT_PORT = 52381
ABSOLUTE_POSITION, POSITION_INQUIRY, ZOOM_DIRECT = b"\x06\x02", b"\x06\x12", b"\x04\x47"
STEPS_PER_RAD = math.degrees(14.4) * np.array([-1, -1])
"""Right and up are positive. The step size depends on the vendor; calibration measures it."""
MAX_SPEED_CODES = np.array([0x18, 0x14])
MIN_SPEED_RAD_S = math.radians(1)
MAX_LENS_POSITION = 0x4000


class ViscaMount(Mount):
    def __init__(self, address: str, max_zoom: float, max_speed_rad_s: float) -> None:
        host, port, _, _ = parse_address(address, DEFAULT_PORT)
        self.max_zoom, self._max_speed_rad_s = max_zoom, max_speed_rad_s
        self._last_sent_zoom: float | None = None
        self._steps_awaiting_zoom: list[float] | None = None
        """The pan and tilt that were accepted, of a move whose zoom was not."""
        self._link = ViscaLink(host, port)
        with ExitStack() as stack:
            stack.callback(self.close)
            self._last_pose = self.pose()
            stack.pop_all()

    def pose(self) -> Pose:
        pan_rad, tilt_rad = self._query_positions(POSITION_INQUIRY, 2) / STEPS_PER_RAD
        lens_position = (
            self._query_positions(ZOOM_DIRECT, 1)[0] / MAX_LENS_POSITION if self.max_zoom > 1 else 0
        )
        self._last_pose = Pose(pan_rad, tilt_rad, self.max_zoom**lens_position)
        return self._last_pose

    def move(self, goal: Pose, duration_s: float) -> None:
        steps = np.rint(goal[:2] * STEPS_PER_RAD).clip(-0x8000, 0x7FFF)
        speed_rad_s = np.abs(np.subtract(goal, self._last_pose)[:2]) / max(duration_s, 1e-3)
        # The vendors' speed tables are approximately geometric.
        log_range = np.log(self._max_speed_rad_s / MIN_SPEED_RAD_S)
        speed_ratio = np.log(np.maximum(speed_rad_s / MIN_SPEED_RAD_S, 1)) / log_range
        speed_codes = (
            np.ceil(speed_ratio * MAX_SPEED_CODES).clip(1, MAX_SPEED_CODES).astype(np.uint8)
        )
        if steps.tolist() != self._steps_awaiting_zoom:  # A resend would take the zoom's slot.
            self._link.send_command(
                ABSOLUTE_POSITION + speed_codes.tobytes() + _encode_nibbles(*steps)
            )
        self._steps_awaiting_zoom = steps.tolist()
        if self.max_zoom > 1 and goal.zoom != self._last_sent_zoom:
            self._link.send_command(
                ZOOM_DIRECT
                + _encode_nibbles(
                    MAX_LENS_POSITION * zoom_to_lens_position(goal.zoom, self.max_zoom)
                )
            )
            self._last_sent_zoom = goal.zoom
        self._steps_awaiting_zoom = None

    def close(self) -> None:
        self._link.close()

    def _query_positions(self, inquiry: bytes, axis_count: int) -> list[int]:
        digits = self._link.send_inquiry(inquiry).hex()[1::2]
        if len(digits) != 4 * axis_count:
            raise InputError(f"{self._link.name} does not give its position in 16 bits an axis")
        return np.frombuffer(bytes.fromhex(digits), ">i2").tolist()


def _encode_nibbles(*positions: float) -> bytes:
    """Encode each position as four bytes that hold one hexadecimal digit each."""
    digits = np.rint(positions).astype(">i2").tobytes().hex()
    return bytes(int(digit, 16) for digit in digits)
