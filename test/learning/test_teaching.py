"""The few-shot model and detector, in the simulator."""

from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest

from benchmarks.learning.props import PROPS
from benchmarks.learning.teaching import measure_teaching, render_photos, render_sequence
from bio_vision import Pipeline
from bio_vision.core.boxes import compute_iou
from bio_vision.core.crops import extract_crops
from bio_vision.core.errors import InputError
from bio_vision.core.frame import PreprocessedFrame
from bio_vision.core.records import Observations, TrackTable
from bio_vision.learning.learner import Learner, LearnerSettings
from bio_vision.learning.teaching import Teaching
from bio_vision.learning.teaching_photos import make_photo_example
from bio_vision.memory.contents import Contents
from bio_vision.memory.examples import Example
from bio_vision.settings import load_settings
from bio_vision.sim.cutouts import load_package_photo
from bio_vision.sim.pan_tilt import PanTiltCamera
from bio_vision.vap.attention.detector import ExternalDetector
from bio_vision.vap.few_shot.detector import FewShotDetector
from bio_vision.vap.few_shot.model import MAX_USER_CLASS_COUNT, append_user_slots, assign_user_slots

DETECTOR_LABELS = ("person", "cup", "bowl")
NO_BOXES = np.zeros((0, 4))


def make_few_shot_detector(*example_groups):
    learner = Learner(LearnerSettings(), append_user_slots(DETECTOR_LABELS), lockstep=True)
    for examples in example_groups:
        learner.teach(examples)
    detector = FewShotDetector(LearnerSettings(), DETECTOR_LABELS)
    detector.set_model(learner.poll_update().few_shot_model)
    return detector


def detect_objects(detector, frame, detections=None):
    detector.reset()
    observations = detector.update(
        PreprocessedFrame.from_image(*frame),
        TrackTable.empty(len(detector.labels)),
        NO_BOXES,
        detections,
    )
    if observations is None:
        return [], NO_BOXES
    return [detector.labels[column] for column in observations.scores.argmax(1)], observations.boxes


def test_two_user_classes_are_distinguished_without_false_positives():
    names = ("tea tin", "carton")
    detector = make_few_shot_detector(
        *(
            [make_photo_example(photo, n) for photo in render_photos(PROPS[n], "plain")]
            for n in names
        )
    )
    for name in names:
        (empty, _), (frame, truth) = islice(render_sequence(PROPS[name]), 0, 31, 30)
        assert detect_objects(detector, empty)[0] == []
        labels, boxes = detect_objects(detector, frame)
        assert labels == [name] and compute_iou(boxes, truth) > 0.7


@pytest.mark.parametrize(("name", "labels"), [("Bowl", ["person", "bowl"]), ("", ["person"])])
def test_user_class_overrides_the_detector_only_on_its_object(name, labels):
    camera = PanTiltCamera()
    frame = next(iter(camera))
    corners = {
        track.label: (*track.box[:2], *np.add(track.box[:2], track.box[2:]))
        for track in camera.truth()
    }
    boxes = np.array([corners["person"], corners["cup"]])
    example = Example(
        extract_crops(frame.image, boxes[1:])[0], name, is_user_labeled=True, aspect=1.1
    )
    detected = Observations.from_boxes(boxes, np.eye(3)[:2], (640, 480))
    assert detect_objects(make_few_shot_detector([example]), frame, detected)[0] == labels


def test_object_is_found_on_its_side_and_in_several_copies():
    prop, scene = PROPS["carton"], next(iter(PanTiltCamera())).image
    detector = make_few_shot_detector(
        [make_photo_example(photo, "carton") for photo in render_photos(prop, "plain")]
    )
    scene, first_box = prop.render(scene, np.array([110, 380]), 80, 0.3, 0.3)
    scene, (top, right, bottom, left) = prop.render(
        np.ascontiguousarray(np.rot90(scene)), np.array([110, 100]), 70, 0.3, 0.3
    )
    boxes = np.array([first_box, [640 - left, top, 640 - right, bottom]])
    labels, found = detect_objects(detector, (np.ascontiguousarray(np.rot90(scene, -1)), 0.0))
    assert labels == ["carton"] * 2 and (compute_iou(boxes, found).max(1) > 0.5).all()


def draw_tripod(index):
    photo = np.full((300, 300, 3), 230, np.uint8)
    for x in (60 + 8 * index, 150, 240 - 5 * index):
        cv2.line(photo, (150, 40), (x, 280), (30, 30, 30), 6)
    return photo


def test_self_check_reports_success_or_the_cause_of_failure():
    def prepare_photos(label, photos):
        return Teaching(label, [make_photo_example(photo, label) for photo in photos])

    def check_photos(photos, contents=None):
        return prepare_photos("item", photos).check(contents or Contents(), LearnerSettings())

    cartons = render_photos(PROPS["carton"], "plain")
    assert check_photos(cartons).endswith("5 of 5 photos were found from the others")
    assert "cannot be checked" in check_photos(cartons[:1])
    assert "is thin" in check_photos([draw_tripod(index) for index in range(3)])
    blanks = [np.full((80, 90, 3), level, np.uint8) for level in (120, 130)]
    assert "no pattern" in check_photos(blanks)
    unrelated = [load_package_photo("skimage", f"data/{n}.png") for n in ("coffee", "astronaut")]
    assert "too unlike" in check_photos(unrelated)
    rival = prepare_photos("carton", [photo + 1 for photo in cartons]).apply(Contents())
    assert "confused with 'carton'" in check_photos(cartons[:3], rival)


def test_track_ends_when_the_taught_object_is_removed():
    scene = next(iter(PanTiltCamera())).image
    image, _ = PROPS["carton"].render(scene, np.array([110, 380]), 80, 0.3, 0.3)
    detector = ExternalDetector(DETECTOR_LABELS, lambda: None)
    with Pipeline(load_settings(scene_model=""), detector=detector) as pipeline:
        photos = render_photos(PROPS["carton"], "plain")
        pipeline.learner.teach([make_photo_example(photo, "carton") for photo in photos])
        frames = [pipeline.update(image if n < 10 else scene, n / 10) for n in range(25)]
    assert all(
        [(each.id, each.label) for each in tracks] == [(1, "carton")] for tracks in frames[:10]
    )
    assert not any(frames[20:])


def test_removed_class_keeps_its_slot_until_another_needs_it():
    names = [f"thing {number}" for number in range(MAX_USER_CLASS_COUNT)]
    labels = assign_user_slots(append_user_slots(DETECTOR_LABELS), ["Cup", "old"])
    assert assign_user_slots(labels, ["new"])[3:6] == ("old", "new", "")
    assert sorted(assign_user_slots(labels, names)[3:]) == sorted(names)
    contents, example = (
        Contents(),
        Example(np.zeros((96, 96, 3), np.uint8), "", is_user_labeled=True),
    )
    with pytest.raises(InputError, match="at most 100 classes"):
        for shade, name in enumerate([*names, "one more"]):
            contents = contents.add_user_examples(
                [replace(example, crop=example.crop + shade, label=name)]
            )
    assert len(contents.user_labels) == MAX_USER_CLASS_COUNT


def test_synonym_teaches_and_forgets_the_detectors_class():
    labels = append_user_slots(("person", "couch"))
    assert assign_user_slots(labels, ["Sofa"]) == labels
    example = Example(np.zeros((96, 96, 3), np.uint8), "sofa", is_user_labeled=True)
    assert not Contents().add_user_examples([example]).remove_class("couch").examples


def test_the_pipeline_tracks_a_taught_object_that_stands_and_then_moves():
    recall, precision = measure_teaching("tea tin", "plain", np.s_[30:75])
    assert recall >= 0.9 and precision >= 0.9
