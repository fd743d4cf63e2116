import cv2
import numpy as np
import pytest

from bio_vision.asm3d.model.glimpse import extract_glimpses, image_to_view


@pytest.mark.parametrize("channels", [1, 3])
def test_glimpse_is_the_three_central_windows_of_its_view(channels):
    views = np.random.default_rng(0).integers(256, size=(250, 75, 100, channels), dtype=np.uint8)
    glimpses = extract_glimpses(views)
    assert glimpses.shape == (250, 16, 16, 3 * channels)
    for view, glimpse in zip(views, glimpses, strict=True):
        crops = view[29:45, 42:58], view[21:53, 34:66], view[12:62, 25:75]
        expected = np.dstack(
            [cv2.resize(crop, (16, 16), interpolation=cv2.INTER_AREA) for crop in crops]
        )
        assert np.abs(glimpse.astype(int) - expected).max() <= 1


def test_a_larger_or_wider_camera_gives_the_same_glimpse():
    view = np.random.default_rng(0).integers(256, size=(75, 100, 1), dtype=np.uint8)
    image = np.pad(view, [(0, 0), (20, 20), (0, 0)]).repeat(4, 0).repeat(4, 1).repeat(3, 2)
    assert np.array_equal(
        extract_glimpses(image_to_view(image, 1)[None]), extract_glimpses(view[None])
    )
