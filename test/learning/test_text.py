"""Classes that are taught by text, with the real SigLIP model."""

from functools import partial

import cv2
import numpy as np
import pytest

from bio_vision.cli.main import main
from bio_vision.core.boxes import compute_iou
from bio_vision.core.crops import extract_crops
from bio_vision.core.errors import InputError
from bio_vision.core.frame import PreprocessedFrame
from bio_vision.core.labels import parse_class_indices
from bio_vision.core.records import Observations, TrackTable
from bio_vision.learning.learner import Learner, LearnerSettings
from bio_vision.memory.report import read_current_contents
from bio_vision.models.image_text import ImageEncoder
from bio_vision.sim.cutouts import load_package_photo
from bio_vision.vap.few_shot.config import TextConfig
from bio_vision.vap.few_shot.detector import FewShotDetector
from bio_vision.vap.few_shot.model import append_user_slots

DETECTOR_LABELS = ("person", "cup", "dog")
ESPRESSO_BOX, CAT_BOX = np.array([[40, 60, 250, 200]]), np.array([[340, 160, 550, 300]])
NO_BOXES = np.zeros((0, 4))
TEXT = "a cup of espresso"


@pytest.fixture(scope="module")
def model():
    learner = Learner(LearnerSettings(), append_user_slots(DETECTOR_LABELS), lockstep=True)
    learner.teach_text("espresso", TEXT)
    return learner.poll_update().few_shot_model


@pytest.fixture
def detector(model):
    detector = FewShotDetector(LearnerSettings(), DETECTOR_LABELS)
    detector.set_model(model)
    return detector


def render_frame(stamp, has_espresso=True):
    image = np.full((360, 600, 3), 235, np.uint8)
    photos = [("chelsea", CAT_BOX), ("coffee", ESPRESSO_BOX)][: 1 + has_espresso]
    for name, [[left, top, right, bottom]] in photos:
        photo = load_package_photo("skimage", f"data/{name}.png")
        image[top:bottom, left:right] = cv2.resize(photo, (210, 140), interpolation=cv2.INTER_AREA)
    return PreprocessedFrame.from_image(image, stamp)


def get_labels(detector, observations):
    return [detector.labels[column] for column in observations.scores.argmax(1)]


@pytest.mark.parametrize("score", [0.95, 0.06])
def test_text_renames_a_strong_or_weak_detection_and_no_other_object(detector, score):
    scores = [[0, score, 0], [0, 0, 0.9]]
    detected = Observations.from_boxes(np.vstack([ESPRESSO_BOX, CAT_BOX]), scores, (600, 360))
    tracks = TrackTable.empty(len(detector.labels))
    result = detector.update(render_frame(0), tracks, NO_BOXES, detected)
    assert get_labels(detector, result) == ["dog", "espresso"] and result.scores.max(1)[1] > 0.8


def test_undetected_object_is_named_once_and_loses_the_name_when_removed(detector, monkeypatch):
    calls, embed = [], ImageEncoder.__call__
    monkeypatch.setattr(
        ImageEncoder, "__call__", lambda *arguments: calls.append(1) or embed(*arguments)
    )
    result = detector.update(
        render_frame(0), TrackTable.empty(len(detector.labels)), NO_BOXES, None
    )
    assert get_labels(detector, result) == ["espresso"]
    assert compute_iou(result.boxes, ESPRESSO_BOX) > 0.7
    tracks = TrackTable.from_columns(
        result.scores, boxes=result.boxes, track_id=1, is_active=True, is_confirmed=True
    )
    call_count = len(calls)
    for stamp in (1, 2, 3):
        result = detector.update(render_frame(stamp), tracks, NO_BOXES, None)
        assert get_labels(detector, result) == ["espresso"]
    assert len(calls) == call_count
    assert detector.update(render_frame(4, has_espresso=False), tracks, NO_BOXES, None) is None


def make_tracks(detector, boxes):
    scores = np.zeros((len(boxes), len(detector.labels)))
    scores[:, 1] = 0.9
    track_ids = 1 + np.arange(len(boxes))
    return TrackTable.from_columns(
        scores, boxes=boxes, track_id=track_ids, is_active=True, is_confirmed=True
    )


def make_limited_detector(model, monkeypatch, call_count):
    """A detector with a budget of `call_count` SigLIP calls in total."""
    config = partial(TextConfig, burst_call_count=call_count, calls_per_frame=0)
    monkeypatch.setattr("bio_vision.vap.few_shot.text_naming.TextConfig", config)
    detector = FewShotDetector(LearnerSettings(), DETECTOR_LABELS)
    detector.set_model(model)
    return detector


def mine_static_track(learner, box, score):
    """Give `learner` two frames of a static track on `box`, of the class espresso."""
    crops = extract_crops(render_frame(0).image, box)
    scores = score * np.eye(len(learner.labels))[[learner.labels.index("espresso")]]
    observations = Observations.from_boxes(box, scores, (600, 360), crop_index=0)
    tracks = TrackTable.from_columns(
        scores, boxes=box, track_id=1, is_confirmed=True, detector_score=score, crop_index=0
    )
    for stamp in (0, 1):
        learner.update(observations, crops, tracks, stamp)


def learn_text_model(memory, box):
    """The model of a second run, after the first has mined `box` as espresso."""
    settings, labels = LearnerSettings(memory=str(memory)), append_user_slots(DETECTOR_LABELS)
    learner = Learner(settings, labels, lockstep=True)
    learner.teach_text("espresso", TEXT)
    mine_static_track(learner, box, 0.95)
    learner.close()
    learner = Learner(settings, labels, lockstep=True)
    model = learner.poll_update().few_shot_model
    learner.close()
    return model


def test_similar_object_is_named_from_an_earlier_one_without_siglip(model, monkeypatch):
    detector = make_limited_detector(model, monkeypatch, call_count=1)
    image, boxes = render_frame(0).image, np.vstack([ESPRESSO_BOX, CAT_BOX, [40, 212, 250, 352]])
    image[212:352, 40:250] = image[60:200, 40:250][:, ::-1]
    for stamp in range(4):
        frame = PreprocessedFrame.from_image(image, stamp / 2)
        result = detector.update(frame, make_tracks(detector, boxes), NO_BOXES, None)
    assert sorted(result.track_id) == [1, 3] and get_labels(detector, result) == ["espresso"] * 2
    assert result.scores.max(1).min() == pytest.approx(TextConfig.example_probability)


def test_mined_examples_name_an_object_after_a_restart_without_siglip(tmp_path, monkeypatch):
    detector = make_limited_detector(learn_text_model(tmp_path, ESPRESSO_BOX), monkeypatch, 0)
    tracks = make_tracks(detector, np.vstack([CAT_BOX, ESPRESSO_BOX]))
    for stamp in range(3):
        result = detector.update(render_frame(stamp / 2), tracks, NO_BOXES, None)
    assert result.track_id.tolist() == [2] and get_labels(detector, result) == ["espresso"]


def test_siglip_overrides_a_wrong_example(tmp_path, monkeypatch):
    detector = make_limited_detector(learn_text_model(tmp_path, CAT_BOX), monkeypatch, 1)
    tracks, namer = make_tracks(detector, CAT_BOX), detector._text_namer
    namer._tokens = 0
    assert detector.update(render_frame(0, has_espresso=False), tracks, NO_BOXES, None)
    namer._tokens = 1
    assert detector.update(render_frame(1, has_espresso=False), tracks, NO_BOXES, None) is None


@pytest.mark.parametrize(
    ("score", "text", "example_count"),
    [(0.95, TEXT, 1), (TextConfig.example_probability, TEXT, 0), (0.95, "a mug", 0)],
    ids=["named by SigLIP", "named by an example", "text replaced"],
)
def test_examples_come_only_from_siglip_under_the_current_text(score, text, example_count):
    learner = Learner(LearnerSettings(), append_user_slots(DETECTOR_LABELS), lockstep=True)
    learner.teach_text("espresso", TEXT)
    mine_static_track(learner, ESPRESSO_BOX, score)
    assert len(learner.contents.add_text("espresso", text).examples) == example_count


def test_part_of_a_named_object_is_not_reported(detector):
    tracks = make_tracks(detector, np.vstack([ESPRESSO_BOX, [70, 62, 220, 185]]))
    tracks.is_active[1] = False
    detector.update(render_frame(0), tracks, NO_BOXES, None)
    tracks.is_active[1] = True
    for stamp in (1, 2):
        result = detector.update(render_frame(stamp), tracks, NO_BOXES, None)
    assert result.track_id.tolist() == [1]


def test_sliver_at_the_border_is_not_reported(detector):
    assert detector.update(render_frame(0), make_tracks(detector, ESPRESSO_BOX), NO_BOXES, None)
    leaving = make_tracks(detector, ESPRESSO_BOX - [200, 0, 200, 0])
    assert detector.update(render_frame(0.1), leaving, NO_BOXES, None) is None


def test_command_stores_the_text_unless_it_or_the_model_is_invalid(model, tmp_path, capsys):
    memory, config = tmp_path / "memory", tmp_path / "settings.yaml"
    command = ["teach", "espresso", "--memory", str(memory), "--text"]
    assert main([*command, TEXT]) == 0
    assert main([*command, " "]) == 2
    config.write_text(f"text_model: {tmp_path}")
    assert main([*command, "a mug", "--config", str(config)]) == 2
    assert "cannot load the text model" in capsys.readouterr().err
    assert read_current_contents(memory).texts == {"espresso": TEXT}


def test_unknown_class_error_shows_the_teach_command():
    with pytest.raises(InputError, match="bio-vision teach pineapple --text 'a pineapple'"):
        parse_class_indices("pineapple", DETECTOR_LABELS)
