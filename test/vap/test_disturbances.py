"""Nothing is learned from a light switch, a covered lens or rain."""

import cv2
import numpy as np
import pytest
from skimage.data import astronaut, coffee

from bio_vision.learning.learner import Learner
from bio_vision.settings import Settings
from bio_vision.vap.attention.detector import ExternalDetector
from bio_vision.vap.attention.stage import Attention
from bio_vision.vap.classifier.stage import Classifier
from bio_vision.vap.tracker.stage import ObjectFileTracker

RATE_HZ = 10
ROOM = cv2.resize(coffee(), (320, 240))
PERSON = cv2.resize(astronaut()[:, 50:350, ::-1], (40, 90))
UNDISTURBED_S, DISTURBANCE_S = 2, 4


def darken_image(image, rng):
    return cv2.add(image // 25, rng.integers(0, 4, image.shape, np.uint8))


def cover_lens(image, rng):
    return rng.integers(88, 94, image.shape, np.uint8)


def add_flicker(image, rng):
    return cv2.convertScaleAbs(image, alpha=rng.choice([0.05, 8]))


def add_rain(image, rng):
    for x, y in rng.integers(0, (318, 216), (60, 2)):
        image[y : y + 24, x : x + 2] = 250
    return image


def mine_labels(disturbance, person_duration_s):
    """The labels of the examples from before the disturbance, and of those from during it."""
    settings, requests, rng = Settings(refit_examples=999), [], np.random.default_rng(0)
    detector = ExternalDetector(("person", "car"), lambda: requests.append(True))
    attention = Attention(settings, True, detector)
    classifier, tracker = (
        stage(settings, attention.labels) for stage in (Classifier, ObjectFileTracker)
    )
    learner, tracks, undisturbed_crops = Learner(settings, attention.labels, True), None, set()
    for stamp in np.arange(0, UNDISTURBED_S + DISTURBANCE_S, 1 / RATE_HZ):
        image, x = ROOM.copy(), int(20 + 40 * stamp)
        if stamp < person_duration_s:
            image[100:190, x : x + 40] = PERSON
        image = image if stamp < UNDISTURBED_S else disturbance(image, rng)
        attention_output = attention.update(image, stamp, tracks)
        detections = classifier.update(attention_output.proposals, attention_output.crops)
        tracks = tracker.update(detections, stamp)
        learner.update(detections, attention_output.crops, tracks, stamp)
        undisturbed_crops |= {
            crop.tobytes() for crop in attention_output.crops if stamp < UNDISTURBED_S
        }
        if requests:
            count = int(stamp < min(UNDISTURBED_S, person_duration_s))
            boxes, scores = np.float32([[x, 100, x + 40, 190]]), np.float32([[0.99, 0]])
            detector.add_detections(stamp, boxes[:count], scores[:count])
            requests.clear()
    examples = learner.contents.examples
    return (
        [
            example.label
            for example in examples
            if (example.crop.tobytes() in undisturbed_crops) == is_before
        ]
        for is_before in (1, 0)
    )


@pytest.mark.parametrize("disturbance", [darken_image, cover_lens, add_flicker])
def test_person_is_mined_only_before_the_disturbance(disturbance):
    before, during = mine_labels(disturbance, person_duration_s=np.inf)
    assert "person" in before and not during


@pytest.mark.parametrize("person_duration_s", [0, UNDISTURBED_S])
def test_rain_is_mined_neither_as_an_object_nor_as_background(person_duration_s):
    before, during = mine_labels(add_rain, person_duration_s)
    assert ("person" in before) == bool(person_duration_s) and not during
