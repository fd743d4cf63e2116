"""Identifies the taught part in front of an orbiting camera."""

from collections.abc import Sequence

import numpy as np

from bio_vision.asm3d.joint_limits import NO_LIMITS, JointLimits
from bio_vision.asm3d.parts.encoder import Embedding, PartEncoder
from bio_vision.asm3d.parts.gallery import EmbeddingIndex, Gallery, is_part_example
from bio_vision.asm3d.parts.parameters import load_part_parameters
from bio_vision.asm3d.parts.what import PartClassifier, ViewMemory
from bio_vision.asm3d.parts.where import Policy, ViewHistory, make_learned_policy
from bio_vision.asm3d.searcher import Decision
from bio_vision.core.arrays import Array, Image
from bio_vision.learning.teaching_photos import make_photo_example
from bio_vision.memory.examples import Example


class PartSet:
    """The parts that a search can answer with.

    Args:
        examples: As in a memory's contents, or from `make_photo_example`.
        device: "auto", "cpu" or "cuda".

    Raises:
        InputError: No example is a taught part, or the network cannot be loaded.
    """

    gallery: Gallery
    classifier: PartClassifier

    def __init__(self, examples: Sequence[Example], device: str = "auto") -> None:
        self.encoder = PartEncoder(device)
        self._embeddings: dict[bytes, Embedding] = {}
        self._keys: list[tuple[str, bytes]] | None = None
        self.set_examples(examples)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.gallery.classes

    def set_examples(self, examples: Sequence[Example]) -> None:
        """Replace the examples. Only new crops are encoded."""
        keys = [(each.label, each.crop.tobytes()) for each in filter(is_part_example, examples)]
        if keys == self._keys:
            return
        embeddings = {}

        def encode(example: Example) -> Embedding:
            key = example.crop.tobytes()
            embeddings[key] = self._embeddings.get(key) or self.encoder.encode_example(example)
            return embeddings[key]

        self.gallery = Gallery(examples, encode)
        distances = self.gallery.compute_pairwise_distances()
        self.classifier = PartClassifier(distances, self.gallery.labels)
        self._embeddings, self._keys = embeddings, keys


class PartSearcher:
    """One search. Pass each view to `update`, and move to its goal until there is none."""

    def __init__(
        self, parts: PartSet, limits: JointLimits = NO_LIMITS, policy: Policy | None = None
    ) -> None:
        self._parts, self._limits = parts, limits
        self._parameters = load_part_parameters()
        self._policy = policy or make_learned_policy(self._parameters.where)
        self._embeddings: list[Embedding] = []
        self._poses_rad: list[Array] = []
        self._example_distances: list[Array] = []

    def update(self, image: Image, pose_rad: Array) -> Decision:
        """Process one view.

        Args:
            image: A BGR image of the part alone, on a plain background.
            pose_rad: The mount's azimuth, from any origin, and its elevation above the table.
        """
        parts, parameters = self._parts, self._parameters
        # The same cropping as for a taught photo.
        embedding = parts.encoder.encode_example(make_photo_example(image, ""))
        self._embeddings.append(embedding)
        self._poses_rad.append(np.array(pose_rad, float))
        self._example_distances.append(parts.gallery.compute_distances(embedding))
        memory = ViewMemory(
            np.array(self._example_distances),
            EmbeddingIndex(self._embeddings).compute_pairwise_distances(),
        )
        probabilities = parts.classifier.compute_probabilities(memory, parameters.readout)
        view_count = len(self._embeddings)
        if parameters.race.is_done(probabilities, view_count):
            is_found = bool(probabilities.argmax() < len(parts.classes))
            return Decision(probabilities, view_count, None, is_found)
        history = ViewHistory(
            np.array([self._poses_rad]),
            parts.classifier.compute_novelty(memory.example_distances)[None],
            np.array([[each.log_aspect for each in self._embeddings]]),
            probabilities[None],
        )
        return Decision(probabilities, view_count, self._policy(history, self._limits)[0])
