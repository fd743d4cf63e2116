"""Converts a user's name and photos of an individual to views."""

from collections.abc import Sequence

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Image
from bio_vision.core.boxes import compute_areas
from bio_vision.core.crops import extract_views
from bio_vision.core.errors import InputError
from bio_vision.core.labels import find_class_index
from bio_vision.core.records import Labels
from bio_vision.learning.teaching_photos import compute_object_mask, downscale_photo
from bio_vision.memory.examples import Example, parse_label
from bio_vision.models.detector import Detector, DetectorSettings

MIN_DETECTION_SCORE = 0.5
MIN_AREA_RATIO = 0.1
"""A smaller detection is a detail of a photo that is already cropped, and not its subject."""


def parse_individual_name(name: str, labels: Labels) -> str:
    """Raises InputError for a name that `bio-vision follow` would take for a class or an id."""
    label = parse_label(name)
    if not label or find_class_index(label, labels) is not None:
        raise InputError(f"{name!r} cannot be the name of an individual: it is that of a class")
    if label.isdecimal():
        raise InputError(f"{name!r} cannot be the name of an individual: it is a number")
    return label


def make_photo_views(
    photos: Sequence[Image], name: str, settings: DetectorSettings
) -> list[Example]:
    """A view of each BGR photo's largest detected object, or else of all but its plain background.

    Raises:
        InputError: `name` is invalid, or the detector cannot be loaded.
    """
    detector = None if settings.detector.startswith("topic:") else Detector(settings)
    name = parse_individual_name(name, detector.labels if detector else ())
    return [
        Example(extract_views(photo, _find_subject(photo, detector))[0], name, is_user_labeled=True)
        for photo in map(downscale_photo, photos)
    ]


def _find_subject(photo: Image, detector: Detector | None) -> Array:
    """One xyxy box, as (1, 4)."""
    if detector is not None:
        detections = detector(photo)
        areas = compute_areas(detections.boxes) * (detections.scores.max(1) >= MIN_DETECTION_SCORE)
        if areas.max(initial=0) >= MIN_AREA_RATIO * photo.shape[0] * photo.shape[1]:
            return detections.boxes[[areas.argmax()]]
    left, top, width, height = cv2.boundingRect(compute_object_mask(photo).astype(np.uint8))
    return np.array([[left, top, left + width, top + height]])
