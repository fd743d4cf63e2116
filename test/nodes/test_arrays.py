from dataclasses import astuple, dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from rclpy.serialization import deserialize_message, serialize_message
from rosbags.image import message_to_cvimage
from std_msgs.msg import Header

from bio_vision.core.errors import InputError
from bio_vision.core.records import CROP_SIZE
from bio_vision.nodes.arrays import record_of, record_to_msg
from bio_vision.nodes.conversions.images import image_to_msg, msg_to_crops, msg_to_image
from bio_vision.nodes.conversions.stamps import seconds_to_stamp, stamp_to_seconds

ANY_ARRAY = arrays(
    st.sampled_from([np.float32, np.int64, np.bool_]), array_shapes(min_dims=0, min_side=0)
)
DETERMINISTIC = settings(derandomize=True, deadline=None)


@dataclass
class Pair:
    first: np.ndarray
    second: np.ndarray


def round_trip(message):
    return deserialize_message(serialize_message(message), type(message))


@DETERMINISTIC
@given(ANY_ARRAY, ANY_ARRAY)
def test_record_round_trips(first, second):
    decoded = record_of(Pair, round_trip(record_to_msg(Pair(first, second), Header())))
    for actual, expected in zip(astuple(decoded), (first, second), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_record_fields_are_readable_by_name():
    message = round_trip(record_to_msg(Pair(np.array([2**40 + 1]), np.array(True)), Header()))
    assert {name: value.tolist() for name, value in record_of(dict, message).items()} == {
        "first": [2**40 + 1],
        "second": True,
    }


def test_record_of_another_version_is_refused(monkeypatch):
    message = record_to_msg(Pair(np.zeros(1), np.zeros(1)), Header())
    monkeypatch.setattr("bio_vision.nodes.arrays.RECORD_VERSION", 2)
    with pytest.raises(InputError, match="version is 1; expected 2"):
        record_of(Pair, message)


def test_none_round_trips():
    assert record_of(Pair, round_trip(record_to_msg(None, Header()))) is None
    assert msg_to_image(round_trip(image_to_msg(None, Header()))) is None


@pytest.mark.parametrize("count", [0, 3])
def test_crops_round_trip(count):
    crops = np.random.default_rng(0).integers(0, 256, (count, CROP_SIZE, CROP_SIZE, 3), np.uint8)
    np.testing.assert_array_equal(
        msg_to_crops(round_trip(image_to_msg(crops, Header()))), crops, strict=True
    )


def test_rosbags_decodes_a_non_contiguous_image():
    image = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)[2:, ::-2]
    assert np.array_equal(
        message_to_cvimage(round_trip(image_to_msg(image, Header())), "bgr8"), image
    )


@DETERMINISTIC
@given(st.floats(0, 1e6))
def test_stamp_round_trips_to_nine_decimals(time_s):
    assert stamp_to_seconds(seconds_to_stamp(time_s)) == round(time_s, 9)
