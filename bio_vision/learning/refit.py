"""Refits the SVM on the seeds and the site's examples, and validates the result."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from bio_vision.core.arrays import Floats, Image
from bio_vision.core.heap import trim_heap
from bio_vision.core.labels import get_canonical_label
from bio_vision.core.records import Labels
from bio_vision.memory.examples import Example
from bio_vision.models.features import FeatureNetwork
from bio_vision.vap.classifier.features import FeatureSettings, extract_features
from bio_vision.vap.classifier.seeds import load_seeds
from bio_vision.vap.classifier.svm import BACKGROUND_CLASS, Svm

ROTATED_EXAMPLES_PER_CLASS = 10


class Refitter:
    def __init__(self, settings: FeatureSettings, labels: Labels) -> None:
        self._settings = settings
        self._column_by_label = {
            get_canonical_label(label): column for column, label in enumerate(labels)
        }
        self._column_by_label[""] = BACKGROUND_CLASS
        self._seeds = load_seeds(settings.feature_network, labels)
        self._seed_svm = self._svm = self._seeds.svm if self._seeds else Svm.empty()

    def fit_from_scratch(self, examples: Sequence[Example]) -> Svm:
        """Refit with the seed SVM, and not the last refit, as the validation baseline."""
        self._svm = self._seed_svm
        return self.refit(examples) or self._seed_svm

    def refit(self, examples: Sequence[Example]) -> Svm | None:
        """Return the new SVM, or None if it scores below the last on the held-out examples."""
        examples = [
            example
            for example in examples
            if get_canonical_label(example.label) in self._column_by_label
        ]
        if not examples:
            return None
        from bio_vision.learning.svm_fit import fit_projection, fit_svm

        example_features = self._ensure_features(examples)
        features, row_counts = np.vstack(example_features), [len(rows) for rows in example_features]
        classes = np.repeat(
            [self._column_by_label[get_canonical_label(example.label)] for example in examples],
            row_counts,
        )
        is_held_out = np.repeat([example.is_held_out for example in examples], row_counts)
        seeds = self._seeds
        if seeds:
            classes = np.append(classes, seeds.classes)
            is_held_out = np.append(is_held_out, seeds.is_held_out)
        # If the detector has none of the seeds' classes, all seeds are background.
        if len(set(classes[~is_held_out])) < 2:
            return None
        if seeds:
            projection = seeds.projection
            points = np.vstack([projection(features), seeds.points])
        else:
            projection = fit_projection(features[~is_held_out])
            points = projection(features)
        is_from_site = np.arange(len(points)) < len(features)
        svm = fit_svm(
            projection, points[~is_held_out], classes[~is_held_out], is_from_site[~is_held_out]
        )
        trim_heap()
        # The site and the seeds weigh equally, although the seeds have far more rows.
        groups = is_from_site[is_held_out].astype(int)
        weights = 1 / np.bincount(groups)[groups]

        def score_svm(candidate: Svm) -> float:
            """Averages probabilities, since accuracy would depend on one or two borderline rows."""
            candidate_points = points if seeds else candidate.project(features)
            is_true_class = classes[is_held_out, None] == candidate.classes
            prediction = candidate.predict(candidate_points[is_held_out])
            return float(weights @ (prediction.probabilities * is_true_class).sum(1))

        baseline = self._svm
        if baseline.is_fitted and score_svm(svm) < score_svm(baseline):
            return None
        self._svm = svm
        return svm

    def _ensure_features(self, examples: Sequence[Example]) -> list[Floats]:
        """Extract missing features, and return each example's.

        A class's first examples are also rotated, to generalize to an overhead camera.
        """
        class_counts: Counter[str] = Counter()
        crops_by_example: dict[Example, list[Image]] = {}
        for example in examples:
            class_counts[example.label] += 1
            if example.features is None:
                is_early = class_counts[example.label] <= ROTATED_EXAMPLES_PER_CLASS
                rotation_count = 4 if example.label and is_early else 1
                crops_by_example[example] = [
                    np.rot90(example.crop, n)[:, :: (-1) ** n] for n in range(rotation_count)
                ]
        if crops_by_example:
            # Loading is fast, and a background worker's copy would hold 40 MB between refits.
            network = FeatureNetwork(self._settings.feature_network, self._settings.device)
            rows = iter(extract_features(network, np.concatenate(list(crops_by_example.values()))))
            for example, crops in crops_by_example.items():
                example.features = np.array([next(rows) for _ in crops])
        return [example.features for example in examples if example.features is not None]
