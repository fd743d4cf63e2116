"""An object's Kalman filter. The state is center, size, velocity and growth rate."""

import math

import numpy as np

from bio_vision.core.arrays import Array
from bio_vision.core.lazy_imports import defer_imports
from bio_vision.vap.tracker.config import TrackerConfig

# KalmanFilter needs neither for filtering, and they take longer to import than all else.
with defer_imports("filterpy.stats", "scipy.ndimage"):
    from filterpy.kalman import KalmanFilter

MIN_SIDE_PX = 2.0
INITIAL_VELOCITY_STD = 1.5
"""In sizes a second: wide enough that the first flow measurements determine the velocity."""
MANEUVER_TIME_S = 0.3
"""The process noise adapts to the errors of the predicted velocity over this time."""
EDGE_VARIANCE_RATIO = 0.1
"""The variance of an extent that is entirely assumed, relative to its square."""
_IDENTITY = np.eye(7)


class BoxKalmanFilter:
    """Noise is proportional to the object's size, so one configuration suits any camera."""

    def __init__(self, box: Array, error_px: Array, config: TrackerConfig) -> None:
        self._config = config
        self._filter = KalmanFilter(dim_x=7, dim_z=4)
        self._filter.x = np.append(_to_state(box), [0, 0, 0])
        self._maneuver_variance = 0.0
        """The mean squared error of the predicted velocity, in sizes a second."""
        self._cache_state()
        rate_units = np.array([self.mean_side, self.mean_side, config.growth_noise_ratio])
        self._filter.P = np.diag(np.append(error_px, INITIAL_VELOCITY_STD * rate_units) ** 2)

    @property
    def velocity(self) -> Array:
        """Pixels a second."""
        return self._filter.x[4:6]

    @property
    def growth_rate(self) -> float:
        return self._filter.x[6]

    @property
    def variance(self) -> Array:
        """Of the center and the size."""
        return self._filter.P.diagonal()[:4]

    @property
    def relative_variance(self) -> float:
        """The mean variance of center and size, relative to the box's area."""
        covariance = self._filter.P
        return covariance[:4, :4].trace() / (4 * self.mean_side**2)

    def predict(
        self,
        elapsed_s: float,
        warped_box: Array,
        flow_box: Array,
        confidence: float,
        overlap: float = 0,
    ) -> None:
        """Advance by optical flow in proportion to `confidence`, and else by the velocity.

        Args:
            warped_box: The box with only the camera's motion applied.
            flow_box: The box as optical flow measured it.
            overlap: The fraction of the box that another object covers.
        """
        # Python floats, since this runs for each track in each frame and the arrays are tiny.
        config, kalman, side = self._config, self._filter, self.mean_side
        x, y, width, height = _to_state(warped_box)
        coast_s = (1 - confidence) * elapsed_s
        transition = _IDENTITY.copy()
        transition[0, 4] = transition[1, 5] = coast_s
        transition[2, 6], transition[3, 6] = elapsed_s * width, elapsed_s * height
        transition[6, 6] = math.exp(-coast_s / config.evidence_time_s)
        if confidence and elapsed_s:
            flow_x, flow_y, flow_width, flow_height = _to_state(flow_box)
            growth = math.log(flow_width * flow_height / (width * height)) / 2
            # Two objects that move apart inside one box look like one that grows.
            changes = flow_x - x, flow_y - y, (1 - overlap) * growth
            self._update_rates([each / elapsed_s for each in changes], confidence * elapsed_s)
            # The box takes the flow's shift and aspect ratio directly, and its growth by the rate.
            x, y = x + confidence * (flow_x - x), y + confidence * (flow_y - y)
            width += confidence * (flow_width * math.exp(-growth) - width)
            height += confidence * (flow_height * math.exp(-growth) - height)
        kalman.x[:4] = x, y, width, height
        # The maneuver terms are those of a velocity that decorrelates (Singer's model).
        position_noise = side**2 * (
            confidence * config.flow_position_std**2
            + ((1 - confidence) * config.coast_position_std) ** 2
            + MANEUVER_TIME_S**2 / 3 * self._maneuver_variance
        )
        velocity_noise = side**2 * (
            config.velocity_std**2 + 2 / MANEUVER_TIME_S * self._maneuver_variance
        )
        size_noise = [(config.size_std * scale) ** 2 for scale in self.error_scale.tolist()[2:]]
        growth_noise = (config.velocity_std * config.growth_noise_ratio) ** 2
        noise = [*[position_noise] * 2, *size_noise, *[velocity_noise] * 2, growth_noise]
        kalman.predict(F=transition, Q=_IDENTITY * [each * elapsed_s for each in noise])
        self._cache_state()

    def predict_static(self, warped_box: Array) -> None:
        """As `predict` for an object that has not moved, at a fraction of the cost."""
        self._filter.x[:4], self._filter.x[4:] = _to_state(warped_box), 0
        self._cache_state()

    def update(self, box: Array, error_px: Array, shared_error_px: float = 0) -> None:
        """Fuse a measured box.

        Args:
            error_px: The standard error of its center and size.
            shared_error_px: The part of `error_px` that the state has too, as when the same optical
                flow carried both. Fusion does not reduce it.
        """
        covariance = np.diag(error_px**2 - shared_error_px**2)
        self._filter.update(np.array(_to_state(box)), R=covariance, H=_IDENTITY[:4])
        self._filter.P[:4, :4] += shared_error_px**2 * _IDENTITY[:4, :4]
        self._cache_state()

    def add_position_error(self, error_px: Array) -> None:
        """Raise the variance of the center's x and y by the square of `error_px`."""
        self._filter.P[[0, 1], [0, 1]] += error_px**2

    def move_edge(self, index: int, shift_px: float) -> None:
        """Move one edge of the box by an assumption, whose error accumulates as a random walk."""
        center, size = index % 2, index % 2 + 2
        self._filter.x[center] += shift_px / 2
        self._filter.x[size] += shift_px if index >= 2 else -shift_px
        variance = abs(shift_px) * self._filter.x[size] * EDGE_VARIANCE_RATIO
        self._filter.P[center, center] += variance / 4
        self._filter.P[size, size] += variance
        self._cache_state()

    def correct_velocity(self, shift: Array, interval_s: float) -> None:
        """Account for a detection that moved the center by `shift`, `interval_s` after the last."""
        # Half of the shift is attributed to flow that followed the background.
        self._filter.x[4:6] += shift / max(interval_s, MANEUVER_TIME_S) / 2

    def _update_rates(self, rates: list[float], duration_s: float) -> None:
        """Fuse the velocity and the growth rate that `duration_s` of optical flow measured."""
        config, kalman, side = self._config, self._filter, self.mean_side
        errors = [new - old for new, old in zip(rates, kalman.x.tolist()[4:], strict=True)]
        maneuver_variance = (errors[0] ** 2 + errors[1] ** 2) / side**2
        rate = min(duration_s / MANEUVER_TIME_S, 1)
        self._maneuver_variance += rate * (maneuver_variance - self._maneuver_variance)
        scales = side**2, side**2, config.growth_noise_ratio**2
        retained = [1.0] * 7
        for index, error, scale in zip((4, 5, 6), errors, scales, strict=True):
            noise = config.flow_velocity_std**2 * scale / duration_s
            gain = 1 / (1 + noise / kalman.P.item(index, index))
            kalman.x[index] += gain * error
            retained[index] = math.sqrt(1 - gain)
        kalman.P *= np.multiply.outer(retained, retained)

    def _cache_state(self) -> None:
        state = self._filter.x
        x, y, width, height = state[:4].tolist()
        state[2], state[3] = width, height = max(width, MIN_SIDE_PX), max(height, MIN_SIDE_PX)
        self.mean_side = (width * height) ** 0.5
        self.box = np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        self.error_scale = compute_error_scale(width, height)


def compute_error_scale(width: float, height: float) -> Array:
    """The length to which the error of the center and the size is proportional."""
    side = (width * height) ** 0.5
    across, down = (side * width) ** 0.5, (side * height) ** 0.5
    return np.array([across, down, 2 * across, 2 * down])


def _to_state(box: Array) -> tuple[float, float, float, float]:
    left, top, right, bottom = box.tolist()
    width, height = max(right - left, MIN_SIDE_PX), max(bottom - top, MIN_SIDE_PX)
    return (left + right) / 2, (top + bottom) / 2, width, height
