import numpy as np
import pytest

from bio_vision.core.crops import extract_crops
from bio_vision.core.records import Observations, ProposalSource
from bio_vision.sim.pan_tilt import PanTiltCamera
from bio_vision.vap.classifier.features import FeatureSettings
from bio_vision.vap.classifier.stage import Classifier, fuse_scores
from bio_vision.vap.classifier.svm import BACKGROUND_CLASS, SvmPrediction

LABELS = ("person", "car", "dog")


def fuse_with_person_prediction(detector_scores, site_similarity, probability=1.0):
    """The fused scores when the SVM, which has no dog class, predicts a person."""
    person = np.array([[0, 1.0, 0]])
    prediction = SvmPrediction(
        np.zeros(1), np.ones(1), probability * person, np.ones(1), site_similarity * person
    )
    return fuse_scores(
        np.array([detector_scores], np.float32), prediction, np.array([BACKGROUND_CLASS, 0, 1])
    )[0]


def test_seeds_redistribute_scores_only_among_their_own_classes():
    assert fuse_with_person_prediction([0.3, 0.3, 0.2], 0) == pytest.approx([0.375, 0.225, 0.2])


def test_site_match_outweighs_other_classes_unless_its_detector_score_is_zero():
    assert fuse_with_person_prediction([0.1, 0, 0.3], 1) == pytest.approx([0.3, 0, 0.1])
    assert fuse_with_person_prediction([0, 0.9, 0], 1) == pytest.approx([0, 0.9, 0])


def test_svm_score_without_a_detection_grows_with_site_similarity():
    assert [
        fuse_with_person_prediction([0, 0, 0], similarity)[0] for similarity in (0, 1)
    ] == pytest.approx([0.25, 0.8])
    assert fuse_with_person_prediction([0, 0, 0], 1, probability=0.5) == pytest.approx(
        fuse_with_person_prediction([0, 0, 0], 0, probability=0.5)
    )


def test_seeds_separate_person_from_sky_and_box_without_crop_is_unchanged():
    camera = PanTiltCamera()
    image = next(iter(camera)).image
    x, y, width, height = camera.truth()[1].box
    boxes = np.array([[x, y, x + width, y + height], [260, 0, 340, 60], [0, 0, 50, 50]])
    proposals = Observations.from_boxes(
        boxes, np.zeros((3, 3)), (640, 480), source=ProposalSource.MOTION, crop_index=[0, 1, -1]
    )
    detections = Classifier(FeatureSettings(), LABELS).update(
        proposals, extract_crops(image, boxes[:2])
    )
    assert detections.svm_class[:2].tolist() == [0, BACKGROUND_CLASS]
    assert (
        detections.scores[0, 0] > 0.15 > detections.scores[1].max()
        and not detections.scores[2].any()
    )
