"""A camera's intrinsics, with the distortion models of sensor_msgs/CameraInfo."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bio_vision.core.arrays import Array

NEWTON_STEP_COUNT = 12
NEWTON_TOLERANCE = 1e-7
JACOBIAN_STEP = 1e-6
MAX_RAY_ANGLE_RAD = np.radians(89)


class Lens(NamedTuple):
    """Maps pixels to rays and back.

    Pixels count from the image's corner, as boxes do. `cx` and `cy` count from the centre of the
    first pixel, as in CameraInfo. A ray is (x / z, y / z) in the optical frame.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    """k1, k2, p1, p2, k3, k4, k5, k6, or k1 to k4 for a fisheye. Missing coefficients are 0."""
    is_fisheye: bool = False
    """Whether the model is `equidistant`, not `plumb_bob` or `rational_polynomial`."""

    @classmethod
    def from_focal_length(cls, focal_px: float, image_size: ArrayLike) -> "Lens":
        """A pinhole whose principal point is the centre of the image."""
        cx, cy = ((np.asarray(image_size) - 1) / 2).tolist()
        return cls(focal_px, focal_px, cx, cy)

    def apply_zoom(self, zoom: float) -> "Lens":
        return self._replace(fx=self.fx * zoom, fy=self.fy * zoom)

    def resize(self, scale_x: float, scale_y: float) -> "Lens":
        """The lens of the same image after it is resized by these factors."""
        cx, cy = (self.cx + 0.5) * scale_x - 0.5, (self.cy + 0.5) * scale_y - 0.5
        return self._replace(fx=self.fx * scale_x, fy=self.fy * scale_y, cx=cx, cy=cy)

    def project(self, rays: Array) -> Array:
        """The pixels of rays, both of shape (..., 2)."""
        if self.is_fisheye:
            radius = np.maximum(np.linalg.norm(rays, axis=-1, keepdims=True), 1e-9)
            rays = rays * (np.arctan(radius) / radius)
        return self._distort(rays) * (self.fx, self.fy) + (self.cx + 0.5, self.cy + 0.5)

    def unproject(self, pixels: ArrayLike) -> Array:
        """The rays of pixels, both of shape (..., 2)."""
        distorted = np.subtract(pixels, (self.cx + 0.5, self.cy + 0.5)) / (self.fx, self.fy)
        rays = self._undistort(distorted) if any(self.distortion) else distorted
        if self.is_fisheye:
            angle = np.maximum(np.linalg.norm(rays, axis=-1, keepdims=True), 1e-9)
            rays = rays * (np.tan(np.minimum(angle, MAX_RAY_ANGLE_RAD)) / angle)
        return rays

    def _distort(self, points: Array) -> Array:
        if not any(self.distortion):
            return points
        x, y = points[..., 0], points[..., 1]
        r2 = x * x + y * y
        coefficients = (*self.distortion, *[0.0] * 8)[:8]
        if self.is_fisheye:
            k1, k2, k3, k4 = coefficients[:4]
            return points * (1 + r2 * (k1 + r2 * (k2 + r2 * (k3 + r2 * k4))))[..., None]
        k1, k2, p1, p2, k3, k4, k5, k6 = coefficients
        radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        gain = radial + 2 * (p2 * x + p1 * y)
        return np.stack([x * gain + p2 * r2, y * gain + p1 * r2], -1)

    def _undistort(self, distorted: Array) -> Array:
        """Newton's method. Where a poor calibration has no inverse, the closest point found."""
        points = distorted
        error = self._distort(points) - distorted
        step_size = np.ones((*points.shape[:-1], 1))
        for _ in range(NEWTON_STEP_COUNT):
            if np.abs(error).max(initial=0) < NEWTON_TOLERANCE:
                break
            (a, c), (b, d) = (
                np.moveaxis(self._distort(points + offset) - distorted - error, -1, 0)
                / JACOBIAN_STEP
                for offset in np.eye(2) * JACOBIAN_STEP
            )
            error_x, error_y = error[..., 0], error[..., 1]
            step = np.stack([d * error_x - b * error_y, a * error_y - c * error_x], -1)
            candidate = points - step_size * step / np.maximum(a * d - b * c, 1e-3)[..., None]
            candidate_error = self._distort(candidate) - distorted
            is_better = (np.square(candidate_error) - np.square(error)).sum(-1, keepdims=True) < 0
            points = np.where(is_better, candidate, points)
            error = np.where(is_better, candidate_error, error)
            step_size = np.where(is_better, 1, step_size / 2)
        return points
