"""Conversions between arrays and sensor_msgs image messages."""

import math

import cv2
import numpy as np
from sensor_msgs.msg import CompressedImage
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header

from bio_vision.core.arrays import Array, Floats, Image
from bio_vision.core.records import CROP_SIZE


def image_to_msg(image: Image | None, header: Header) -> ImageMessage:
    """Encodes an (H, W, 3) image as bgr8. A batch is stacked vertically; None gives zero rows."""
    if image is None:
        return ImageMessage(header=header, encoding="bgr8")
    return array_to_msg(image.reshape(-1, *image.shape[-2:]), "bgr8", header)


def msg_to_image(message: ImageMessage) -> Image | None:
    """The inverse of `image_to_msg`."""
    pixels = np.frombuffer(message.data, np.uint8)
    return pixels.reshape(message.height, message.width, 3) if message.height else None


def msg_to_crops(message: ImageMessage) -> Image:
    return np.frombuffer(message.data, np.uint8).reshape(-1, CROP_SIZE, CROP_SIZE, 3)


def matrix_to_msg(matrix: Floats, header: Header) -> ImageMessage:
    return array_to_msg(matrix.astype(np.float32), "32FC1", header)


def array_to_msg(array: Array, encoding: str, header: Header) -> ImageMessage:
    height, width = array.shape[:2]
    step = math.prod(array.shape[1:]) * array.itemsize
    message = ImageMessage(header=header, height=height, width=width, encoding=encoding, step=step)
    # Assigning to `data` would copy twice, or check each byte in Python.
    message.data.frombytes(array.ravel().view(np.uint8).data)
    return message


def image_to_jpeg_msg(image: Image, quality: int, header: Header) -> CompressedImage:
    """Encodes a BGR image as JPEG, in image_transport's format."""
    message = CompressedImage(header=header, format="bgr8; jpeg compressed bgr8")
    message.data.frombytes(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].data)
    return message
