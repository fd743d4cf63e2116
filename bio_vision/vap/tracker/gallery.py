"""The embeddings that describe one object."""

import numpy as np

from bio_vision.core.arrays import Array, Floats

MAX_GALLERY_SIZE = 16
MIN_UNOCCLUDED_QUALITY = 0.7
VIEW_DECAY = 0.8
"""Each unoccluded view multiplies the weight of the earlier ones by this: pose and light change."""


class Gallery:
    def __init__(self) -> None:
        self.embeddings: list[Floats] = []
        self.qualities: list[float] = []
        """From 0 to 1: how much of the object each view shows."""
        self.weight = 0.0
        """The sum of `qualities`."""
        self._mean: Floats | None = None

    def __len__(self) -> int:
        return len(self.embeddings)

    @property
    def mean(self) -> Floats:
        """The dot product of two means is the mean cosine similarity of the galleries' views."""
        if self._mean is None:
            weights = np.array(self.qualities, np.float32)
            weights *= VIEW_DECAY ** (self.weight - weights.cumsum())
            self._mean = weights @ np.array(self.embeddings) / weights.sum()
        return self._mean

    def add_view(self, embedding: Floats, quality: float) -> None:
        self.embeddings.append(embedding)
        self.qualities.append(quality)
        self._mean = None
        if len(self) > MAX_GALLERY_SIZE:
            index = find_redundant_view(np.array(self.embeddings), np.array(self.qualities))
            del self.embeddings[index], self.qualities[index]
        self.weight = sum(self.qualities)

    def extend(self, other: "Gallery") -> None:
        for embedding, quality in zip(other.embeddings, other.qualities, strict=True):
            self.add_view(embedding, quality)


def find_redundant_view(embeddings: Floats, qualities: Array | float = 1.0) -> int:
    """The index of the view to drop: one of low quality, or one that a later view repeats."""
    return int((np.triu(embeddings @ embeddings.T, 1).max(1) - qualities)[:-1].argmax())
