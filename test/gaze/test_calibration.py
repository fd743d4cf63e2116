import math
from collections import deque

import numpy as np
import pytest
import yaml

from bio_vision.cameras.mount import Pose
from bio_vision.cameras.source import Frame
from bio_vision.cli.main import main
from bio_vision.core.errors import InputError
from bio_vision.gaze.calibration import calibrate_mount
from bio_vision.gaze.settings import GazeSettings
from bio_vision.mounts.factory import ScaledMount
from bio_vision.mounts.settings import MountSettings
from bio_vision.sim.pan_tilt import PanTiltCamera

TRUE_FOV_DEG = math.degrees(2 * math.atan(320 / 560))


def delay_frames(camera, frame_count):
    images = deque(maxlen=frame_count + 1)
    for image, stamp in camera:
        images.append(image)
        yield Frame(images[0], stamp)


def test_reversed_mount_with_wrong_scales_and_late_images_is_measured():
    camera = PanTiltCamera()
    camera.rate_hz = 10
    camera.move(Pose(0.1, 0.15), 0)
    miscalibrated_mount = ScaledMount(camera, MountSettings(pan_scale=-1.25, tilt_scale=0.8))
    measured = calibrate_mount(
        delay_frames(camera, 3), miscalibrated_mount, MountSettings(field_of_view=45)
    )
    assert measured["field_of_view"] == pytest.approx(TRUE_FOV_DEG, rel=0.03)
    assert (measured["pan_scale"], measured["tilt_scale"]) == pytest.approx((-0.8, 1.25), rel=0.03)
    assert (measured["camera_delay_s"], measured["mount_delay_s"]) == pytest.approx(
        (0.3, camera.servo_lag_s), abs=0.03
    )
    assert camera.pose() == pytest.approx((0.1, 0.15, 1))


def test_command_prints_valid_settings(capsys):
    assert main(["calibrate", "sim"]) == 0
    measured = yaml.safe_load(capsys.readouterr().out)
    assert GazeSettings(**measured).field_of_view == pytest.approx(TRUE_FOV_DEG, rel=0.03)


def test_textureless_scene_is_rejected_before_any_move():
    camera = PanTiltCamera([])
    camera.move = None
    frames = (Frame(np.zeros((48, 64, 3), np.uint8), index / 10) for index in range(999))
    with pytest.raises(InputError, match="too little detail"):
        calibrate_mount(frames, camera, MountSettings())


def test_images_from_another_camera_are_rejected():
    camera = PanTiltCamera([])
    static_image = next(iter(camera)).image
    camera.rate_hz = 5
    with pytest.raises(InputError, match="image did not move"):
        calibrate_mount(
            (Frame(static_image, stamp) for _, stamp in camera), camera, MountSettings()
        )
