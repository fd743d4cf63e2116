import numpy as np
import pytest

from bio_vision.core.errors import InputError
from bio_vision.core.labels import get_coco_labels
from bio_vision.models.calibration import CALIBRATIONS, MIN_PROBABILITY
from bio_vision.models.detector import Detector, DetectorSettings
from bio_vision.models.nms import apply_nms
from bio_vision.models.preprocessing import compute_input_size


@pytest.fixture(scope="module")
def detector():
    return Detector(DetectorSettings())


def test_default_detector_finds_astronaut(detector, photo):
    for detections in (detector(photo), detector.detect(photo)):
        assert detector.labels[detections.scores[0].argmax()] == "person"
        assert detections.boxes[0] == pytest.approx([20, 15, 365, 510], abs=25)
        assert detections.scores[0].max() > 0.9


def test_default_detector_has_only_trained_classes(detector):
    assert detector.labels == get_coco_labels()


def test_detect_rejects_invalid_input_size(detector, photo):
    with pytest.raises(ValueError, match="500x512"):
        detector.detect(photo[:, :500])


def test_pytorch_checkpoint_is_refused_with_export_command():
    with pytest.raises(InputError, match=r"yolo11n\.pt.*yolo export"):
        Detector(DetectorSettings(detector="yolo11n.pt"))


def test_nms_gives_one_detection_for_each_object():
    rider, rider_again, bicycle = [0, 0, 40, 40], [0, 5, 40, 45], [0, 5, 40, 44]
    car, truck = [100, 0, 140, 40], [101, 0, 140, 40]
    scores = np.array([[0.9, 0], [0.8, 0], [0, 0.7], [0.6, 0], [0, 0.5]])
    boxes, scores = apply_nms(
        np.array([rider, rider_again, bicycle, car, truck], float), scores, 0.7
    )
    assert boxes.tolist() == [rider, bicycle, car]
    assert scores.tolist() == [[0.9, 0], [0, 0.7], [0.6, 0.5]]


@pytest.mark.parametrize("calibration", CALIBRATIONS.values())
def test_calibrated_top_score_is_independent_of_other_classes(calibration):
    midpoint = calibration.midpoint
    raw_scores = np.array(
        [
            [midpoint, 0, 0],
            [midpoint, 0.9 * midpoint, 0.9 * midpoint],
            [0, calibration.min_raw_score, 0],
        ]
    )
    scores = calibration.calibrate_scores(raw_scores)
    expected = [[0.5, 0, 0], [0.5, 0.25, 0.25], [0, MIN_PROBABILITY, 0]]
    assert scores == pytest.approx(np.array(expected), abs=1e-6)


def test_input_size_keeps_aspect_ratio():
    assert compute_input_size(4 / 3, 640 * 480) == (640, 480)
    assert compute_input_size(16 / 9, 640 * 480) == (736, 416)
    assert min(compute_input_size(5000, 640 * 480)) == 32
