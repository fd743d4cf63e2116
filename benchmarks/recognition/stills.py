"""The effect of context on still photos (VAP, section 5.1), on MiniPlaces.

python -m benchmarks.recognition.stills --data DIR [--tune] [--cache DIR] [--plot FILE]
"""

import argparse
import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import f1_score, precision_recall_fscore_support
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from bio_vision.core.arrays import Array
from bio_vision.core.labels import get_scene_names
from bio_vision.core.records import GLANCE_SIZE, Labels, Observations
from bio_vision.core.threads import limit_library_threads
from bio_vision.models.features import DEFAULT_FEATURE_NETWORK, FeatureNetwork
from bio_vision.models.scene import classify_scene
from bio_vision.vap.classifier.gist import Gist
from bio_vision.vap.context.cooccurrence import CooccurrenceCounts
from bio_vision.vap.context.stage import Context, ContextSettings, Expectation
from bio_vision.vap.itc import Itc, ItcSettings
from training import gist_svm
from training.miniplaces import Split

SURFACES = {"wall", "floor", "ceiling", "sky", "road", "grass", "ground"}
CLASS_COUNT, TRAINING_OBJECT_COUNT, TUNING_PHOTO_COUNT = 25, 2063, 700
WEIGHT_NAMES = ("scene_weight", "company_weight", "gist_weight")
STEPS = ("bottom-up", "+ scene", "+ object-object", "+ gist")
RULES = {
    "paper": ItcSettings(
        itc_rule="paper", itc_min_support=0, scene_weight=1, company_weight=1, gist_weight=1
    ),
    "ratio": ItcSettings(),
}


@dataclass(frozen=True)
class EvaluationSet:
    """The ITC's inputs for each photo, and the true class and photo of each object."""

    labels: Labels
    photos: list[tuple[Observations, Expectation]]
    truth: Array
    photo_indices: Array
    scene_accuracy: float

    def predict_classes(self, settings: ItcSettings) -> Array:
        itc = Itc(settings, self.labels)
        return np.concatenate([itc.update(*photo).scores.argmax(1) for photo in self.photos])

    def compute_macro_f1(self, settings: ItcSettings) -> float:
        return 100 * f1_score(self.truth, self.predict_classes(settings), average="macro")


class Experiment:
    """Some training photos are held out for tuning, and the bottom-up SVM is not fitted on them."""

    def __init__(self, data_directory: Path, cache_directory: Path) -> None:
        self.train, self.val = (
            Split.read(data_directory, "train"),
            Split.read(data_directory, "val"),
        )
        self._cache_directory = cache_directory
        counts = Counter(self.train.names[self.train.is_large].tolist())
        common = [name for name, _ in counts.most_common() if name not in SURFACES]
        self.labels = tuple(common[:CLASS_COUNT])
        rng = np.random.default_rng(0)
        order = rng.permutation(len(self.train.paths))
        self._tuning_photos, self._training_photos = (
            np.sort(order[:TUNING_PHOTO_COUNT]),
            np.sort(order[TUNING_PHOTO_COUNT:]),
        )
        objects = rng.choice(
            self._select_objects(self.train, self._training_photos), TRAINING_OBJECT_COUNT, False
        )
        features = self._load_features("fitting", self.train, objects)
        self._scaler = StandardScaler().fit(features)
        self._examples = self._scaler.transform(features)
        svm = OneVsRestClassifier(SVC(C=3.0, kernel="precomputed"))
        self._svm = CalibratedClassifierCV(svm, method="temperature", ensemble=False)
        self._svm.fit(rbf_kernel(self._examples), self._get_classes(self.train, objects))

    def build_tuning_set(self) -> EvaluationSet:
        gist = Gist(gist_svm.fit_gist_svm(self.train, self._training_photos))
        return self._build_set(
            "tuning", self.train, self._tuning_photos, self._training_photos, gist
        )

    def build_test_set(self) -> EvaluationSet:
        photos, counted_photos = np.arange(len(self.val.paths)), np.arange(len(self.train.paths))
        return self._build_set("val", self.val, photos, counted_photos, Gist())

    def _build_set(
        self, name: str, split: Split, photos: Array, counted_photos: Array, gist: Gist
    ) -> EvaluationSet:
        has_class, is_scene = (
            self.train.get_class_mask(self.labels),
            np.eye(len(get_scene_names()))[self.train.scenes],
        )
        seed = CooccurrenceCounts.from_annotations(
            self.labels, has_class[counted_photos], is_scene[counted_photos]
        ).build_seed(self.labels)
        context = Context(ContextSettings(), self.labels, lockstep=True, seed=seed)
        scenes = self._load_or_compute(f"{name}-scenes", lambda: _classify_scenes(split, photos))

        objects = self._select_objects(split, photos)
        features = self._scaler.transform(self._load_features(name, split, objects))
        scores = self._svm.predict_proba(rbf_kernel(features, self._examples))
        natural_probability = gist.predict_natural_probability(
            gist_svm.compute_descriptors(split, objects)
        )
        inputs = []
        for photo, scene_probabilities in zip(photos, scenes, strict=True):
            rows = split.photo_indices[objects] == photo
            boxes = Observations.from_boxes(split.boxes[objects[rows]], scores[rows], (128, 128))
            inputs.append(
                (
                    replace(boxes, natural_probability=natural_probability[rows]),
                    context.compute_expectation(scene_probabilities),
                )
            )
        scene_accuracy = float(np.mean(scenes.argmax(1) == split.scenes[photos]))
        return EvaluationSet(
            self.labels,
            inputs,
            self._get_classes(split, objects),
            split.photo_indices[objects],
            scene_accuracy,
        )

    def _select_objects(self, split: Split, photos: Array) -> Array:
        is_selected = (
            split.is_large
            & np.isin(split.names, self.labels)
            & np.isin(split.photo_indices, photos)
        )
        objects = np.flatnonzero(is_selected)
        return objects[np.argsort(split.photo_indices[objects], kind="stable")]

    def _get_classes(self, split: Split, objects: Array) -> Array:
        return np.array([self.labels.index(name) for name in split.names[objects]])

    def _load_features(self, name: str, split: Split, objects: Array) -> Array:
        def compute_array() -> Array:
            network = FeatureNetwork(DEFAULT_FEATURE_NETWORK, "auto")
            parts = np.array_split(objects, len(objects) // 32)
            return np.concatenate([network(split.read_crops(part)) for part in parts])

        return self._load_or_compute(f"{name}-features", compute_array)

    def _load_or_compute(self, name: str, compute_array: Callable[[], Array]) -> Array:
        path = self._cache_directory / f"{name}.npy"
        if not path.exists():
            self._cache_directory.mkdir(parents=True, exist_ok=True)
            np.save(path, compute_array())
        return np.load(path)


def _classify_scenes(split: Split, photos: Array) -> Array:
    name = ContextSettings().scene_model
    glances = (cv2.resize(split.read_image(photo), (GLANCE_SIZE,) * 2) for photo in photos)
    return np.array([classify_scene(name, glance) for glance in glances])


def tune_settings(evaluation_set: EvaluationSet) -> None:
    def search_grid(base: ItcSettings, grid: dict[str, tuple[float, ...]]) -> None:
        combinations = [
            dict(zip(grid, combination, strict=True))
            for combination in itertools.product(*grid.values())
        ]
        scored = [
            (evaluation_set.compute_macro_f1(base.model_copy(update=values)), values)
            for values in combinations
        ]
        for f1, values in sorted(scored, key=lambda pair: -pair[0]):
            print(f"{base.itc_rule} {f1:.1f} {values}")

    baseline_f1 = evaluation_set.compute_macro_f1(limit_context_sources(RULES["ratio"], 0))
    print(f"{len(evaluation_set.truth)} objects, bottom-up {baseline_f1:.1f}")
    search_grid(RULES["paper"], {"itc_gain": (0.05, 0.1, 0.15, 0.25, 0.4)})
    weights = ((0.0, 1.0, 1.5, 2.0), (0.0, 0.25, 0.5, 1.0), (0.0, 0.25, 0.5))
    search_grid(RULES["ratio"], dict(zip(WEIGHT_NAMES, weights, strict=True)))


def limit_context_sources(settings: ItcSettings, step: int) -> ItcSettings:
    """With only the first `step` sources of context."""
    return settings.model_copy(update=dict.fromkeys(WEIGHT_NAMES[step:], 0.0))


def compute_gain_interval(evaluation_set: EvaluationSet, before: Array, after: Array) -> Array:
    """The 95% bootstrap interval of the gain in macro F1, resampling photos."""
    rng, gains = np.random.default_rng(0), []
    _, photo = np.unique(evaluation_set.photo_indices, return_inverse=True)
    count = photo.max() + 1
    for photo_weights in rng.multinomial(count, np.full(count, 1 / count), 500):
        old, new = (
            f1_score(
                evaluation_set.truth,
                predictions,
                average="macro",
                sample_weight=photo_weights[photo],
                zero_division=0,
            )
            for predictions in (before, after)
        )
        gains.append(100 * (new - old))
    return np.percentile(gains, [2.5, 97.5])


def print_report(evaluation_set: EvaluationSet) -> dict[str, Array]:
    """Prints the tables. Returns for each rule: steps x (precision, recall, F1) x classes."""
    print(
        f"{len(evaluation_set.truth)} objects; scene accuracy {evaluation_set.scene_accuracy:.1%}"
    )
    results = {}
    for rule, settings in RULES.items():
        predictions = [
            evaluation_set.predict_classes(limit_context_sources(settings, step))
            for step in range(len(STEPS))
        ]
        measures = [
            precision_recall_fscore_support(
                evaluation_set.truth, each, average=None, zero_division=0
            )[:3]
            for each in predictions
        ]
        results[rule] = table = 100 * np.array(measures)
        print(f"\n{rule} rule: precision / recall / F1\n\n| class | {' | '.join(STEPS)} |")
        print("| --- " * (len(STEPS) + 1) + "|")
        rows = [
            *zip(evaluation_set.labels, table.transpose(2, 0, 1), strict=True),
            ("mean", table.mean(2)),
        ]
        for label, row in rows:
            cells = (" / ".join(f"{value:.1f}" for value in cell) for cell in row)
            print(f"| {label} | {' | '.join(cells)} |")
        cells = (f"{100 * np.mean(each == evaluation_set.truth):.1f}" for each in predictions)
        print(f"| accuracy | {' | '.join(cells)} |")
        low, high = compute_gain_interval(evaluation_set, predictions[0], predictions[-1])
        gain = table[-1, 2].mean() - table[0, 2].mean()
        print(f"\nmacro F1 gains {gain:.1f} points (95% interval {low:.1f} to {high:.1f})")
    return results


def plot_results(labels: Labels, results: dict[str, Array], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((12, 4), layout="constrained")
    overall, by_class = figure.subplots(1, 2, width_ratios=(1, 2.4))
    bottom_up = results["ratio"][0, 2]
    order, positions = np.argsort(-bottom_up), np.arange(len(labels))
    by_class.bar(positions - 0.27, bottom_up[order], 0.27, color="0.7", label="bottom-up")
    for offset, (rule, table) in enumerate(results.items()):
        overall.plot(STEPS, table[:, 2].mean(1), "o-", label=f"{rule} rule")
        by_class.bar(positions + 0.27 * offset, table[-1, 2, order], 0.27, label=f"{rule} rule")
    overall.set(ylabel="macro F1 (%)", title="Context added in turn")
    overall.tick_params("x", labelrotation=20)
    by_class.set(ylabel="F1 (%)", title="Each class, with all context")
    by_class.set_xticks(
        positions, [labels[i].replace("_", " ") for i in order], rotation=45, ha="right"
    )
    for axes in (overall, by_class):
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


def main() -> None:
    limit_library_threads()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tune", action="store_true", help="search settings, on training photos")
    parser.add_argument("--cache", type=Path, default="out/stills", help="for the networks' output")
    parser.add_argument("--plot", type=Path, default="out/stills.png")
    arguments = parser.parse_args()
    experiment = Experiment(arguments.data, arguments.cache)
    if arguments.tune:
        tune_settings(experiment.build_tuning_set())
    else:
        plot_results(experiment.labels, print_report(experiment.build_test_set()), arguments.plot)


if __name__ == "__main__":
    main()
