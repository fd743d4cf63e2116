"""The taught parts' embeddings, and the distances from a view to each of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from bio_vision.asm3d.parts.encoder import Embedding
from bio_vision.core.arrays import Array
from bio_vision.core.errors import InputError
from bio_vision.memory.examples import Example

MAX_EXAMPLE_COUNT = 640
"""Bounds the time of a step. Each part gets an equal share."""
CHANNEL_WEIGHTS = np.array([1.7, 1.3, 2.6])
"""Of the cosine distances of class tokens, color histograms and patches. Two photos of one part
are then about 1 apart. More weight on color would reject a part after a change of lighting."""


class EmbeddingIndex:
    def __init__(self, embeddings: Sequence[Embedding]) -> None:
        self._embeddings = embeddings
        self._class_tokens = np.array([embedding.class_token for embedding in embeddings])
        self._histograms = np.array([embedding.color_histogram for embedding in embeddings])
        self._patches = np.concatenate([embedding.patches for embedding in embeddings])
        self._patch_counts = np.array([len(embedding.patches) for embedding in embeddings])
        self._patch_starts = self._patch_counts.cumsum() - self._patch_counts

    def compute_distances(self, embedding: Embedding) -> Array:
        """Return the distance to each indexed embedding.

        Each patch is matched with the most similar one of the other view, in both directions.
        """
        cosines = embedding.patches @ self._patches.T
        forward = np.maximum.reduceat(cosines, self._patch_starts, 1).mean(0)
        backward = np.add.reduceat(cosines.max(0), self._patch_starts) / self._patch_counts
        similarities = [
            self._class_tokens @ embedding.class_token,
            self._histograms @ embedding.color_histogram,
            (forward + backward) / 2,
        ]
        return CHANNEL_WEIGHTS @ (1 - np.array(similarities)).clip(0)

    def compute_pairwise_distances(self) -> Array:
        return np.array(list(map(self.compute_distances, self._embeddings)))


class Gallery(EmbeddingIndex):
    """Holds the examples that a user has taught. Mined ones and background are ignored.

    Attributes:
        classes: The parts' names.
        labels: (examples,): each example's index in `classes`, in ascending order.
    """

    def __init__(self, examples: Iterable[Example], encode: Callable[[Example], Embedding]) -> None:
        groups = defaultdict(list)
        for example in filter(is_part_example, examples):
            groups[example.label].append(example)
        if not groups:
            raise InputError("no part has been taught from photos; see `bio-vision teach`")
        share = max(MAX_EXAMPLE_COUNT // len(groups), 1)
        rows = [
            (label, encode(group[index]))
            for label, group in enumerate(groups.values())
            for index in np.linspace(0, len(group) - 1, min(share, len(group))).round().astype(int)
        ]
        super().__init__([embedding for _, embedding in rows])
        self.classes, self.labels = tuple(groups), np.array([label for label, _ in rows])


def is_part_example(example: Example) -> bool:
    return example.is_user_labeled and bool(example.label)
