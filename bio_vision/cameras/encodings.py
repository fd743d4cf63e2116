"""Decodes sensor_msgs images to BGR, and depth images to metres."""

import re
import struct
from typing import Any

import cv2
import numpy as np
from rosbags.image.image import ImageError, convert_color, to_cvtype

from bio_vision.cameras.intensity import IntensityScaler
from bio_vision.cameras.photos import decode_image
from bio_vision.core.arrays import Array, Floats, Image
from bio_vision.core.errors import InputError
from bio_vision.core.limits import check_image_size

type Message = Any
"""A sensor_msgs Image or CompressedImage, from rclpy or from a bag."""

# Generic encodings such as 8UC3 state no channel order, so OpenCV's is assumed.
ENCODING_ALIASES = {
    f"{bits}UC{channel_count}": f"{color_format}{bits}"
    for bits in (8, 16)
    for channel_count, color_format in {1: "mono", 3: "bgr", 4: "bgra"}.items()
}
PLANAR_ENCODINGS = ("nv12", "nv21")
DEPTH_UNITS_M = {"16UC1": 0.001, "mono16": 0.001, "32FC1": 1.0}
TRANSPORT_FORMAT = re.compile(r"(?P<raw>\w+); \w+ compressed ?(?P<stored>\w*)")
DEPTH_FORMAT = re.compile(r"(?P<raw>\w+); compressedDepth( png)?")
DEPTH_HEADER = struct.Struct("<4x2f")
"""The two constants by which compressed_depth_image_transport stores metres as their inverse."""


class ImageDecoder:
    """Decodes the frames of one camera."""

    def __init__(self) -> None:
        self._scaler = IntensityScaler()

    def __call__(self, message: Message) -> Image:
        """Return (H, W, 3) uint8 BGR. Raises InputError for an unsupported or damaged frame."""
        if hasattr(message, "format"):
            return self._convert_to_bgr(*_decompress_image(message))
        encoding = ENCODING_ALIASES.get(message.encoding, message.encoding)
        try:
            if encoding == "nv24":
                image = self._convert_to_bgr(_convert_nv24_to_yuyv(message), "yuv422_yuy2")
            else:
                image = self._convert_to_bgr(_view_pixels(message, encoding), encoding)
        except ImageError:
            raise InputError(f"the encoding {message.encoding!r} is not supported") from None
        return np.ascontiguousarray(image[:, : message.width])

    def _convert_to_bgr(self, pixels: Array, encoding: str) -> Image:
        if encoding.endswith("16"):
            pixels = self._scaler.convert_to_uint8(pixels)
            encoding = encoding.removesuffix("16") + "8"
        try:
            return convert_color(pixels, encoding, "bgr8")
        except cv2.error:
            row_count, width = pixels.shape[:2]
            raise InputError(f"{row_count} rows of {width} pixels cannot be {encoding}") from None


def is_depth_image(message: Message, topic: str) -> bool:
    """16-bit gray is also what thermal cameras publish, so for it the topic's name decides."""
    encoding = message.format if hasattr(message, "format") else message.encoding
    if encoding.startswith("32FC1") or "compressedDepth" in encoding:
        return True
    return encoding.startswith(tuple(DEPTH_UNITS_M)) and "depth" in topic.lower()


def decode_depth(message: Message) -> Floats:
    """Return (H, W) float32 metres. As in REP 118, 0 and NaN mean no measurement.

    Raises:
        InputError: The message is not a supported depth image.
    """
    if hasattr(message, "format"):
        pixels, encoding = _decompress_depth(message)
    elif (encoding := message.encoding) in DEPTH_UNITS_M:
        pixels = _view_pixels(message, encoding)[..., 0]
    else:
        raise InputError(f"depth must be 16UC1 or 32FC1, not {encoding!r}")
    return np.multiply(pixels, DEPTH_UNITS_M[encoding], dtype=np.float32)


def _view_pixels(message: Message, encoding: str) -> Array:
    """Return an (H, W, C) view without the row padding, which rosbags-image would keep."""
    _, _, type_name, channel_count = to_cvtype(encoding)
    dtype = np.dtype(type_name).newbyteorder(">" if message.is_bigendian else "<")
    row_count, width, size = message.height, message.width, len(message.data)
    pixel_bytes = channel_count * dtype.itemsize
    if encoding in PLANAR_ENCODINGS:
        width += width % 2
    step = message.step or width * pixel_bytes
    # Drivers count the chroma plane either in `height` or in `step`.
    if encoding in PLANAR_ENCODINGS and 2 * step == 3 * width and size == row_count * step:
        step = width
    if encoding in PLANAR_ENCODINGS and size != row_count * step:
        row_count += row_count // 2
    _check_size(message, row_count, width * pixel_bytes, step)
    strides = (step, pixel_bytes, dtype.itemsize)
    pixels = np.ndarray((row_count, width, channel_count), dtype, message.data, strides=strides)
    if channel_count == 2 and width % 2:  # YUV 4:2:2 comes in pairs of pixels.
        pixels = np.concatenate([pixels, pixels[:, -2:-1]], axis=1)
    return pixels


def _convert_nv24_to_yuyv(message: Message) -> Array:
    """OpenCV has no limited-range 4:4:4 conversion, so chroma is subsampled to 4:2:2."""
    row_count, width = message.height, message.width
    step = len(message.data) // max(3 * row_count, 1)  # Its planes have different steps.
    _check_size(message, 3 * row_count, width, step)
    planes = np.ndarray((3 * row_count, step), np.uint8, message.data)
    chroma = planes[row_count:].reshape(row_count, step, 2)[:, :width:2].reshape(row_count, -1)
    return np.dstack([np.pad(planes[:row_count, :width], ((0, 0), (0, width % 2)), "edge"), chroma])


def _check_size(message: Message, row_count: int, row_bytes: int, step: int) -> None:
    shape, size = f"{message.width}x{message.height}", len(message.data)
    if not message.height or not message.width:
        raise InputError(f"the image is {shape}")
    check_image_size(message.width, message.height)
    if step < row_bytes or size < row_count * step:
        raise InputError(
            f"{size} bytes in rows of {step} are too few for {shape} {message.encoding}"
        )


def _decompress_image(message: Message) -> tuple[Array, str]:
    """Return the stored pixels and their encoding, as CompressedImage.msg defines it."""
    pixels = decode_image(bytes(message.data), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(
            f"the compressed image ({message.format!r}) cannot be decoded as JPEG, PNG or TIFF"
        )
    format_match = TRANSPORT_FORMAT.match(message.format)
    stated_encoding = (format_match["stored"] or format_match["raw"]) if format_match else ""
    if pixels.ndim == 2:
        bayer_match = re.match(r"bayer_(rggb|bggr|gbrg|grbg)", stated_encoding)
        color_format = bayer_match[0] if bayer_match else "mono"
    else:
        pixels = pixels[..., :3]
        color_format = "rgb" if stated_encoding.startswith("rgb") else "bgr"
    return np.ascontiguousarray(pixels), f"{color_format}{8 * pixels.itemsize}"


def _decompress_depth(message: Message) -> tuple[Array, str]:
    format_match, data = DEPTH_FORMAT.fullmatch(message.format), bytes(message.data)
    if not format_match or format_match["raw"] not in DEPTH_UNITS_M:
        raise InputError(f"compressed depth must be compressedDepth png, not {message.format!r}")
    pixels = decode_image(data[DEPTH_HEADER.size :], cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise InputError(f"the compressed depth ({message.format!r}) cannot be decoded")
    if format_match["raw"] != "32FC1":
        return pixels, format_match["raw"]
    scale, offset = DEPTH_HEADER.unpack_from(data)
    return scale / np.where(pixels, pixels - np.float32(offset), np.nan), "32FC1"
