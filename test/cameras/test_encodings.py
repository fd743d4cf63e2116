import array
import struct

import cv2
import numpy as np
import pytest
from sensor_msgs.msg import CompressedImage, Image

from bio_vision.cameras.encodings import ImageDecoder, decode_depth
from bio_vision.core.errors import InputError

Y, X = np.mgrid[:48, :64]
BGR = np.dstack([40 + 2 * X, 30 + 3 * Y, 220 - X - Y]).astype(np.uint8)
GRAY = cv2.cvtColor(BGR, cv2.COLOR_BGR2GRAY)


def make_message(pixels, encoding, padding=0, **fields):
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
    size = {"height": len(pixels), "width": pixels.shape[1], "step": rows.shape[1]}
    return Image(encoding=encoding, data=array.array("B", rows.tobytes()), **size | fields)


def make_bayer_mosaic(order):
    mosaic = np.zeros_like(GRAY)
    for index, channel in enumerate(order):
        cell = np.s_[index // 2 :: 2, index % 2 :: 2]
        mosaic[cell] = BGR[..., "bgr".index(channel)][cell]
    return mosaic


def make_nv12_planes(order=1):
    planes = cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_I420)
    return np.vstack([planes[:48], planes[48:].reshape(2, -1)[::order].T.reshape(24, 64)])


PIXELS_BY_ENCODING = {
    "bgr8": BGR,
    "8UC3": BGR,
    "rgb8": BGR[..., ::-1],
    "bgra8": cv2.cvtColor(BGR, cv2.COLOR_BGR2BGRA),
    "rgba8": cv2.cvtColor(BGR, cv2.COLOR_BGR2RGBA),
    "rgb16": BGR[..., ::-1].astype("<u2") * 257,
    "yuv422": cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_UYVY),
    "yuv422_yuy2": cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_YUY2),
    "uyvy": cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_UYVY),
    "yuyv": cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_YUY2),
    "16UC4": cv2.cvtColor(BGR, cv2.COLOR_BGR2BGRA).astype("<u2") * 257,
    "nv12": make_nv12_planes(),
    "nv21": make_nv12_planes(order=-1),
    "8UC4": cv2.cvtColor(BGR, cv2.COLOR_BGR2BGRA),
    "bgra16": cv2.cvtColor(BGR, cv2.COLOR_BGR2BGRA).astype("<u2") * 257,
    "bayer_rggb16": make_bayer_mosaic("rggb").astype("<u2") << 4,
    **{f"bayer_{order}8": make_bayer_mosaic(order) for order in ("rggb", "bggr", "gbrg", "grbg")},
}


def assert_images_close(image, expected):
    assert (image.shape, image.dtype) == (expected.shape, np.uint8)
    assert np.abs(image.astype(int) - expected).mean() < 2


@pytest.mark.parametrize("padding", [0, 7])
@pytest.mark.parametrize("encoding", PIXELS_BY_ENCODING)
def test_color_encodings_decode_to_the_same_image(encoding, padding):
    assert_images_close(
        ImageDecoder()(make_message(PIXELS_BY_ENCODING[encoding], encoding, padding, height=48)),
        BGR,
    )


@pytest.mark.parametrize("layout", [{"height": 72}, {"height": 48, "step": 96}])
def test_nv12_chroma_rows_may_count_in_height_or_step(layout):
    assert_images_close(ImageDecoder()(make_message(make_nv12_planes(), "nv12", **layout)), BGR)


@pytest.mark.parametrize("encoding", ["bgr8", "yuv422", "yuv422_yuy2", "bayer_rggb8"])
def test_odd_width_is_preserved(encoding):
    assert_images_close(
        ImageDecoder()(make_message(PIXELS_BY_ENCODING[encoding][:, :63], encoding)), BGR[:, :63]
    )


def test_nv12_of_odd_width():
    assert_images_close(
        ImageDecoder()(make_message(make_nv12_planes(), "nv12", height=48, width=63)), BGR[:, :63]
    )


@pytest.mark.parametrize("width", [64, 63])
def test_nv24_is_decoded(width):
    packed = PIXELS_BY_ENCODING["yuyv"]
    chroma = packed[..., 1].reshape(48, 32, 2).repeat(2, axis=1)
    planes = np.vstack([packed[..., 0], chroma.reshape(96, 64)])
    assert_images_close(
        ImageDecoder()(make_message(planes, "nv24", height=48, width=width)), BGR[:, :width]
    )


@pytest.mark.parametrize("encoding", ["mono8", "8UC1"])
def test_gray_is_expanded_to_bgr(encoding):
    assert (ImageDecoder()(make_message(GRAY, encoding, padding=3)) == GRAY[..., None]).all()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_mono16_brightness_is_independent_of_bit_depth_and_stays_dark_at_night(bits, order):
    decode = ImageDecoder()
    for gray in (GRAY, GRAY // 16):
        pixels = (gray.astype(np.uint16) << (bits - 8)).astype(f"{order}u2")
        image = decode(make_message(pixels, "mono16", is_bigendian=int(order == ">")))
        assert (image == gray[..., None]).all()


def make_compressed_message(pixels, format, suffix=".png", header=b""):
    data = header + cv2.imencode(suffix, pixels)[1].tobytes()
    return CompressedImage(format=format, data=array.array("B", data))


@pytest.mark.parametrize(
    ("format", "suffix", "stored", "expected"),
    [
        ("jpeg", ".jpg", BGR, BGR),
        ("", ".png", PIXELS_BY_ENCODING["bgra8"], BGR),
        ("rgb8; jpeg compressed bgr8", ".jpg", BGR, BGR),
        ("bgr8; png compressed rgb8", ".png", PIXELS_BY_ENCODING["rgb8"], BGR),
        ("rgb8; tiff compressed ", ".tiff", PIXELS_BY_ENCODING["rgb8"], BGR),
        ("rgb16; png compressed bgr16", ".png", BGR.astype(np.uint16) << 4, BGR),
        ("bayer_grbg8; png compressed ", ".png", make_bayer_mosaic("grbg"), BGR),
        ("bayer_rggb16; png compressed ", ".png", PIXELS_BY_ENCODING["bayer_rggb16"], BGR),
        ("bayer_grbg8; jpeg compressed mono8", ".jpg", GRAY, np.dstack([GRAY] * 3)),
        ("mono16; png compressed ", ".png", GRAY.astype(np.uint16) << 2, np.dstack([GRAY] * 3)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_compressed_image_follows_its_format_field(format, suffix, stored, expected):
    assert_images_close(ImageDecoder()(make_compressed_message(stored, format, suffix)), expected)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (make_message(BGR, "bgr8", height=49), "too few"),
        (make_message(BGR, "bgr8", step=64), "too few"),
        (make_message(BGR, "hsv9"), "hsv9"),
        (make_message(GRAY.astype(np.float32), "32FC1"), "32FC1"),
        (Image(encoding="bgr8"), "0x0"),
        (Image(encoding="nv24"), "0x0"),
        (make_message(GRAY, "nv24"), "too few"),
        (make_message(make_nv12_planes()[:70], "nv12"), "cannot be nv12"),
        (make_message(np.zeros((1, 16_385), np.uint8), "mono8"), "limit is 16384"),
        (CompressedImage(format="h264", data=b"not a picture"), "h264"),
        (CompressedImage(), "cannot be decoded"),
    ],
)
def test_unreadable_frame_names_its_cause(frame, cause):
    with pytest.raises(InputError, match=cause):
        ImageDecoder()(frame)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("encoding", "dtype", "unit"), [("16UC1", "u2", 1000), ("32FC1", "f4", 1)])
def test_depth_is_in_metres(encoding, dtype, unit, order):
    expected_m = np.array([[0, 0.5, 2], [4, 8, 60]])
    pixels = (expected_m * unit).astype(order + dtype)
    frame = make_message(pixels, encoding, padding=3, is_bigendian=int(order == ">"))
    assert decode_depth(frame) == pytest.approx(expected_m)


def test_color_image_is_rejected_as_depth():
    with pytest.raises(InputError, match="16UC1 or 32FC1, not 'bgr8'"):
        decode_depth(make_message(BGR, "bgr8"))


def test_compressed_depth_is_in_metres():
    expected_m = np.array([[0, 0.5, 2], [4, 8, 9.5]])
    frame = make_compressed_message(
        (expected_m * 1000).astype("u2"), "16UC1; compressedDepth", header=bytes(12)
    )
    assert decode_depth(frame) == pytest.approx(expected_m)
    # The transport's defaults: 10 m at most, and a step of 1 m at 100 m.
    scale, offset = 100 * 101, 1 - 100 * 101 / 10
    inverse = np.where(expected_m, scale / expected_m.clip(0.1) + offset, 0).astype("u2")
    header = struct.pack("<iff", 0, scale, offset)
    decoded_m = decode_depth(
        make_compressed_message(inverse, "32FC1; compressedDepth png", header=header)
    )
    assert decoded_m == pytest.approx(
        np.where(expected_m, expected_m, np.nan), rel=0.002, nan_ok=True
    )


@pytest.mark.parametrize(
    ("format", "cause"),
    [
        ("16UC1; compressedDepth rvl", "must be"),
        ("32FC1; compressedDepth png", "cannot be decoded"),
    ],
)
def test_compressed_depth_that_cannot_be_read_names_its_format(format, cause):
    with pytest.raises(InputError, match=cause) as error:
        decode_depth(CompressedImage(format=format, data=b"short"))
    assert format in str(error.value)
