import os
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest

from bio_vision.cameras import open_source
from bio_vision.core.errors import InputError
from bio_vision.outputs.video import FORMATS, VideoOutput

ORANGE = (30, 120, 230)


def write_video(path, stamps, sizes=((48, 64),), keep_partial=True):
    with VideoOutput(path, 25, keep_partial) as video:
        for index, stamp in enumerate(stamps):
            video.write(np.full((*sizes[index % len(sizes)], 3), ORANGE, np.uint8), stamp)


def read_stamps(path):
    with open_source(str(path)) as source:
        return [frame.stamp for frame in source]


@pytest.mark.parametrize("suffix", FORMATS)
def test_opencv_reads_the_colors_at_odd_and_changing_sizes(tmp_path, suffix):
    path = tmp_path / f"été 1{suffix}"
    write_video(path, [0, 0.04, 0.08], sizes=[(47, 65), (96, 128)])
    capture = cv2.VideoCapture(str(path))
    frames = np.array([capture.read()[1] for _ in range(3)])
    assert frames.shape == (3, 48, 66, 3)
    assert frames.mean((0, 1, 2)) == pytest.approx(ORANGE, abs=5)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("keep_partial", [False, True])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.mov"])
def test_irregular_stamps_are_kept_and_a_backward_jump_advances_one_period(
    tmp_path, name, keep_partial
):
    write_video(
        tmp_path / name, np.add(1.8e9, [0, 0.04, 0.5, 0.5, -9, -8.9]), keep_partial=keep_partial
    )
    assert read_stamps(tmp_path / name) == pytest.approx([0, 0.04, 0.5, 0.54, 0.58, 0.68])


def test_mp4_can_start_playing_before_it_has_loaded(tmp_path):
    write_video(tmp_path / "a.mp4", [0, 0.04], keep_partial=False)
    content = (tmp_path / "a.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


def test_old_video_survives_a_failed_run_and_an_empty_one(tmp_path):
    path = tmp_path / "a.mp4"
    path.write_text("old")
    with pytest.raises(InputError), VideoOutput(path, 25, keep_partial=False) as video:
        video.write(np.zeros((48, 64, 3), np.uint8), 0)
        raise InputError("the source broke")
    write_video(path, [])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_rate_and_length_are_read_back(tmp_path, suffix):
    write_video(tmp_path / f"a{suffix}", np.arange(30) / 25)
    with open_source(str(tmp_path / f"a{suffix}")) as source:
        assert (source.rate_hz, source.frame_count) == (25, 30)


@pytest.mark.parametrize("suffix", FORMATS)
def test_full_disk_is_named(tmp_path, capfd, suffix):
    (tmp_path / f"a{suffix}").symlink_to("/dev/full")
    with pytest.raises(InputError, match="No space"):
        write_video(tmp_path / f"a{suffix}", [0, 0.04])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("suffix", FORMATS)
def test_recording_is_readable_after_ffmpeg_is_killed(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    noise = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    with pytest.raises(InputError, match="killed"), VideoOutput(path, 25) as video:
        for index in range(50):  # The pipe holds two frames, so ffmpeg has read the others.
            video.write(np.roll(noise, index), index / 25)
        time.sleep(0.3)
        os.kill(video._encoder._process.pid, signal.SIGKILL)
    assert len(read_stamps(path)) >= 20


def test_recording_is_complete_after_the_writer_is_killed(tmp_path):
    code = """
import os, signal, sys, numpy as np
from bio_vision.outputs.video import VideoOutput
with VideoOutput(sys.argv[1], 25) as video:
    for index in range(20):
        video.write(np.zeros((48, 64, 3), np.uint8), index / 25)
    os.killpg(0, signal.SIGKILL)
"""
    # ffmpeg inherits standard output, so reading that to its end waits for ffmpeg.
    command = [sys.executable, "-c", code, tmp_path / "a.mp4"]
    subprocess.run(command, stdout=subprocess.PIPE, start_new_session=True, timeout=60)
    [temporary_path] = tmp_path.iterdir()
    assert len(read_stamps(temporary_path)) == 20


def test_missing_ffmpeg_is_named_before_the_first_frame(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="apt install ffmpeg"):
        VideoOutput(tmp_path / "a.mp4", 25)


def test_frame_with_another_aspect_ratio_is_letterboxed(tmp_path):
    with VideoOutput(tmp_path / "a.mkv", 25) as video:
        for index, shape in enumerate([(48, 96, 3), (24, 24, 3)]):
            video.write(np.full(shape, 255, np.uint8), index / 25)
    with open_source(str(tmp_path / "a.mkv")) as source:
        _, (image, _) = source
    assert (image[..., 1] > 128).sum(1) == pytest.approx(48, abs=2)
