import os
import re
import struct
import wave
from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from bio_vision.cameras import open_source, paced
from bio_vision.cameras import source as source_module
from bio_vision.core.errors import InputError
from bio_vision.outputs.encoder import Encoder


def make_marked_image(width=64, height=48):
    """Black, with a white top left corner."""
    image = np.zeros((height, width, 3), np.uint8)
    image[:16, :16] = 255
    return image


def write_video(path, times_ms, size=(64, 48)):
    muxer = {".mp4": "mp4", ".mkv": "matroska", ".ts": "mpegts"}[path.suffix]
    options = f"-c:v mpeg4 -enc_time_base 1/1000 -f {muxer}".split()
    with closing(Encoder(path, options, size, 25)) as encoder:
        for time_ms in times_ms:
            encoder.write(make_marked_image(*size), 1000 * time_ms)
    return path


def write_video_with_opencv(path, codec, count):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 25, (64, 48))
    for _ in range(count):
        writer.write(make_marked_image())
    writer.release()
    return path


def read_frames(path, *rate_hz):
    with open_source(str(path), *rate_hz) as source:
        return list(source)


@pytest.mark.parametrize("quarter_turns", range(4))
def test_phone_video_is_upright(tmp_path, quarter_turns):
    path = write_video_with_opencv(tmp_path / "phone.mp4", "mp4v", 2)
    content = bytearray(path.read_bytes())
    cos, sin = [(1, 0), (0, 1), (-1, 0), (0, -1)][quarter_turns]  # Clockwise.
    matrix = [value << 16 for value in (cos, sin, 0, -sin, cos)]
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, *matrix)
    path.write_bytes(content)
    image = read_frames(path)[0].image
    assert image.flags.c_contiguous
    assert np.abs(image - np.rot90(make_marked_image(), -quarter_turns).astype(int)).mean() < 3


def test_variable_frame_rate_keeps_true_times_from_zero(tmp_path):
    frames = read_frames(write_video(tmp_path / "a.mkv", [500, 540, 600, 1500, 1520]))
    assert [frame.stamp for frame in frames] == pytest.approx([0, 0.04, 0.1, 1, 1.02])


def test_frames_keep_their_own_size_after_a_resolution_change(tmp_path):
    sizes = [(64, 48), (96, 48), (48, 64)]
    parts = [write_video(tmp_path / f"{size[0]}.ts", range(0, 200, 40), size) for size in sizes]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    frames = read_frames(tmp_path / "joined.ts")
    assert [image.shape[1::-1] for image, _ in frames] == [size for size in sizes for _ in range(5)]
    for image, _ in frames:
        assert np.abs(image - make_marked_image(*image.shape[1::-1]).astype(int)).mean() < 3
    assert np.diff([frame.stamp for frame in frames]) == pytest.approx(0.04, abs=0.005)


def test_odd_width_is_not_sheared(tmp_path):
    path = tmp_path / "odd.y4m"
    path.write_bytes(
        b"YUV4MPEG2 W65 H47 F25:1 Cmono\nFRAME\n" + make_marked_image(65, 47)[..., 0].tobytes()
    )
    assert (read_frames(path)[0].image == make_marked_image(65, 47)).all()


def test_damaged_frames_are_skipped_with_one_warning(tmp_path, caplog, capfd):
    path = write_video_with_opencv(tmp_path / "a.avi", "MJPG", 8)
    content = bytearray(path.read_bytes())
    starts = [match.start() for match in re.finditer(b"\xff\xd8\xff", content)]
    for start in (starts[2], starts[3], starts[5]):
        [length] = struct.unpack_from("<I", content, start - 4)
        content[start : start + length] = bytes(length)
    path.write_bytes(content)
    assert [frame.stamp for frame in read_frames(path)] == pytest.approx(
        [0, 0.04, 0.16, 0.24, 0.28]
    )
    assert caplog.text.count("damaged frames") == 1
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("size", "is_large"), [((1920, 1080), False), ((2560, 1440), True)])
def test_only_large_video_is_decoded_on_several_threads(tmp_path, size, is_large):
    with open_source(str(write_video(tmp_path / "a.mp4", [0], size))) as source:
        thread_count = source._decoder._capture.get(cv2.CAP_PROP_N_THREADS)
    assert (thread_count > 1) == (is_large and cv2.getNumberOfCPUs() > 1)


def test_non_utf8_file_name_is_read(tmp_path):
    assert len(read_frames(write_video(tmp_path / os.fsdecode(b"\xe9t\xe9.mp4"), [0, 40]))) == 2


def test_truncated_video_yields_the_remaining_frames(tmp_path):
    path = write_video(tmp_path / "cut.mkv", range(0, 4000, 40))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert 20 < len(read_frames(path)) < 100


def test_spaces_accents_and_colons_in_a_name(tmp_path, monkeypatch):
    write_video(tmp_path / "a.mp4", [0, 40]).rename(tmp_path / "12:30 été 100%d.mp4")
    monkeypatch.chdir(tmp_path)
    assert len(read_frames("12:30 été 100%d.mp4")) == 2


def test_photo_follows_its_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn clockwise to view.
    Image.fromarray(make_marked_image()).save(tmp_path / "café.JPG", exif=exif)
    [(image, stamp)] = read_frames(tmp_path / "café.JPG")
    assert (image.shape, stamp) == ((64, 48, 3), 0)
    assert image[4, -4, 0] > 200


@pytest.mark.parametrize(
    "image", [np.full((8, 8), 128 * 257, np.uint16), np.full((8, 8, 4), 128, np.uint8)]
)
def test_gray16_and_transparent_photos_become_bgr(tmp_path, image):
    cv2.imwrite(str(tmp_path / "a.png"), image)
    assert np.array_equal(read_frames(tmp_path / "a.png")[0].image, np.full((8, 8, 3), 128))


def test_directory_is_read_in_natural_order_without_other_files(tmp_path):
    for level, name in [(100, "10.JPG"), (20, "2.jpg"), (10, "1.png")]:
        cv2.imwrite(str(tmp_path / name), np.full((8, 8, 3), level, np.uint8))
    for name in ("Thumbs.db", "._1.png", "notes.txt"):
        (tmp_path / name).write_text("clutter")
    (tmp_path / "old.jpg").mkdir()
    frames = read_frames(tmp_path, 10)
    assert [(image[0, 0, 0], stamp) for image, stamp in frames] == [(10, 0), (20, 0.1), (100, 0.2)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("missing.mp4", None, "No such file"),
        ("missing.jpg", None, "No such file"),
        ("empty.mp4", b"", "not a video"),
        ("empty.png", b"", "not an image"),
        ("page.mp4", b"<html>" * 99, "not a video"),
        ("cut.png", cv2.imencode(".png", make_marked_image())[1].tobytes()[:90], "not an image"),
        ("notes.txt", b"some words\n" * 999, "no video"),
        ("", None, "no images"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_is_rejected_on_open(tmp_path, capfd, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        open_source(str(tmp_path / name))
    assert capfd.readouterr().err == ""


def test_audio_file_is_rejected(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as audio_file:
        audio_file.setparams((1, 2, 8000, 0, "NONE", ""))
        audio_file.writeframes(bytes(8000))
    with pytest.raises(InputError, match="no video"):
        open_source(str(tmp_path / "a.wav"))


@pytest.mark.parametrize(
    ("source", "cause"),
    [("9999", "/dev/video9999: No such file"), ("rtps://127.0.0.1/1", "rtsp"), ("", "empty")],
)
def test_bad_source_names_the_cause(source, cause):
    with pytest.raises(InputError, match=cause):
        open_source(source)


@pytest.mark.parametrize(
    ("work_s", "drop_late", "stamps", "delivery_times_s"),
    [
        (0, False, [0, 0.04, 0.08, 0.12, 0.16], [0, 0.04, 0.08, 0.12, 0.16]),
        (0.09, False, [0, 0.04, 0.08, 0.12, 0.16], [0, 0.09, 0.18, 0.27, 0.36]),
        (0.09, True, [0, 0.08, 0.16], [0, 0.09, 0.18]),
    ],
)
def test_paced_delays_or_drops_frames(
    tmp_path, monkeypatch, work_s, drop_late, stamps, delivery_times_s
):
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(source_module, "time", clock)
    deliveries = []
    with open_source(str(write_video(tmp_path / "a.mp4", range(0, 200, 40)))) as source:
        for frame in paced(source, drop_late):
            deliveries.append((frame.stamp, clock.now - 100))
            clock.sleep(work_s)
    assert np.transpose(deliveries) == pytest.approx(np.array([stamps, delivery_times_s]))
