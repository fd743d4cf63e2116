import numpy as np
import pytest
from skimage import data

from bio_vision.core.segmentation import segment_object


@pytest.mark.parametrize("color", [(0, 0, 0), (255, 255, 255), (150, 70, 40), (60, 160, 60)])
def test_object_is_separated_from_an_unevenly_lit_background(color):
    shading = np.linspace(0.75, 1, 200)[:, None, None]
    image = (shading * np.full((200, 300, 3), color)).astype(np.uint8)
    expected = np.zeros((200, 300), bool)
    expected[50:150, 100:220] = True
    image[expected] = 40, 110, 220
    assert (segment_object(image) != expected).mean() < 0.02


def test_cluttered_background_gives_no_mask():
    assert segment_object(data.astronaut()) is None
    assert segment_object(np.dstack([data.gravel()] * 3)) is None


@pytest.mark.parametrize("size", [(1, 1), (2, 500), (120, 160)])
def test_background_alone_gives_an_empty_mask(size):
    mask = segment_object(np.full((*size, 3), 90, np.uint8))
    assert mask.shape == size
    assert not mask.any()
