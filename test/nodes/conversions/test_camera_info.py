import numpy as np
import pytest
from sensor_msgs.msg import RegionOfInterest
from std_msgs.msg import Header

from bio_vision.cameras.rotation import get_roll_matrix, rotate_image
from bio_vision.core.lens import Lens
from bio_vision.nodes.conversions.camera_info import (
    build_camera_info,
    get_image_size,
    msg_to_intrinsics,
    rotate_camera_info,
)

IMAGE = np.zeros((481, 641, 3), np.uint8)


def test_uncalibrated_camera_has_a_size_and_no_intrinsics():
    info = build_camera_info(IMAGE, 0, Header())
    assert (get_image_size(info), msg_to_intrinsics(info)) == ((641, 481), None)


def test_intrinsics_and_size_follow_binning_and_roi():
    info = build_camera_info(IMAGE, 500, Header())
    assert msg_to_intrinsics(info) == Lens(500, 500, 320, 240)
    info.binning_x = info.binning_y = 2
    info.roi = RegionOfInterest(x_offset=120, y_offset=40, width=400, height=300)
    assert (get_image_size(info), msg_to_intrinsics(info)) == ((200, 150), Lens(250, 250, 100, 100))


def test_rectified_image_uses_the_projection_matrix():
    info = build_camera_info(IMAGE, 500, Header())
    info.p[:] = [430, 0, 310, 0, 0, 440, 235, 0, 0, 0, 1, 0]
    assert msg_to_intrinsics(info, "topic:/camera/image_rect_color") == Lens(430, 440, 310, 235)
    assert msg_to_intrinsics(info, "topic:/camera/image_raw") == Lens(500, 500, 320, 240)


def test_distortion_applies_to_raw_images_only():
    info = build_camera_info(IMAGE, 500, Header())
    info.distortion_model, info.d = "equidistant", [0.1, 0.0, 0.0, 0.0]
    assert msg_to_intrinsics(info, "image_raw") == Lens(
        500, 500, 320, 240, (0.1, 0, 0, 0), is_fisheye=True
    )
    assert msg_to_intrinsics(info, "image_rect") == Lens(500, 500, 320, 240)


def test_unknown_distortion_model_gives_no_lens():
    info = build_camera_info(IMAGE, 500, Header())
    info.distortion_model, info.d = "double_sphere", [-0.2, 0.6]
    assert msg_to_intrinsics(info) is None


def test_lens_is_scaled_to_a_resized_image():
    info = build_camera_info(IMAGE[:480, :640], 500, Header())
    assert msg_to_intrinsics(info, image_size=(320, 240)) == Lens(250, 250, 159.5, 119.5)


@pytest.mark.parametrize("rotation_deg", [90, 180, 270])
@pytest.mark.parametrize("source", ["image_raw", "image_rect"])
def test_rotated_camera_info_gives_each_pixel_its_rotated_ray(rotation_deg, source):
    info = build_camera_info(IMAGE, 500, Header())
    info.k[4], info.p[2], info.d = 520, 300, [-0.2, 0.05, 0.01, -0.02, 0.0]
    info.roi = RegionOfInterest(x_offset=120, y_offset=40, width=400, height=300)
    mask = np.zeros((300, 400), np.uint8)
    mask[20, 370] = 1
    rotated_mask, rotated = rotate_image(mask, rotation_deg), rotate_camera_info(info, rotation_deg)
    assert get_image_size(rotated) == rotated_mask.shape[::-1]
    ray = msg_to_intrinsics(info, source).unproject((370.5, 20.5))
    rotated_ray = msg_to_intrinsics(rotated, source).unproject(
        np.argwhere(rotated_mask)[0, ::-1] + 0.5
    )
    assert rotated_ray == pytest.approx(get_roll_matrix(rotation_deg)[:2, :2] @ ray)
