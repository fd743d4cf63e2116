"""Encodes what the page draws."""

import base64
import json
import struct
from typing import Any

import cv2

from bio_vision.core.arrays import Image
from bio_vision.core.frame import downscale_image

MAX_SIDE_PX = 1280
JPEG_QUALITY = 80


def encode_frame(image: Image, overlay: dict[str, Any]) -> bytes:
    """Return a big-endian uint32 length, that much JSON, and a JPEG that may be downscaled.

    The JSON is `overlay`, and the `size` of `image`, in whose pixels all boxes are.
    """
    text = json.dumps(overlay | {"size": image.shape[1::-1]}).encode()
    return struct.pack(">I", len(text)) + text + _encode_jpeg(image)


def encode_data_url(image: Image) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(_encode_jpeg(image)).decode()}"


def _encode_jpeg(image: Image) -> bytes:
    image = downscale_image(image, min(1, MAX_SIDE_PX / max(image.shape[:2])))
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
