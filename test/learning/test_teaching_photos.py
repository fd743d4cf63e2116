"""The part of a photo that becomes a taught example."""

import cv2
import numpy as np
import pytest

from bio_vision.learning.teaching_photos import make_photo_example


def test_plain_background_is_removed():
    photo = np.full((200, 200, 3), 110, np.uint8)
    photo[80:120, 60:140] = 220
    assert make_photo_example(photo, "part").aspect == pytest.approx(2, rel=0.1)


def test_faint_part_is_retained_on_an_unevenly_lit_background():
    photo = np.tile(np.linspace(80, 140, 200), (200, 1))
    photo[40:160, 80:120] = 195
    photo[40:80, 80:120] = 225
    photo = cv2.cvtColor(photo.astype(np.uint8), cv2.COLOR_GRAY2BGR)
    assert make_photo_example(photo, "part").aspect == pytest.approx(1 / 3, rel=0.15)


def test_crop_keeps_its_framing():
    photo = np.full((100, 100, 3), 110, np.uint8)
    photo[20:80, 5:95] = 220
    assert make_photo_example(photo, "part").aspect == 1
