"""Makes the classifier's seed examples from MiniPlaces' training split.

python -m training.svm_seeds --data DIR [--network NAME]
"""

import argparse
from dataclasses import asdict
from pathlib import Path

import numpy as np

from bio_vision.core.arrays import Array, Image
from bio_vision.core.crops import extract_crops
from bio_vision.core.labels import get_canonical_label
from bio_vision.learning.svm_fit import fit_projection, fit_svm
from bio_vision.models.features import FeatureNetwork
from bio_vision.vap.classifier.features import FeatureSettings
from bio_vision.vap.classifier.seeds import get_seeds_path, get_stored_key
from training.miniplaces import Split

INDOOR_CLASSES = ("bed", "bottle", "chair", "couch", "dining table", "potted plant", "tv", "vase")
QUOTAS = {"other": 600, "person": 360, "car": 160} | dict.fromkeys(INDOOR_CLASSES, 40)
HELD_OUT_RATIO = 0.15


def sample_crops(split: Split, rng: np.random.Generator) -> tuple[Image, Array]:
    names = np.array([get_canonical_label(name) for name in split.names])
    names = np.where(np.isin(names, list(QUOTAS)), names, "other")
    crops, classes = [], []
    for index, (name, quota) in enumerate(QUOTAS.items()):
        for row in rng.permutation(np.flatnonzero((names == name) & split.is_large))[:quota]:
            crop = extract_crops(split.read_image(split.photo_indices[row]), split.boxes[[row]])[0]
            # An overhead camera sees objects at any rotation.
            crops.append(np.rot90(crop, rng.choice(4, p=[0.7, 0.1, 0.1, 0.1])))
            classes.append(index)
    return np.array(crops), np.array(classes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--network", default=FeatureSettings().feature_network)
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    crops, classes = sample_crops(Split.read(arguments.data, "train"), rng)
    network = FeatureNetwork(arguments.network, "auto")
    features = np.vstack([network(batch) for batch in np.array_split(crops, 40)])
    is_held_out = rng.random(len(classes)) < HELD_OUT_RATIO
    projection = fit_projection(features[~is_held_out])
    points = projection(features)
    svm = fit_svm(
        projection,
        points[~is_held_out],
        classes[~is_held_out],
        np.zeros((~is_held_out).sum(), bool),
    )
    is_correct = svm.predict(points[is_held_out]).classes == classes[is_held_out]
    accuracy = is_correct.mean()
    print(f"{len(classes)} seeds; accuracy {accuracy:.1%} on {is_held_out.sum()} held out")
    np.savez_compressed(
        get_seeds_path(arguments.network),
        names=list(QUOTAS),
        points=points.astype(np.float16),
        classes=classes,
        held_out=is_held_out,
        **{get_stored_key(name): array.astype(np.float16) for name, array in asdict(svm).items()},
    )


if __name__ == "__main__":
    main()
