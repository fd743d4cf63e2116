"""Separates an object from a plain background of any color, which may be unevenly lit."""

from dataclasses import dataclass

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Image


@dataclass(frozen=True)
class SegmentationConfig:
    side_px: int = 128
    """A larger image is segmented at this size."""
    border_px: int = 2
    """The width of the border whose colors model the background."""
    noise_std: float = 4.0
    """The minimum standard deviation of the background, in 8-bit levels."""
    shading_std: float = 0.15
    """The relative brightness variation of a saturated background. A gray one gets none, because
    only brightness separates it from a gray object."""
    min_object_distance: float = 4.5
    """The Mahalanobis distance from the background's colors above which a pixel is the object's."""
    max_border_distance: float = 3.5
    """Border pixels beyond this distance are outliers, such as an object that touches the edge."""
    max_color_std: float = 9.0
    """A background that varies more than this, apart from its brightness, is not plain."""
    max_brightness_std: float = 38.0
    """Nor is one whose brightness varies more than this."""
    max_roughness: float = 4.5
    """Nor is one whose median pixel differs more than this from the mean of its neighbors."""
    min_area_ratio: float = 0.005
    """Less of the image than this is no object."""
    min_part_ratio: float = 0.05
    """Regions smaller than this fraction of the largest are dropped."""


DEFAULT_CONFIG = SegmentationConfig()


def segment_object(image: Image, config: SegmentationConfig = DEFAULT_CONFIG) -> Array | None:
    """Return the object's boolean mask in a BGR image, or None if its border is not plain.

    The mask is empty if the image shows only background.
    """
    height, width = image.shape[:2]
    scale = min(1, config.side_px / max(height, width))
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    pixels = cv2.resize(image, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    is_border = np.ones(pixels.shape[:2], bool)
    is_border[config.border_px : -config.border_px, config.border_px : -config.border_px] = False
    distances = _compute_distances(pixels, pixels[is_border], config)
    is_background = is_border & (distances < config.max_border_distance)
    background = pixels[is_background]
    *color_variances, brightness_variance = np.linalg.eigvalsh(np.cov(background.T, bias=True))
    roughness = np.abs(background - cv2.blur(pixels, (5, 5))[is_background]).mean(1)
    if (
        sum(color_variances) > config.max_color_std**2
        or brightness_variance / 3 > config.max_brightness_std**2
        or np.median(roughness) > config.max_roughness
    ):
        return None
    is_object = _compute_distances(pixels, background, config) > config.min_object_distance
    _, labels, stats, _ = cv2.connectedComponentsWithStats(is_object.astype(np.uint8))
    areas = np.append(0, stats[1:, cv2.CC_STAT_AREA])
    is_kept = areas > config.min_part_ratio * areas.max()
    is_kept &= areas.max() >= config.min_area_ratio * labels.size
    return cv2.resize(255 * is_kept[labels].astype(np.uint8), (width, height)) > 127


def _compute_distances(pixels: Array, background: Array, config: SegmentationConfig) -> Array:
    mean = background.mean(0)
    shading = config.shading_std * np.ptp(mean) / max(mean.max(), 1) * mean
    covariance = np.cov(background.T, bias=True) + np.outer(shading, shading)
    covariance += config.noise_std**2 * np.eye(3)
    whitening = np.linalg.cholesky(np.linalg.inv(covariance)).astype(np.float32)
    return np.sqrt(np.square((pixels - mean) @ whitening).sum(-1))
