"""Labeled images that texture the cubes, in train, validation and test splits."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bio_vision.core.arrays import Array


@dataclass(frozen=True)
class Split:
    images: Array
    """uint8: (N, 28, 28) drawings, white on black, or (N, size, size, 3) BGR photos."""
    labels: Array
    """(N,) indices into `classes`."""
    classes: tuple[str, ...]
    channels: int
    """Channels of a rendered view. With 3, drawings get random colors."""
    can_mirror: bool = False
    """Whether a horizontal flip preserves the class, so that augmentation may use it."""
    backgrounds: Array | None = None
    """Photos for the faces without a target. By default those show patches of `images`."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def has_photos(self) -> bool:
        return self.images.ndim == 4

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the class names, images, labels and backgrounds."""
        digest = hashlib.sha256(repr(self.classes).encode())
        for array in (self.images, self.labels, self.backgrounds):
            digest.update(b"" if array is None else array.tobytes())
        return digest.hexdigest()

    def sample_indices(self, count: int, rng: np.random.Generator) -> Array:
        """Return `count` random image indices, with equal probability for each class."""
        weights = self._cumulative_weights
        return np.searchsorted(weights, rng.uniform(0, weights[-1], count))

    @cached_property
    def _cumulative_weights(self) -> Array:
        return np.cumsum(1 / np.bincount(self.labels)[self.labels])


@dataclass(frozen=True)
class Dataset:
    train: Split
    validation: Split
    test: Split


def interleave_classes(images_by_class: Sequence[Array]) -> tuple[Array, Array]:
    """Return images and labels in round-robin order, so that a prefix is class-balanced."""
    counts = [len(images) for images in images_by_class]
    order = np.argsort(np.concatenate([np.arange(count) for count in counts]), kind="stable")
    return np.concatenate(images_by_class)[order], np.repeat(np.arange(len(counts)), counts)[order]
