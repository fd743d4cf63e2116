"""Reads MiniPlaces: small photos, each with a scene and labelled boxes."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Image
from bio_vision.core.boxes import boxes_to_slices, compute_sizes
from bio_vision.core.labels import get_scene_names
from bio_vision.core.records import CROP_SIZE, Labels

MIN_SIDE_PX = 12
PLACES365_NAMES = {
    "abbey": "church/outdoor",
    "monastery/outdoor": "church/outdoor",
    "temple/east_asia": "temple/asia",
    "track/outdoor": "athletic_field/outdoor",
}


@dataclass(frozen=True)
class Split:
    paths: list[Path]
    scenes: Array
    """Each photo's index in `get_scene_names()`."""
    photo_indices: Array
    """The photo index of each object. `names` and `boxes` also have a row for each object."""
    names: Array
    boxes: Array

    @classmethod
    def read(cls, data_directory: Path, split: str) -> "Split":
        directory = data_directory / "images" / "miniplaces"
        coco = json.loads((directory / f"{split}.json").read_bytes())
        index_by_image_id = {image["id"]: row for row, image in enumerate(coco["images"])}
        names = {category["id"]: category["name"] for category in coco["categories"]}
        scenes = [PLACES365_NAMES.get(image["scene"], image["scene"]) for image in coco["images"]]
        boxes = np.array([box["bbox"] for box in coco["annotations"]], np.float32)
        boxes[:, 2:] += boxes[:, :2]
        return cls(
            [directory / image["file_name"] for image in coco["images"]],
            np.array([get_scene_names().index(scene) for scene in scenes]),
            np.array([index_by_image_id[box["image_id"]] for box in coco["annotations"]]),
            np.array([names[box["category_id"]] for box in coco["annotations"]]),
            boxes,
        )

    @property
    def is_large(self) -> Array:
        return compute_sizes(self.boxes).min(1) >= MIN_SIDE_PX

    def get_class_mask(self, labels: Labels) -> Array:
        """Photos x labels: whether the photo has an object of that class."""
        has_class = np.zeros((len(self.paths), len(labels)), bool)
        object_indices, columns = np.nonzero(self.names[:, None] == np.array(labels))
        has_class[self.photo_indices[object_indices], columns] = True
        return has_class

    def read_image(self, photo_index: int) -> Image:
        return cv2.imdecode(np.fromfile(self.paths[photo_index], np.uint8), cv2.IMREAD_COLOR)  # type: ignore[return-value]

    def read_crops(self, object_indices: Array) -> Image:
        crops = np.empty((len(object_indices), CROP_SIZE, CROP_SIZE, 3), np.uint8)
        for photo_index in np.unique(self.photo_indices[object_indices]):
            image, rows = (
                self.read_image(photo_index),
                np.flatnonzero(self.photo_indices[object_indices] == photo_index),
            )
            windows = boxes_to_slices(
                self.boxes[object_indices[rows]], (image.shape[1], image.shape[0])
            )
            crops[rows] = [cv2.resize(image[window], (CROP_SIZE, CROP_SIZE)) for window in windows]
        return crops
