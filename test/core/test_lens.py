import cv2
import numpy as np
import pytest

from bio_vision.core.lens import Lens

MATRIX = np.array([[380, 0, 322], [0, 390, 236], [0, 0, 1.0]])
RAYS = np.mgrid[-1.2:1.2:7j, -0.9:0.9:5j].reshape(2, -1).T


@pytest.mark.parametrize(
    ("distortion", "is_fisheye"),
    [
        ((-0.32, 0.1, 0.002, -0.003, 0.0), False),
        ((0.5, -2.7, 0.001, -0.0002, 1.6, 0.38, -2.5, 1.5), False),
        ((-0.01, 0.05, -0.04, 0.008), True),
        ((0.0, 0.0, 0.0, 0.0), True),
    ],
    ids=["plumb_bob", "rational_polynomial", "equidistant", "ideal equidistant"],
)
def test_projection_matches_opencv_and_unprojection_inverts_it(distortion, is_fisheye):
    lens = Lens(380, 390, 322, 236, distortion, is_fisheye)
    project = cv2.fisheye.projectPoints if is_fisheye else cv2.projectPoints
    points = np.column_stack([RAYS, np.ones(len(RAYS))])[None]
    expected, _ = project(points, np.zeros(3), np.zeros(3), MATRIX, np.array(distortion))
    pixels = expected.reshape(-1, 2) + 0.5
    assert lens.project(RAYS) == pytest.approx(pixels, abs=1e-4)
    assert lens.unproject(pixels) == pytest.approx(RAYS, abs=1e-4)


@pytest.mark.filterwarnings("error")
def test_pixel_outside_the_calibrated_range_gets_a_finite_ray_on_its_side():
    x, y = Lens(300, 300, 320, 240, (-0.5,)).unproject((640, 480))
    assert 0 < y < x < 2
