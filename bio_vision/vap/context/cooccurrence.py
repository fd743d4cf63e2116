"""The scene-object and object-object matrices (VAP, section 4.3), and their seed."""

from dataclasses import dataclass

import numpy as np

from bio_vision.core.arrays import Array, Floats
from bio_vision.core.labels import DATA_DIRECTORY, get_canonical_label
from bio_vision.core.records import Labels

SEED_PATH = DATA_DIRECTORY / "context_counts.npz"
SMOOTHING_IMAGE_COUNT = 10.0
"""Pseudo-count: each row starts with this many images at the marginal probability."""
SEED_TRACK_COUNT = 200.0
"""The site's counts weigh as much as the seed once they hold this many tracks."""
DEFAULT_MARGINAL = 1 / 8
"""The marginal probability of a class that has no counts."""
STORED_KEYS = {
    "names": "names",
    "pair_counts": "pairs",
    "scene_object_counts": "scene_objects",
    "scene_image_counts": "scene_photos",
    "image_count": "photos",
}
"""For each field of `CooccurrenceCounts`: its key in the seed file, after the data set's name."""


@dataclass(frozen=True)
class CooccurrenceTable:
    """A row for each context (a scene, or a class in view) and a column for each class."""

    conditional: Floats
    """P(class is present | context)."""
    confidence: Floats
    """From 0, where the pair has no counts and is neutral, to 1."""
    marginal: Floats
    """P(class is present)."""

    @classmethod
    def from_counts(
        cls, joint_counts: Array, image_counts: Array, marginal: Array
    ) -> "CooccurrenceTable":
        """Estimate a smoothed table.

        Args:
            joint_counts: Contexts x classes: the images that have both.
            image_counts: The images of each context.
            marginal: For each class; 0 if the class was not counted.
        """
        confidence = np.outer(image_counts > 0, marginal > 0)
        marginal = np.where(marginal > 0, marginal, DEFAULT_MARGINAL)
        smoothed_counts = joint_counts + SMOOTHING_IMAGE_COUNT * marginal
        conditional = smoothed_counts / (image_counts[:, None] + SMOOTHING_IMAGE_COUNT)
        conditional = np.where(confidence, conditional, marginal)
        return cls(
            *(np.asarray(array, np.float32) for array in (conditional, confidence, marginal))
        )

    def merge_counts(self, site_counts: Floats) -> "CooccurrenceTable":
        """Return this table blended with a site's track counts (contexts x classes)."""
        track_counts = site_counts.sum(1, keepdims=True)
        weight = SEED_TRACK_COUNT + track_counts
        return CooccurrenceTable(
            (SEED_TRACK_COUNT * self.conditional + site_counts) / weight,
            (SEED_TRACK_COUNT * self.confidence + track_counts) / weight,
            self.marginal,
        )


@dataclass(frozen=True)
class CooccurrenceCounts:
    """Co-occurrence counts over a set of annotated images."""

    names: Array
    pair_counts: Array
    """Images that contain both classes. The diagonal counts those that contain each."""
    scene_object_counts: Array
    scene_image_counts: Array
    image_count: Array

    @classmethod
    def from_annotations(
        cls, names: Labels, has_class: Array, is_scene: Array
    ) -> "CooccurrenceCounts":
        """`has_class` is images x classes and `is_scene` is images x scenes, both of 0 or 1."""
        has_class, is_scene = has_class.astype(np.float32), is_scene.astype(np.float32)
        image_count = np.array(len(has_class))
        return cls(
            np.array(names),
            has_class.T @ has_class,
            is_scene.T @ has_class,
            is_scene.sum(0),
            image_count,
        )

    def build_seed(self, labels: Labels) -> "CooccurrenceSeed":
        names = self.names.tolist()
        columns = np.array([names.index(label) if label in names else -1 for label in labels], int)
        # A class that was not counted has index -1, which selects the padding of zeros.
        pair_counts = np.pad(self.pair_counts, (0, 1))[np.ix_(columns, columns)]
        scene_object_counts = np.pad(self.scene_object_counts, ((0, 0), (0, 1)))[:, columns]
        class_image_counts = pair_counts.diagonal()
        marginal = class_image_counts / self.image_count
        is_same_class = columns[:, None] == columns
        by_object = CooccurrenceTable.from_counts(
            np.where(is_same_class, 0, pair_counts), class_image_counts, marginal
        )
        # The counts omit repeated instances of a class, so the diagonal takes the row's largest
        # probability ratio. Otherwise a second car would be evidence that the first is a truck.
        max_ratio = (by_object.conditional / by_object.marginal).max(1, initial=1, keepdims=True)
        self_conditional = np.minimum(max_ratio * by_object.marginal, 1)
        by_object.conditional[is_same_class] = self_conditional[is_same_class]
        return CooccurrenceSeed(
            CooccurrenceTable.from_counts(scene_object_counts, self.scene_image_counts, marginal),
            by_object,
        )


@dataclass(frozen=True)
class CooccurrenceSeed:
    scene_object: CooccurrenceTable
    object_object: CooccurrenceTable


def load_shipped_seed(labels: Labels) -> CooccurrenceSeed:
    """Scene counts from MiniPlaces; pair counts from it or COCO, whichever covers more labels."""
    names = tuple(map(get_canonical_label, labels))
    with np.load(SEED_PATH) as file:
        coco, miniplaces = (
            CooccurrenceCounts(
                **{name: file[f"{source}_{key}"] for name, key in STORED_KEYS.items()}
            ).build_seed(names)
            for source in ("coco", "miniplaces")
        )
    object_object = max(
        coco.object_object, miniplaces.object_object, key=lambda table: table.confidence.sum()
    )
    return CooccurrenceSeed(miniplaces.scene_object, object_object)
