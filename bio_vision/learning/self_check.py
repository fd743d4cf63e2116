"""Tests the dense detector on a class's own examples, leaving out each in turn."""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle

import cv2
import numpy as np

from bio_vision.core.boxes import compute_iou
from bio_vision.learning.augmentation import (
    MAX_ASPECT_RATIO,
    Variation,
    extract_object,
    render_object,
)
from bio_vision.learning.few_shot_fit import FewShotFitter, load_generic_images
from bio_vision.memory.examples import Example, get_display_name
from bio_vision.vap.classifier.svm import BACKGROUND_CLASS
from bio_vision.vap.few_shot.config import MatchingConfig, SearchConfig
from bio_vision.vap.few_shot.matching import TemplateMatcher
from bio_vision.vap.few_shot.records import SAME_OBJECT_IOU

SCENE_SIZE = (192, 160)
TEST_VARIATION = Variation(60, 4, (0.95, 0.95, 0.95))
MAX_TESTED_COUNT = 10
MIN_RECALL = 0.5
MIN_COVERAGE = 0.3
"""An object that fills less of its box is described mostly by what is behind it."""
MIN_CONTRAST = 6.0
"""The least standard deviation of an object's pixel values."""


def check_examples(label: str, user_examples: Sequence[Example], fitter: FewShotFitter) -> str:
    """Paste each example of `label` into an ordinary photo, and search for it with the others.

    Args:
        user_examples: Those of all classes, since another class may take the match.

    Returns:
        The result for the user. If most searches fail, it has the cause and a remedy.
    """
    examples = [each for each in user_examples if each.label == label]
    if len(examples) < 2:
        return "One photo cannot be checked, and finds only that view: add about four more"
    labels = tuple(dict.fromkeys(each.label for each in user_examples))
    tested, min_score = examples[-MAX_TESTED_COUNT:], SearchConfig().min_score
    match_counts: Counter[str] = Counter()
    for example, photo in zip(tested, cycle(load_generic_images())):
        model = fitter.fit([each for each in user_examples if each is not example], labels)
        scene = cv2.resize(photo, SCENE_SIZE, interpolation=cv2.INTER_AREA)
        image, box = render_object(extract_object(example), TEST_VARIATION, 0, scene)
        match_counts.update(
            "" if match.column == BACKGROUND_CLASS else labels[match.column]
            for match in TemplateMatcher(model, MatchingConfig()).search(
                fitter.extract_map(image), min_score
            )[:1]
            if compute_iou(match.box[None], box[None]) >= SAME_OBJECT_IOU
        )
    hit_count = match_counts.pop(label, 0)
    summary = f"{hit_count} of {len(tested)} photos were found from the others"
    if hit_count >= MIN_RECALL * len(tested):
        return summary
    return f"It will not be found reliably: {summary}. {_diagnose(tested, match_counts)}"


def _diagnose(examples: Sequence[Example], rival_counts: Counter[str]) -> str:
    objects = [extract_object(each) for each in examples]
    if rival_counts:
        name = get_display_name(rival_counts.most_common(1)[0][0])
        return f"It is confused with {name!r}: add photos that show how they differ"
    is_elongated = np.median([abs(np.log(each.aspect)) for each in examples]) > np.log(
        MAX_ASPECT_RATIO
    )
    if is_elongated or np.median([each[..., 3].mean() for each in objects]) < MIN_COVERAGE:
        return "The object is thin, so its box shows mostly background: teach a compact part of it"
    if np.median([each[..., :3].std((0, 1)).max() for each in objects]) < MIN_CONTRAST:
        return "The photos show no pattern or outline: include the object's edges"
    return (
        "The photos are too unlike each other: crop each to the one object, and add views between "
        "them, from the camera itself if possible"
    )
