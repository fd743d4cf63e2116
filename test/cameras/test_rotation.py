from itertools import islice

import cv2
import numpy as np
import pytest

from bio_vision.cameras import open_source
from bio_vision.cameras.mount import Pose
from bio_vision.cameras.rotation import rotate_source
from bio_vision.core.errors import InputError
from bio_vision.gaze.sightings import compute_bearings
from bio_vision.mounts.settings import MountSettings
from bio_vision.sim.pan_tilt import PanTiltCamera

UPRIGHT = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
def test_rotate_makes_a_turned_camera_upright(tmp_path, rotate):
    cv2.imwrite(str(tmp_path / "1.png"), np.rot90(UPRIGHT, rotate // 90))
    with open_source(str(tmp_path), rotate=rotate) as source:
        (frame,) = source
        assert list(source.files) == [tmp_path / "1.png"]
    assert np.array_equal(frame.image, UPRIGHT)


def test_other_angles_are_rejected():
    with pytest.raises(InputError, match="rotate is 45; expected 0, 90, 180 or 270"):
        open_source("sim", rotate=45)


@pytest.mark.parametrize("rotate", [90, 180, 270])
def test_bearings_of_the_scene_stay_fixed_while_a_rotated_mount_turns(rotate):
    settings = MountSettings(rotate=rotate)
    camera = rotate_source(PanTiltCamera([]), rotate)
    frames, views = iter(camera), []
    for goal in (Pose(0.15, -0.15), Pose(0.3, -0.3)):
        camera.move(goal, 0)
        *_, frame = islice(frames, 30)
        assert camera.pose() == pytest.approx(goal, abs=1e-3)
        views.append((goal, *cv2.SIFT.create(500).detectAndCompute(frame.image, None)))
    matches = cv2.BFMatcher(crossCheck=True).match(views[0][2], views[1][2])
    indices = np.transpose([(match.queryIdx, match.trainIdx) for match in matches])
    center = np.divide(frame.image.shape[1::-1], 2) - 0.5
    before, after = (
        compute_bearings(
            (cv2.KeyPoint.convert(points)[rows] - center) / camera.focal_px,
            pose,
            settings.has_swapped_axes,
        )
        for (pose, points, _), rows in zip(views, indices, strict=True)
    )
    assert np.median(np.linalg.norm(after - before, axis=1)) < 0.002


@pytest.mark.parametrize(("rotate", "expected_ratio"), [(90, 0.5), (180, 2), (270, 0.5)])
def test_anamorphic_pixels_rotate_with_the_image(rotate, expected_ratio):
    camera = PanTiltCamera([])
    camera.pixel_aspect_ratio = 2
    assert rotate_source(camera, rotate).pixel_aspect_ratio == expected_ratio
