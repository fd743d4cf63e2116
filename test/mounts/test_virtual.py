import cv2
import numpy as np
import pytest

from bio_vision.cameras.mount import Pose
from bio_vision.core.errors import InputError
from bio_vision.mounts.factory import open_configured_source
from bio_vision.mounts.settings import MountSettings


@pytest.fixture
def source_image(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)
    image = cv2.resize(noise, (640, 480), interpolation=cv2.INTER_CUBIC)
    for index in range(40):
        cv2.imwrite(str(tmp_path / f"{index}.bmp"), image)
    return image


def read_last_frame(directory, goal, **settings):
    camera = open_configured_source(str(directory), MountSettings(mount="virtual", **settings))
    camera.move(goal, 0)
    return camera, list(camera)[-1].image


def test_window_offset_is_angle_times_focal_length(source_image, tmp_path):
    camera, image = read_last_frame(
        tmp_path, Pose(0.1, 0.05), field_of_view=2 * np.degrees(np.arctan(0.8))
    )
    assert camera.focal_px == pytest.approx(400)
    assert np.array_equal(image, source_image[140:380, 120:440])


def test_window_stays_inside_the_image_when_zoomed(source_image, tmp_path):
    camera, image = read_last_frame(tmp_path, Pose(-3, -3, 2))
    assert camera.window == pytest.approx([480, 0, 640, 120])
    assert cv2.absdiff(image, cv2.resize(source_image[:120, 480:], (320, 240))).mean() < 1


def test_wide_window_is_downscaled_and_zoom_restores_detail(source_image, tmp_path):
    small_window = {"window_share": 1, "window_width": 160}
    downscaled = cv2.resize(source_image, (160, 120), interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(read_last_frame(tmp_path, Pose(), **small_window)[1], downscaled).mean() < 1
    assert np.array_equal(
        read_last_frame(tmp_path, Pose(zoom=4), **small_window)[1], source_image[180:300, 240:400]
    )


def test_simulated_source_with_a_real_mount_is_rejected():
    with pytest.raises(InputError, match="its own mount"):
        open_configured_source("sim", MountSettings(mount="joints"))
