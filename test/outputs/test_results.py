import json
import os
import resource
import struct
import subprocess
from contextlib import ExitStack

import cv2
import numpy as np
import pytest

from bio_vision.cameras import Frame, open_source
from bio_vision.cli.main import main
from bio_vision.core.errors import InputError
from bio_vision.core.records import Track
from bio_vision.drawing import annotate
from bio_vision.outputs import results
from bio_vision.outputs.results import OutputOptions, ResultWriter

FRAME = Frame(np.zeros((120, 160, 3), np.uint8), 0.0)
BOX = (10, 40, 50, 50)
CLASS_NAMES = [
    'a,b"c',
    "two\r\nlines",
    "\x1b[2J\x00",
    "../../up",
    "%s {0} $(x)",
    "猫 é",
    "\ud800",
    "x" * 9999,
]


def write_tracks(frames, options):
    with ExitStack() as stack:
        writer = ResultWriter(stack, options, stack.enter_context(open_source("sim")), [])
        for tracks in frames:
            writer.write(FRAME, tracks, None)
    return writer


def test_class_names_stay_text_in_every_output(tmp_path):
    tracks = [Track(n, name, 0.5, BOX, (3, -4), seen=False) for n, name in enumerate(CLASS_NAMES)]
    options = OutputOptions(tmp_path / "a.txt", tmp_path / "a.jsonl", tmp_path / "a.mp4", False)
    summary = write_tracks([tracks], options).format_summary()
    (line,) = options.jsonl.read_text().splitlines()
    objects = json.loads(line)["tracks"]
    assert [item["label"] for item in objects] == CLASS_NAMES
    assert (objects[0]["velocity"], objects[0]["seen"]) == ([3, -4], False)
    assert np.loadtxt(options.mot, delimiter=",").shape == (len(CLASS_NAMES), 10)
    assert summary.isprintable()
    assert r"1 two\r\nlines" in summary
    assert "1 猫 é" in summary
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("names", [("café", "cafü"), ("кот", "пёс")])
def test_non_ascii_names_are_drawn_with_distinct_glyphs(names):
    first, second = (annotate(FRAME.image, [Track(1, name, 0.5, BOX)], None) for name in names)
    assert (first != second).any()


def test_error_output_contains_no_control_characters(capsys):
    assert main(["track", "\x1b[2J.mp4"]) == 2
    assert capsys.readouterr().err.removesuffix("\n").isprintable()


def test_long_run_counts_each_track_once_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(results, "MAX_STORED_ID_COUNT", 5)
    frames = ([Track(0, "car", 1, BOX), Track(n, "person", 1, BOX)] for n in range(1, 51))
    writer = write_tracks(frames, OutputOptions(None, None, None, False))
    assert writer.format_summary() == "frames: 50; tracks: 50 person, 1 car"
    assert len(writer._label_by_id) == 5


def test_ignored_regions_are_masked_in_the_annotated_output(tmp_path):
    cv2.imwrite(str(tmp_path / "in.png"), FRAME.image)
    options = OutputOptions(None, None, tmp_path / "out.png", False)
    with ExitStack() as stack, open_source(str(tmp_path / "in.png")) as source:
        ResultWriter(stack, options, source, [], "0,0,0.5,1").write(FRAME, [], None)
    image = cv2.imread(str(options.annotated))
    assert (image[:, :80] == 128).all() and not image[:, 81:].any()


@pytest.mark.parametrize(("rotation_deg", "expected_shape"), [(0, (120, 160)), (90, (160, 120))])
def test_anamorphic_video_keeps_its_shape(tmp_path, rotation_deg, expected_shape):
    path = tmp_path / "in.mp4"
    command = "ffmpeg -v error -f lavfi -i color=black:80x120,setsar=2 -frames:v 2 -c:v mpeg4"
    subprocess.run([*command.split(), path], check=True)
    if rotation_deg:
        data = bytearray(path.read_bytes())
        struct.pack_into(">5i", data, data.index(b"tkhd") + 44, 0, 1 << 16, 0, -1 << 16, 0)
        path.write_bytes(data)
    options = OutputOptions(None, None, tmp_path / "out.mp4", False)
    with ExitStack() as stack, open_source(str(path)) as source:
        frame = next(iter(source))
        track = Track(1, "cat", 1, (0, 0, *frame.image.shape[1::-1]))
        ResultWriter(stack, options, source, []).write(frame, [track], None)
    image = cv2.VideoCapture(str(options.annotated)).read()[1]
    assert image.shape[:2] == expected_shape
    assert image[-1, -1].max() > 100  # The box still reaches the corner.


def test_live_recording_keeps_whole_lines_when_a_write_fails(tmp_path):
    options = OutputOptions(None, tmp_path / "a.jsonl", None, False)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(InputError, match="cannot write"):
            write_tracks([[]] * 100, options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len([json.loads(line) for line in options.jsonl.read_text().splitlines()]) > 15


def test_failed_live_run_overwrites_neither_an_older_result_nor_a_killed_runs_file(tmp_path):
    def generate_frames():
        yield []
        raise RuntimeError

    older_paths = [tmp_path / "a.jsonl", tmp_path / f"a.jsonl.{os.getpid()}.part"]
    for path in older_paths:
        path.write_text("older")
    with pytest.raises(RuntimeError):
        write_tracks(generate_frames(), OutputOptions(None, older_paths[0], None, False))
    assert [path.read_text() for path in older_paths] == ["older", "older"]
    [partial_path] = set(tmp_path.iterdir()) - set(older_paths)
    assert json.loads(partial_path.read_text())["frame"] == 1
