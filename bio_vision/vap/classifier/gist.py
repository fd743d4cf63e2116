"""Object prediction (VAP, section 4.2): natural or man-made, from the spatial envelope."""

from functools import cache

import numpy as np

from bio_vision.core.arrays import Array, Floats, Image
from bio_vision.core.labels import DATA_DIRECTORY
from bio_vision.core.records import CROP_SIZE

GIST_SVM_PATH = DATA_DIRECTORY / "gist_svm.npz"
BLOCKS_PER_SIDE = 4
SCALES = ((0.02, 8, 8), (0.08, 8, 16), (0.32, 4, 40))
"""Cycles per pixel, orientations, and the side of the patch of spectrum that holds a filter."""
BANDWIDTH = 0.3
"""A filter's standard deviation, as a fraction of its frequency."""


def compute_gist_descriptors(crops: Image) -> Floats:
    """Return (N, 960) Gabor energies, by color (3), filter (20), block row (4) and column (4).

    A Gabor filter passes one small patch of the spectrum. Transforming only that patch back gives
    the same magnitudes as the whole would, on a coarser grid, for a fraction of the work.
    """
    from scipy import fft

    planes = np.moveaxis(crops, -1, 1).astype(np.float32, order="C")
    planes -= planes.mean((2, 3), keepdims=True)
    planes /= np.sqrt(np.square(planes).mean((1, 2, 3), keepdims=True)) + 4
    spectrum = fft.fft2(planes, norm="forward").reshape(len(crops), 3, CROP_SIZE**2)
    energies = []
    for index, gain, pooling_matrix in _build_gabor_filters():
        patches = spectrum.take(index, axis=2)
        patches *= gain
        energies.append(
            pooling_matrix
            @ np.abs(fft.ifft2(patches, norm="forward", overwrite_x=True))
            @ pooling_matrix.T
        )
    return np.concatenate(energies, 2).reshape(len(crops), 960)


@cache
def _build_gabor_filters() -> list[tuple[Array, Array, Array]]:
    """For each scale: the patches' indices in the spectrum, their gains, and the pooling matrix."""
    scales = []
    for frequency, orientation_count, side in SCALES:
        angles = np.pi * np.arange(orientation_count)[:, None, None] / orientation_count
        cycles = frequency * CROP_SIZE
        center_x, center_y = cycles * np.cos(angles), cycles * np.sin(angles)
        offsets = np.arange(side) - side // 2
        x, y = np.rint(center_x) + offsets, np.rint(center_y) + offsets[:, None]
        gain = np.exp(
            -((x - center_x) ** 2 + (y - center_y) ** 2) / (2 * (BANDWIDTH * cycles) ** 2)
        )
        # The phase shift centers each coarse sample on the pixels that it represents.
        shift = np.exp(1j * np.pi * (x + y) * (1 / side - 1 / CROP_SIZE))
        index = (y % CROP_SIZE * CROP_SIZE + x % CROP_SIZE).astype(int)
        pooling_matrix = (
            np.repeat(np.eye(BLOCKS_PER_SIDE, dtype=np.float32), side // BLOCKS_PER_SIDE, 1)
            * BLOCKS_PER_SIDE
            / side
        )
        scales.append((index, (gain * shift).astype(np.complex64), pooling_matrix))
    return scales


class Gist:
    """An RBF-kernel SVM on the principal components of the descriptor's square root."""

    def __init__(self, svm: dict[str, Array] | None = None) -> None:
        if svm is None:
            with np.load(GIST_SVM_PATH) as file:
                svm = dict(file)
        self._svm = {name: array.astype(np.float32) for name, array in svm.items()}
        self._support_norms = np.square(self._svm["support"]).sum(1)

    def __call__(self, crops: Image) -> Floats:
        """The probability that each crop shows a natural object."""
        return (
            self.predict_natural_probability(compute_gist_descriptors(crops))
            if len(crops)
            else np.zeros(0, np.float32)
        )

    def predict_natural_probability(self, descriptors: Floats) -> Floats:
        svm = self._svm
        points = (np.sqrt(descriptors) - svm["mean"]) @ svm["projection"]
        distances = np.square(points).sum(1)[:, None] - 2 * points @ svm["support"].T
        log_odds = np.exp(-distances - self._support_norms) @ svm["weights"] + svm["bias"]
        return (1 + np.tanh(log_odds / 2)) / 2
