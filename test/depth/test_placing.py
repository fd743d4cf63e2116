from dataclasses import replace

import cv2
import numpy as np
import pytest

from bio_vision.core.lens import Lens
from bio_vision.core.records import Track
from bio_vision.depth.placing import place

LENS, SIZE = (400, 500, 159.5, 119.5), (320, 240)
PERSON = Track(7, "person", 0.9, (180, 60, 40, 100))
BODY = np.s_[60:160, 180:220]


def make_room_depth():
    """A wall at 8 m, and a person at 4 m."""
    depth = np.full((240, 320), 8, np.float32)
    depth[BODY] = 4
    return depth


def compute_track_depths(depth, *tracks):
    return [track_3d.position[2] for track_3d in place(tracks or [PERSON], depth, LENS, SIZE)]


@pytest.mark.parametrize("step", [1, 2])
def test_position_and_size_are_in_metres_at_any_resolution_of_depth(step):
    (result,) = place([PERSON], make_room_depth()[::step, ::step], LENS, SIZE)
    assert result.track == PERSON
    assert result.position == pytest.approx([0.4, -0.08, 4])
    assert result.size == pytest.approx([0.4, 0.8, 0])


@pytest.mark.parametrize("invalid_depth", [0, np.nan, np.inf, -np.inf])
def test_invalid_depths_are_ignored_and_too_few_give_no_position(invalid_depth):
    depth = make_room_depth()
    depth[np.random.default_rng(0).random(depth.shape) < 0.4] = invalid_depth
    assert compute_track_depths(depth) == [4]
    depth[64:160, 184:216] = invalid_depth  # Only the wall at the box's edge is measured.
    depth[60:160, 180:220][depth[BODY] == 4] = 8
    assert compute_track_depths(depth) == []


def test_noise_averages_out():
    depth = make_room_depth() * np.random.default_rng(0).normal(1, 0.03, (240, 320)).astype(
        np.float32
    )
    assert compute_track_depths(depth) == pytest.approx([4], rel=0.02)


def test_thin_object_does_not_get_the_background_depth():
    depth = make_room_depth()
    depth[BODY][np.random.default_rng(0).random((100, 40)) < 0.7] = 8
    assert compute_track_depths(depth) == [4]


def test_occluder_in_the_box_center_is_ignored():
    depth = make_room_depth()
    depth[:, 191:209] = 2
    assert compute_track_depths(depth) == [4]


def test_flat_object_on_a_wall_gets_the_wall_depth():
    assert compute_track_depths(np.full((240, 320), 8, np.float32)) == [8]


def test_overlapping_tracks_get_their_own_depths():
    depth = make_room_depth()
    depth[70:150, 165:206] = 3
    assert compute_track_depths(depth, PERSON, Track(8, "person", 0.9, (165, 70, 41, 80))) == [4, 3]


def test_predicted_track_has_no_position():
    assert compute_track_depths(make_room_depth(), replace(PERSON, seen=False)) == []


def test_no_tracks_and_degenerate_boxes_are_handled():
    assert place([], make_room_depth(), LENS, SIZE) == []
    boxes = [(10, 10, 9, 0), (0, 0, 320, 240), (320, 240, 0, 0)]
    result = place([replace(PERSON, box=box) for box in boxes], make_room_depth(), LENS, SIZE)
    assert len(result) == 2
    assert np.isfinite([(*track_3d.position, *track_3d.size) for track_3d in result]).all()


def test_position_accounts_for_lens_distortion():
    lens = Lens(200, 200, 159.5, 119.5, (-0.32, 0.1, 0, 0, 0))
    track = replace(PERSON, box=(270, 10, 40, 60))
    (result,) = place([track], np.full((240, 320), 3, np.float32), lens, SIZE)
    matrix = np.array([[200, 0, 160], [0, 200, 120], [0, 0, 1.0]])
    zero = np.zeros(3)
    pixel, _ = cv2.projectPoints(result.position[None], zero, zero, matrix, lens.distortion)
    assert pixel.ravel() == pytest.approx((290, 40), abs=0.01)


@pytest.mark.filterwarnings("error")
def test_empty_scene_gives_no_warning():
    assert place([], make_room_depth(), LENS, (0, 0)) == []
