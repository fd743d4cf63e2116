import subprocess

import cv2
import numpy as np
import pytest
from skimage.data import camera

from bio_vision.cameras import device, open_source
from bio_vision.cameras.intensity import IntensityScaler
from bio_vision.core.errors import InputError

GRAY = cv2.resize(camera(), (160, 120), interpolation=cv2.INTER_AREA)
COUNTS = GRAY.astype(np.uint16)
THERMAL = 29300 + 5 * COUNTS


def assert_has_full_contrast(image):
    gray = np.atleast_3d(image)[..., 0]
    assert gray.dtype == np.uint8
    assert np.corrcoef(gray.ravel(), GRAY.ravel())[0, 1] > 0.97
    assert gray.std() > 0.6 * GRAY.std()


def read_images(path):
    with open_source(str(path)) as source:
        return [frame.image for frame in source]


@pytest.mark.parametrize("bit_count", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("hot_value", [65535, 60000])
def test_hot_pixels_do_not_change_the_scale(bit_count, hot_value):
    pixels = COUNTS << (bit_count - 8)
    pixels[0, :50] = hot_value
    assert np.array_equal(IntensityScaler().convert_to_uint8(pixels)[1:], GRAY[1:])


@pytest.mark.parametrize("pixels", [THERMAL, 8000 + COUNTS // 3, np.float32(GRAY / 20 - 5)])
def test_narrow_range_is_stretched_despite_a_black_border(pixels):
    assert_has_full_contrast(IntensityScaler().convert_to_uint8(np.pad(pixels, 9))[9:-9, 9:-9])


def test_mapping_is_constant_while_a_small_warm_object_passes():
    scaler, with_object = IntensityScaler(), THERMAL.copy()
    with_object[:20, :20] = THERMAL.max()
    before, after = scaler.convert_to_uint8(THERMAL), scaler.convert_to_uint8(with_object)
    assert np.array_equal(before[20:], after[20:])


@pytest.mark.parametrize("pixels", [THERMAL, 4 * COUNTS])
def test_contrast_recovers_after_a_garbage_frame(pixels):
    scaler = IntensityScaler()
    scaler.convert_to_uint8(np.random.default_rng(0).integers(0, 2**16, GRAY.shape, np.uint16))
    assert_has_full_contrast([scaler.convert_to_uint8(pixels) for _ in range(3)][-1])


def test_covered_lens_stays_dark():
    scaler, noise = IntensityScaler(), np.random.default_rng(0).integers(40, 90, GRAY.shape)
    for pixels in [16 * COUNTS] * 20 + [noise.astype(np.uint16)] * 20:
        image = scaler.convert_to_uint8(pixels)
    assert image.max() < 8


@pytest.mark.parametrize(
    ("name", "pixels"), [("a.png", THERMAL), ("a.pgm", 4 * COUNTS), ("a.tif", np.float32(THERMAL))]
)
def test_photo_is_scaled(tmp_path, name, pixels):
    cv2.imwrite(str(tmp_path / name), pixels)
    assert_has_full_contrast(read_images(tmp_path / name)[0])


def encode_video(path, pixels, codec, pixel_format):
    command = "ffmpeg -v error -f rawvideo -pix_fmt gray16le -s 160x120 -i - -sws_dither none"
    command += f" -c:v {codec} -pix_fmt {pixel_format} {path}"
    subprocess.run(command.split(), input=pixels.tobytes() * 2, check=True)
    return path


@pytest.mark.parametrize(
    ("codec", "pixel_format"),
    [
        *(("ffv1", name) for name in ("gray16le", "gbrp16le", "yuv420p16le")),
        *(("png", name) for name in ("gray16be", "rgb48be", "ya16be")),
    ],
)
def test_16_bit_video_is_scaled(tmp_path, codec, pixel_format):
    _, image = read_images(encode_video(tmp_path / "a.mkv", THERMAL, codec, pixel_format))
    assert_has_full_contrast(image)


def test_12_bit_video_is_scaled(tmp_path):
    path = encode_video(tmp_path / "a.mkv", 16 * (2000 + COUNTS), "ffv1", "gray12le")
    assert_has_full_contrast(read_images(path)[1])


@pytest.mark.parametrize("pixel_format", ["gray16be", "rgb48be"])
def test_16_bit_pipe_is_refused_instead_of_truncated(tmp_path, pixel_format):
    path = encode_video(tmp_path / "a.mkv", THERMAL, "png", pixel_format)
    with (
        subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as process,
        pytest.raises(InputError, match="must be gray16le"),
    ):
        read_images(f"/dev/fd/{process.stdout.fileno()}")


def test_y16_device_is_scaled():
    class ThermalCapture(dict):
        set = dict.__setitem__

        def read(self):
            assert not self[cv2.CAP_PROP_CONVERT_RGB]
            return True, THERMAL.view(np.uint8).reshape(1, -1)

    fourcc = cv2.VideoWriter.fourcc(*"Y16 ")
    capture = ThermalCapture({cv2.CAP_PROP_FOURCC: fourcc, cv2.CAP_PROP_FRAME_HEIGHT: 120})
    assert_has_full_contrast(next(device._read_frames(capture)).image)
