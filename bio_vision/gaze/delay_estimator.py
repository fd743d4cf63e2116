"""Estimates the camera delay that remains after calibration, from the mount's own moves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.gaze.pose_history import PoseHistory
from bio_vision.gaze.sightings import Sighting


@dataclass(frozen=True)
class DelayConfig:
    max_delay_s: float = 0.6
    resolution_s: float = 0.02
    min_speed_spread_rad_s: float = 0.05
    """A frame has half weight if the mount's speed varies this much among the candidate delays."""
    memory_s: float = 5.0
    """The time constant of the evidence, counting only time at full weight."""
    max_cost_ratio: float = 0.5
    """A delay is used if its error is below this fraction of the error without one. Image motion
    that the mount does not explain, such as a turning base's, therefore selects none.
    """


class DelayEstimator:
    """Finds the delay at which the mount's speed best matches the tracks' apparent motion."""

    def __init__(self, config: DelayConfig | None = None) -> None:
        self._config = config or DelayConfig()
        self._delays_s = np.arange(0, self._config.max_delay_s, self._config.resolution_s)
        self._costs = np.zeros(len(self._delays_s))
        self._stamp = -math.inf
        self._angles_rad = np.zeros((len(self._delays_s), 2))
        self._offsets_by_id: dict[int, Array] = {}

    @property
    def delay_s(self) -> float:
        index = self._costs.argmin()
        is_significant = self._costs[index] < self._config.max_cost_ratio * self._costs[0]
        return float(self._delays_s[index]) if is_significant else 0.0

    def update(self, sightings: Sequence[Sighting], stamp: float, history: PoseHistory) -> None:
        """Add a frame. `stamp` is its capture time by the calibrated delay alone."""
        angles_rad = history.interpolate_poses(stamp - self._delays_s)[:, :2]
        measured = [each for each in sightings if not each.time_since_update_s]
        elapsed_s, previous_offsets = stamp - self._stamp, self._offsets_by_id
        camera_speeds = [
            each.velocity_rad_s - (each.offset_rad - previous_offsets[each.track_id]) / elapsed_s
            for each in measured
            if each.track_id in previous_offsets and elapsed_s > 0
        ]
        if camera_speeds:
            mount_speeds = (angles_rad - self._angles_rad) / elapsed_s
            variance = mount_speeds.var(0).sum()
            weight = elapsed_s * variance / (variance + self._config.min_speed_spread_rad_s**2)
            errors = np.linalg.norm(mount_speeds - np.median(camera_speeds, 0), axis=1)
            self._costs = self._costs * math.exp(-weight / self._config.memory_s) + weight * errors
        self._stamp, self._angles_rad = stamp, angles_rad
        self._offsets_by_id = {each.track_id: each.offset_rad for each in measured}
