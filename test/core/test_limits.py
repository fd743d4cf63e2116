import struct
import zlib

import cv2
import numpy as np
import pytest
from sensor_msgs.msg import CompressedImage

from bio_vision.cameras import open_source
from bio_vision.cameras.encodings import ImageDecoder
from bio_vision.core.errors import InputError
from bio_vision.core.limits import check_image_size


def make_png_with_header_size(width, height):
    """The pixel data is 1x1, so only a check of the header can report the size."""
    data = cv2.imencode(".png", np.zeros((1, 1, 3), np.uint8))[1].tobytes()
    chunk = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:]


@pytest.mark.parametrize("size", [(7680, 4320), (12_000, 9000), (16_382, 3628)])
def test_8k_video_a_large_photo_and_a_panorama_are_within_the_limit(size):
    check_image_size(*size)
    with pytest.raises(InputError):
        check_image_size(3 * size[0], 3 * size[1])


@pytest.mark.parametrize("size", [(16_385, 8), (13_000, 13_000), (100_000, 100_000)])
def test_a_picture_that_is_too_large_is_refused_before_it_is_decoded(tmp_path, size):
    (tmp_path / "huge.png").write_bytes(make_png_with_header_size(*size))
    with pytest.raises(InputError, match=r"huge.png: .*16384 pixels a side and 160 megapixels"):
        open_source(str(tmp_path / "huge.png"))
    with pytest.raises(InputError, match="160 megapixels"):
        ImageDecoder()(CompressedImage(format="png", data=make_png_with_header_size(*size)))


def test_a_video_that_is_too_large_is_refused_on_opening(tmp_path):
    frame = cv2.imencode(".jpg", np.zeros((16, 16_400, 3), np.uint8))[1].tobytes()
    (tmp_path / "wide.mjpeg").write_bytes(2 * frame)
    with pytest.raises(InputError, match=r"wide.mjpeg: the image is 16400x16, but the limit"):
        open_source(str(tmp_path / "wide.mjpeg"))
