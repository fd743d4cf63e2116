"""The interface of pan-tilt mounts, and the base class of simulated ones."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bio_vision.cameras.source import Frame, Source
from bio_vision.core.arrays import Array
from bio_vision.core.errors import DeviceUnavailableError, InputError

SETTLING_TOLERANCE = 1e-5


class MountBusyError(DeviceUnavailableError):
    """The mount's command buffer is full. The caller should resend the command."""


class Pose(NamedTuple):
    """Joint positions. As in ROS, positive pan is left and positive tilt is down."""

    pan_rad: float = 0.0
    tilt_rad: float = 0.0
    zoom: float = 1.0
    """The focal length, in multiples of the shortest."""

    @classmethod
    def from_array(cls, values: Array) -> "Pose":
        return cls(*values.tolist())


class Move(NamedTuple):
    """A linear setpoint ramp that reaches `goal` after `duration_s`."""

    goal: Pose
    duration_s: float
    start: Pose | None = None
    """The setpoint to start from. None is the measured pose, which lags behind the setpoint."""

    def get_setpoint(self, elapsed_s: float) -> Pose:
        progress = min(max(elapsed_s / self.duration_s, 0), 1)
        return Pose.from_array(
            self.goal - (1 - progress) * np.subtract(self.goal, self.start or self.goal)
        )


class Mount(ABC):
    """A position-controlled mount, which therefore stops if its driver dies.

    Hardware and link failures raise InputError, and a later call may succeed.
    """

    max_zoom: float = 1.0

    @abstractmethod
    def pose(self) -> Pose:
        """Return the measured pose."""

    @abstractmethod
    def move(self, goal: Pose, duration_s: float) -> None:
        """Start a move, and return without waiting for it.

        Args:
            goal: The target pose.
            duration_s: The time to reach `goal`, or longer if the speed limits require it.
        """

    def execute(self, move: Move) -> None:
        """Like `move`. A mount that interpolates its setpoint also uses `move.start`."""
        self.move(move.goal, move.duration_s)

    def close(self) -> None:  # noqa: B027 (optional override)
        """Release the device or connection."""


class TransformedMount(Mount):
    """A mount whose poses are `matrix` times those of another."""

    def __init__(self, mount: Mount, matrix: Array) -> None:
        self._mount, self.max_zoom = mount, mount.max_zoom
        self._matrix, self._inverse = matrix, np.linalg.inv(matrix)

    def pose(self) -> Pose:
        return Pose.from_array(self._matrix @ self._mount.pose())

    def move(self, goal: Pose, duration_s: float) -> None:
        self.execute(Move(goal, duration_s))

    def execute(self, move: Move) -> None:
        start = move.start and Pose.from_array(self._inverse @ move.start)
        self._mount.execute(
            Move(Pose.from_array(self._inverse @ move.goal), move.duration_s, start)
        )

    def close(self) -> None:
        self._mount.close()


class SimulatedMount(Source, Mount):
    """A combined camera and mount with a known focal length. It moves only between frames.

    As under joint_trajectory_controller's defaults, a move restarts the setpoint from the measured
    pose, and the servos lag behind the setpoint.
    """

    focal_px: float
    """At zoom 1."""
    servo_lag_s = 0.075
    """The time constant with which the pose follows the setpoint."""

    def __init__(self, limits_rad: tuple[float, float], max_speed_rad_s: float) -> None:
        self._min_pose = np.array([-limits_rad[0], -limits_rad[1], 1])
        self._max_pose = np.array([*limits_rad, self.max_zoom])
        self._max_speed = np.array([max_speed_rad_s, max_speed_rad_s, self.max_zoom])
        self._pose = self._setpoint = self._goal = np.array(Pose())
        self._speed = np.zeros(3)
        self._lock = threading.Lock()  # Moves and frames may use different threads.

    def pose(self) -> Pose:
        """Return the pose at which the last frame was captured."""
        return Pose.from_array(self._pose)

    def move(self, goal: Pose, duration_s: float) -> None:
        self.execute(Move(goal, duration_s))

    def execute(self, move: Move) -> None:
        start = move.start or self.pose()
        if not np.isfinite((*start, *move.goal, move.duration_s)).all():
            raise InputError("the mount needs finite angles and a finite duration")
        with self._lock:
            self._setpoint, self._goal = np.clip([start, move.goal], self._min_pose, self._max_pose)
            speed = np.abs(self._goal - self._setpoint) / max(move.duration_s, 1 / self.rate_hz)
            self._speed = np.minimum(speed, self._max_speed)

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]: ...

    def _advance_servos(self, elapsed_s: float) -> Array:
        """Advances the setpoint, and returns the pose after `elapsed_s`."""
        with self._lock:
            start, travel = self._setpoint, self._speed * elapsed_s
            pose = self._setpoint = np.clip(self._goal, start - travel, start + travel)
        if self.servo_lag_s:
            # The exact response of a first-order lag to a ramp.
            ramp_error = (pose - start) / elapsed_s * self.servo_lag_s
            decay = math.exp(-elapsed_s / self.servo_lag_s)
            error = ramp_error + (start - self._pose - ramp_error) * decay
            pose = pose - np.where(np.abs(error) < SETTLING_TOLERANCE, 0, error)
        max_travel = self._max_speed * elapsed_s
        return np.clip(pose, self._pose - max_travel, self._pose + max_travel)


def zoom_to_lens_position(zoom: float, max_zoom: float) -> float:
    """Map a zoom to a lens position from 0 (wide) to 1 (tele).

    No protocol defines this mapping. Real lenses are approximately logarithmic.
    """
    return float(np.clip(np.log(max(zoom, 1)) / np.log(max_zoom), 0, 1))
