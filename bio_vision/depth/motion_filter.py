"""Estimates one object's 3D position and velocity from its noisy positions."""

from dataclasses import dataclass

import numpy as np
from filterpy.common import Q_continuous_white_noise
from filterpy.kalman import KalmanFilter

from bio_vision.core.arrays import Array


@dataclass(frozen=True)
class MotionFilterConfig:
    position_std_ratio: float = 0.03
    """The standard error of a measured position, relative to its range."""
    acceleration_density: float = 0.3
    """The spectral density of the object's acceleration, in m^2/s^3."""
    initial_speed_std: float = 1.5
    """In m/s."""
    max_squared_distance: float = 16.0
    """A measurement beyond this squared Mahalanobis distance is an outlier, such as an occluder."""
    max_prediction_s: float = 1.5
    """The estimate expires this long after the last accepted measurement."""


class MotionFilter:
    """A constant-velocity Kalman filter with outlier rejection. Lengths are in meters."""

    def __init__(self, config: MotionFilterConfig | None = None) -> None:
        self._config = config or MotionFilterConfig()
        self._filter = KalmanFilter(dim_x=6, dim_z=3)
        self._filter.H = np.eye(3, 6)
        self._stamp = self._measurement_stamp = -np.inf

    def update(
        self, stamp: float, position: Array | None, range_m: float
    ) -> tuple[Array, Array] | None:
        """Return the (3,) position and velocity at `stamp`, or None without a recent measurement.

        Args:
            stamp: The frame's stamp in seconds. An earlier one than the last restarts the filter.
            position: The measured position, or None.
            range_m: The distance of `position` from the camera, which scales its error.
        """
        config, kalman = self._config, self._filter
        elapsed_s, self._stamp = stamp - self._stamp, stamp
        variance = (config.position_std_ratio * range_m) ** 2
        if elapsed_s >= 0 and stamp - self._measurement_stamp <= config.max_prediction_s:
            kalman.predict(
                F=np.eye(6) + elapsed_s * np.eye(6, k=3),
                Q=Q_continuous_white_noise(2, elapsed_s, config.acceleration_density, 3, False),
            )
            if position is not None and self._is_inlier(position, variance):
                kalman.update(position, variance)
                self._measurement_stamp = stamp
        elif position is not None:
            kalman.x = np.append(position, np.zeros(3))[:, None]
            kalman.P = np.diag(np.repeat([variance, config.initial_speed_std**2], 3))
            self._measurement_stamp = stamp
        else:
            self._measurement_stamp = -np.inf
            return None
        return kalman.x[:3, 0].copy(), kalman.x[3:, 0].copy()

    def _is_inlier(self, position: Array, variance: float) -> bool:
        residual = position - self._filter.x[:3, 0]
        covariance = self._filter.P[:3, :3] + variance * np.eye(3)
        return residual @ np.linalg.solve(covariance, residual) <= self._config.max_squared_distance
