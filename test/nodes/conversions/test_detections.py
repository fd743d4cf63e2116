import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from std_msgs.msg import Header
from vision_msgs.msg import VisionClass

from bio_vision.core.records import Observations, TrackTable
from bio_vision.nodes.arrays import record_of, record_to_msg
from bio_vision.nodes.conversions.detections import (
    labels_to_msg,
    msg_to_labels,
    msg_to_observations,
    msg_to_tracks,
    observations_to_msg,
    tracks_to_msg,
)
from test.nodes.test_arrays import DETERMINISTIC, round_trip

LABELS = ("person", "cat", "cup", "traffic light")
BOXES = np.array([[10, 20, 50, 100], [0, 0, 8, 4]], np.float32)
SCORES = np.array([[0.125, 0.5, 0.0625, 0.25], [0, 0, 0, 0]], np.float32)


def make_message():
    observations = Observations.from_boxes(BOXES, SCORES, (640, 480))
    return observations_to_msg(observations, LABELS, Header(frame_id="eye"))


def test_detection_has_its_center_and_top_three_classes_in_order():
    scored, unscored = make_message().detections
    box = scored.bbox
    assert (box.center.position.x, box.center.position.y, box.size_x, box.size_y) == (
        30,
        60,
        40,
        80,
    )
    hypotheses = [
        (result.hypothesis.class_id, result.hypothesis.score) for result in scored.results
    ]
    assert hypotheses == [("cat", 0.5), ("traffic light", 0.25), ("person", 0.125)]
    assert (scored.id, scored.header.frame_id, unscored.results) == ("", "eye", [])


def test_name_is_the_last_result_of_a_track_and_leaves_its_label():
    table = TrackTable.from_columns(
        SCORES[[0, 0]],
        (640, 480),
        boxes=BOXES,
        track_id=[1, 2],
        is_confirmed=True,
        name=["", "Zoë"],
    )
    message = tracks_to_msg(record_of(TrackTable, record_to_msg(table, Header())), LABELS, Header())
    class_ids = [each.results[-1].hypothesis.class_id for each in message.detections]
    assert class_ids == ["person", "name:Zoë"]
    for tracks in (msg_to_tracks(message), table.to_tracks(LABELS)):
        assert [(each.label, each.name) for each in tracks] == [("cat", None), ("cat", "Zoë")]


def test_external_class_ids_are_names_or_indices_and_unknown_ones_are_ignored():
    external = make_message()
    external.detections[0].results[1].hypothesis.class_id = "2"
    external.detections[0].results[2].hypothesis.class_id = "unicorn"
    observations = msg_to_observations(external, LABELS, (640, 480))
    assert observations.boxes.tolist() == BOXES.tolist()
    assert observations.scores.tolist() == [[0, 0.5, 0.25, 0], [0, 0, 0, 0]]


def test_external_boxes_with_zero_size_or_nan_are_dropped():
    external = make_message()
    external.detections[0].bbox.size_y = 0.0
    external.detections[1].bbox.center.position.x = float("nan")
    assert msg_to_observations(external, LABELS, (640, 480)).scores.shape == (0, 4)


def test_rotated_external_box_becomes_its_axis_aligned_bounds():
    external = make_message()
    external.detections[0].bbox.center.theta = np.pi / 2
    assert msg_to_observations(external, LABELS, (640, 480)).boxes[0].tolist() == [-10, 40, 70, 80]


def test_labels_round_trip_without_the_unlabeled_id():
    info = labels_to_msg(LABELS)
    info.class_map.append(VisionClass(class_id=65535, class_name="UNLABELED"))
    assert msg_to_labels(info) == LABELS


# NUL ends a ROS string, and a surrogate is not UTF-8.
LABEL_TUPLES = st.lists(
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1),
    min_size=1,
    max_size=6,
    unique=True,
).map(tuple)
ROW_COUNTS = st.integers(0, 4)


@DETERMINISTIC
@given(LABEL_TUPLES, ROW_COUNTS, st.data())
def test_boxes_labels_and_top_three_scores_round_trip(labels, row_count, data):
    corners = data.draw(arrays(np.float32, (row_count, 2), elements=st.integers(-5000, 5000)))
    sizes = data.draw(arrays(np.float32, (row_count, 2), elements=st.integers(1, 5000)))
    raw_scores = data.draw(
        arrays(np.float32, (row_count, len(labels)), elements=st.integers(0, 16))
    )
    observations = Observations.from_boxes(
        np.hstack([corners, corners + sizes]) / 4, raw_scores / 128, (640, 480)
    )

    names = msg_to_labels(round_trip(labels_to_msg(labels)))
    decoded = msg_to_observations(
        round_trip(observations_to_msg(observations, labels, Header())), names, (640, 480)
    )

    assert names == labels
    np.testing.assert_array_equal(decoded.boxes, observations.boxes)
    np.testing.assert_array_equal(
        np.sort(decoded.scores)[:, -3:], np.sort(observations.scores)[:, -3:]
    )
    assert ((decoded.scores == observations.scores) | (decoded.scores == 0)).all()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@DETERMINISTIC
@given(st.lists(st.floats(), min_size=8, max_size=8))
def test_arbitrary_floats_give_finite_boxes_and_valid_probabilities(numbers):
    external = make_message()
    detection = external.detections[0]
    center, box = detection.bbox.center.position, detection.bbox
    center.x, center.y, box.size_x, box.size_y, box.center.theta, *scores = numbers
    for result, score in zip(detection.results, scores, strict=True):
        result.hypothesis.score = score
    observations = msg_to_observations(round_trip(external), LABELS, (640, 480))
    assert (
        np.isfinite(observations.boxes).all()
        and (observations.boxes[:, 2:] >= observations.boxes[:, :2]).all()
    )
    assert (observations.scores >= 0).all() and (observations.scores.sum(1) <= 1 + 1e-6).all()
