import math
from itertools import islice

import cv2
import numpy as np
import pytest

from bio_vision.cameras import open_source
from bio_vision.cameras.mount import Pose
from bio_vision.core.errors import InputError
from bio_vision.models.detector import Detector, DetectorSettings
from bio_vision.sim.pan_tilt import Actor, PanTiltCamera, Waypoint


def advance_frames(camera, frame_count):
    return next(islice(camera, frame_count - 1, None)).image


def capture_at_pose(pan_rad, tilt_rad, actors=()):
    camera = PanTiltCamera(actors)
    camera.move(Pose(pan_rad, tilt_rad), 0)
    return camera, advance_frames(camera, 30)


def get_center(track):
    left, top, width, height = track.box
    return np.array([left + width / 2, top + height / 2])


def test_runs_repeat_and_step_simulated_time():
    first, second = (list(islice(open_source("sim"), 30)) for _ in range(2))
    assert [frame.stamp for frame in first] == pytest.approx(np.arange(30) / 30)
    assert first[0].image.shape == (480, 640, 3)
    assert np.array_equal(first[-1].image, second[-1].image)
    assert not np.array_equal(first[0].image, first[-1].image)


def test_mount_follows_its_setpoint_with_servo_lag():
    camera = PanTiltCamera([])
    camera.move(Pose(0.4, -0.2), 1.0)
    advance_frames(camera, 15)
    assert camera.pose()[:2] == pytest.approx(np.multiply((0.4, -0.2), 0.5 - 0.075), abs=1e-3)
    advance_frames(camera, 45)
    assert camera.pose()[:2] == pytest.approx((0.4, -0.2))


def test_move_restarts_from_the_measured_pose_so_resending_it_slows_the_mount():
    camera = PanTiltCamera([])
    for _ in range(15):
        camera.move(Pose(camera.pose().pan_rad + 0.4), 1.0)
        advance_frames(camera, 1)
    assert 0.02 < camera.pose().pan_rad < 0.05


def test_mount_respects_its_speed_and_angle_limits():
    camera = PanTiltCamera([])
    camera.servo_lag_s = 0
    camera.move(Pose(-9, 9), 0)
    advance_frames(camera, 3)
    assert camera.pose()[:2] == pytest.approx((-0.2, 0.2))
    image = advance_frames(camera, 30)
    assert camera.pose()[:2] == pytest.approx((-math.pi / 2, 0.35))
    assert image.max(2).min() > 0, "the view extends beyond the backdrop"
    with pytest.raises(InputError):
        camera.move(Pose(math.nan, 0), 1)


def test_view_matches_a_pinhole_rotated_left_and_down():
    (camera, home_image), (_, moved_image) = capture_at_pose(0, 0), capture_at_pose(0.3, 0.15)
    camera_matrix = np.array([[camera.focal_px, 0, 319.5], [0, camera.focal_px, 239.5], [0, 0, 1]])
    pan, tilt = (cv2.Rodrigues(np.array(axis))[0] for axis in ([0, 0.3, 0], [0.15, 0, 0]))
    expected = cv2.warpPerspective(
        home_image, camera_matrix @ tilt @ pan @ np.linalg.inv(camera_matrix), (640, 480)
    )
    assert cv2.absdiff(expected, moved_image)[20:350, 250:].mean() < 3


@pytest.mark.parametrize("figure", ["astronaut", "admiral", "cat"])
def test_true_box_is_where_the_figure_is_drawn(figure):
    camera, image = capture_at_pose(0.5, -0.1, [Actor(figure, [(0, 0.8)])])
    is_changed = cv2.absdiff(image, capture_at_pose(0.5, -0.1)[1]).max(2) > 12
    assert camera.truth()[0].box == pytest.approx(
        cv2.boundingRect(is_changed.view(np.uint8)), abs=3
    )


def test_zoom_magnifies_a_small_figure_and_adds_detail():
    camera = PanTiltCamera([Actor("cat", [(0, 0)], scale=0.25)])
    wide_image, wide_box = advance_frames(camera, 1), camera.truth()[0].box
    camera.move(Pose(zoom=4), 0)
    zoomed_image, zoomed_box = advance_frames(camera, 30), camera.truth()[0].box
    assert zoomed_box[2] == pytest.approx(4 * wide_box[2], abs=5)
    enlarged = cv2.resize(wide_image[180:300, 240:400], (640, 480))
    assert cv2.absdiff(enlarged, zoomed_image).mean() < 3
    left, top, width, height = map(round, zoomed_box)
    cat_region = np.s_[top : top + height, left : left + width]
    assert (
        cv2.Laplacian(zoomed_image[cat_region], cv2.CV_32F).std()
        > 2 * cv2.Laplacian(enlarged[cat_region], cv2.CV_32F).std()
    )


def test_actor_walks_pauses_and_hides_behind_the_wall():
    camera = PanTiltCamera(
        [Actor("cat", [(0, 0.2), (1, 0), (2, 0), Waypoint(2.5, 0, lowered_ratio=1)])]
    )
    truths = [camera.truth() for _ in islice(camera, 80)]
    assert get_center(truths[0][0])[0] == pytest.approx(
        320 - camera.focal_px * math.tan(0.2), abs=3
    )
    assert get_center(truths[30][0])[0] == pytest.approx(320, abs=2)
    assert truths[30] == truths[59]
    assert truths[-1] == []


def test_actor_outside_the_backdrop_is_not_drawn():
    camera, image = capture_at_pose(
        0, 0, [Actor("motorcycle", [(0, 3.1), (0.5, 2.3), (0.6, -3.1)])]
    )
    assert camera.truth() == []
    assert np.array_equal(image, capture_at_pose(0, 0)[1])


@pytest.mark.parametrize("shape", [(60, 40), (1, 900), (900, 1)])
def test_user_photo_of_any_shape_becomes_an_actor(tmp_path, shape):
    cv2.imwrite(str(tmp_path / "tin.png"), np.full((*shape, 3), (255, 0, 255), np.uint8))
    camera = open_source(f"sim:{tmp_path}/tin.png")
    assert (advance_frames(camera, 1) != advance_frames(open_source("sim"), 1)).any()
    assert camera.truth()[-1].label == "tin"


@pytest.fixture(scope="module")
def detect_labels():
    detector = Detector(DetectorSettings())
    return lambda image: [
        detector.labels[scores.argmax()] for scores in detector(image).scores if scores.max() > 0.5
    ]


def test_detector_finds_all_default_actors(detect_labels):
    camera = PanTiltCamera()
    accessory_labels = ("tie", "spoon")
    labels = [
        label
        for label in detect_labels(advance_frames(camera, 8 * 30))
        if label not in accessory_labels
    ]
    assert sorted(labels) == ["cat", "cup", "dining table", "motorcycle", "person", "person"]
    assert sorted(track.label for track in camera.truth()) == sorted(labels)


@pytest.mark.parametrize("pan_rad", [-1.0, 0, 1.0])
def test_detector_finds_nothing_in_the_backdrop(detect_labels, pan_rad):
    assert detect_labels(capture_at_pose(pan_rad, 0)[1]) == []
