"""Files are identified by their contents, and read or rejected accordingly."""

import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bio_vision.cameras import open_source
from bio_vision.core.errors import InputError

TILED_HEIC = Path(__file__).with_name("tiled.heic")
"""224x160 in tiles of 64: quadrants of red, green, blue and white, to be turned clockwise."""


def read_frames(path, *rate_hz):
    with open_source(str(path), *rate_hz) as source:
        return list(source)


def encode_test_pattern(path, *options):
    command = "ffmpeg -v error -f lavfi -i testsrc=size=64x48:rate=10 -frames:v 6 -pix_fmt yuv420p"
    subprocess.run([*command.split(), *options, path], check=True)
    return path


@pytest.mark.parametrize("name", ["a.HEIC", "a.jpg", "download"])
def test_tiled_heic_is_read_whole_and_upright(tmp_path, name):
    [(image, _)] = read_frames(shutil.copy(TILED_HEIC, tmp_path / name))
    assert image.shape == (224, 160, 3)
    corners_bgr = [[(255, 0, 0), (0, 0, 255)], [(255, 255, 255), (0, 255, 0)]]
    assert np.abs(image[10::200, 10::140] - np.array(corners_bgr)).max() < 30


def test_heic_errors_name_the_cause(tmp_path, monkeypatch):
    (tmp_path / "a.heic").write_bytes(TILED_HEIC.read_bytes()[:300])
    with pytest.raises(InputError, match="HEIC or AVIF photo"):
        read_frames(tmp_path / "a.heic")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="apt install libheif-examples"):
        read_frames(TILED_HEIC)


@pytest.mark.parametrize("image_format", ["JPEG", "AVIF"])
def test_photo_without_a_suffix_follows_its_orientation(tmp_path, image_format):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (64, 48)).save(tmp_path / "download", image_format, exif=exif)
    assert read_frames(tmp_path / "download")[0].image.shape == (64, 48, 3)


@pytest.mark.parametrize("suffix", [".tif", ".png", ".webp"])
def test_stack_of_images_is_not_read_as_its_first(tmp_path, suffix):
    first, second = (Image.new("RGB", (64, 48), color) for color in ("red", "blue"))
    first.save(tmp_path / f"a{suffix}", save_all=True, append_images=[second])
    with pytest.raises(InputError, match="stack of images"):
        read_frames(tmp_path / f"a{suffix}")


def test_raw_photo_is_not_read_as_its_thumbnail(tmp_path):
    Image.new("RGB", (64, 48)).save(tmp_path / "a.DNG", "TIFF")
    with pytest.raises(InputError, match="raw photo"):
        read_frames(tmp_path / "a.DNG")


@pytest.mark.parametrize(("suffix", "period_s"), [(".h264", 0.1), (".m2v", 0.1), (".mjpeg", 0.2)])
def test_raw_stream_has_its_own_rate_or_else_the_given_one(tmp_path, suffix, period_s):
    frames = read_frames(encode_test_pattern(tmp_path / f"a{suffix}"), 5)
    assert [frame.stamp for frame in frames] == pytest.approx(period_s * np.arange(6))


@pytest.mark.parametrize("suffix", [".h264", ".mjpeg"])
@pytest.mark.parametrize(
    ("header", "cause"), [(b"#ROSBAG V2.0\n", "rosbags-convert"), (b"DVR1" * 9, "-r RATE")]
)
def test_container_is_not_read_as_the_raw_stream_in_it(tmp_path, suffix, header, cause):
    stream = encode_test_pattern(tmp_path / f"a{suffix}").read_bytes()
    (tmp_path / "recording").write_bytes(header + stream)
    with pytest.raises(InputError, match=cause):
        read_frames(tmp_path / "recording")


def test_archive_is_refused(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(encode_test_pattern(tmp_path / "a.h264"))
    with pytest.raises(InputError, match="unpack"):
        read_frames(tmp_path / "a.tar")
