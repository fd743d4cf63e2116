"""Counts co-occurrences in MiniPlaces and COCO, as the seed of the context's matrices.

python -m training.context_counts --data DIR
"""

import argparse
import gzip
import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from bio_vision.core.labels import DATA_DIRECTORY, get_canonical_label, get_scene_names
from bio_vision.vap.context.cooccurrence import SEED_PATH, STORED_KEYS, CooccurrenceCounts
from training.miniplaces import Split


def count_miniplaces(data_directory: Path) -> CooccurrenceCounts:
    train = Split.read(data_directory, "train")
    train = replace(train, names=np.array([get_canonical_label(name) for name in train.names]))
    labels = tuple(np.unique(train.names).tolist())
    return CooccurrenceCounts.from_annotations(
        labels, train.get_class_mask(labels), np.eye(len(get_scene_names()))[train.scenes]
    )


def count_coco(data_directory: Path) -> CooccurrenceCounts:
    # Only the list of class names is read from this file, whose photos are kept for testing.
    classes = json.loads((data_directory / "images" / "coco50" / "instances.json").read_bytes())[
        "categories"
    ]
    labels = tuple(
        get_canonical_label(category["name"])
        for category in sorted(classes, key=lambda category: category["id"])
    )
    with gzip.open(
        data_directory / "priors" / "coco_train2014_classes_per_image.txt.gz", "rt"
    ) as file:
        classes_by_photo = [[int(word) for word in line.split()[1:]] for line in file]
    has_class = np.zeros((len(classes_by_photo), len(labels)), bool)
    for row, columns in zip(has_class, classes_by_photo, strict=True):
        row[columns] = True
    return CooccurrenceCounts.from_annotations(
        labels, has_class, np.zeros((len(classes_by_photo), len(get_scene_names())), bool)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data_directory = parser.parse_args().data
    lines = (data_directory / "priors" / "categories_places365.txt").read_text().splitlines()
    (DATA_DIRECTORY / "scenes.txt").write_text(
        "".join(f"{line.split()[0][len('/a/') :]}\n" for line in lines)
    )
    sources = {"coco": count_coco(data_directory), "miniplaces": count_miniplaces(data_directory)}
    arrays = {
        f"{source}_{STORED_KEYS[name]}": array
        for source, counts in sources.items()
        for name, array in asdict(counts).items()
    }
    np.savez_compressed(SEED_PATH, allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
