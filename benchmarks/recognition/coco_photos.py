"""The labelled objects of the coco50 photos."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bio_vision.cameras.photos import read_photo
from bio_vision.core.arrays import Array, Image

MIN_SIDE_PX = 24


@dataclass(frozen=True)
class Photo:
    image: Image
    boxes: Array
    names: Array


def load_coco_photos(data_directory: Path) -> list[Photo]:
    """Load the photos, without crowd annotations and objects under MIN_SIDE_PX."""
    directory = data_directory / "images" / "coco50"
    coco = json.loads((directory / "instances.json").read_bytes())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    photos = []
    for image in coco["images"]:
        annotations = [
            annotation
            for annotation in coco["annotations"]
            if annotation["image_id"] == image["id"]
            and not annotation["iscrowd"]
            and min(annotation["bbox"][2:]) >= MIN_SIDE_PX
        ]
        if annotations:
            boxes = np.array([annotation["bbox"] for annotation in annotations])
            boxes[:, 2:] += boxes[:, :2]
            labels = np.array([names[annotation["category_id"]] for annotation in annotations])
            photos.append(Photo(read_photo(directory / image["file_name"]), boxes, labels))
    return photos
