import json
import signal
import subprocess
import sys
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest

from bio_vision.cameras import open_source
from bio_vision.cli.main import main
from bio_vision.cli.track import parse_classes_option
from bio_vision.core.errors import InputError
from bio_vision.outputs.video import VideoOutput

FRAME_COUNT = 8
REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    """A working directory with a clip, a photo, a directory of photos and a previous result."""
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    with VideoOutput("clip.mp4", 30) as video:
        for index, frame in enumerate(islice(open_source("sim"), FRAME_COUNT)):
            video.write(*frame)
            cv2.imwrite(f"photos/{index}.jpg", frame.image)
    cv2.imwrite("photo.jpg", frame.image)
    Path("link.mp4").symlink_to("clip.mp4")
    Path("old.txt").write_text("earlier results")
    Path("bad.yaml").write_text("detecter: x")
    return tmp_path


def run_track(line):
    return main(["track", *line.split()])


def parse_jsonl(text):
    return [json.loads(line) for line in text.splitlines()]


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def read_frames(path):
    with open_source(path) as source:
        return list(source)


def test_outputs_agree_and_classes_only_filter(capsys):
    assert run_track("clip.mp4") == 0
    unfiltered = parse_jsonl(capsys.readouterr().out)
    assert [line["frame"] for line in unfiltered] == list(range(1, FRAME_COUNT + 1))
    assert {"person", "motorcycle"} <= {track["label"] for track in unfiltered[-1]["tracks"]}

    assert (
        run_track("clip.mp4 --classes person --mot old.txt --jsonl new/a.jsonl --output a.mp4") == 0
    )
    assert capsys.readouterr().out == ""
    people = [
        {**line, "tracks": [track for track in line["tracks"] if track["label"] == "person"]}
        for line in unfiltered
    ]
    assert parse_jsonl(Path("new/a.jsonl").read_text()) == people
    rows = [
        [line["frame"], track["id"], *track["box"], track["score"], -1, -1, -1]
        for line in people
        for track in line["tracks"]
    ]
    assert np.loadtxt("old.txt", delimiter=",") == pytest.approx(np.array(rows))
    assert len(read_frames("a.mp4")) == FRAME_COUNT


def test_photo_gives_its_objects_and_a_picture(capsys):
    assert run_track("photo.jpg --output seen.png --jsonl -") == 0
    [line] = parse_jsonl(capsys.readouterr().out)
    assert {"person", "motorcycle"} <= {track["label"] for track in line["tracks"]}
    changed = (cv2.imread("seen.png") != cv2.imread("photo.jpg")).any(2)
    assert 0.005 < changed.mean() < 0.2


def test_directory_is_one_sequence_at_the_given_rate_and_accepts_a_launch_config(capsys, caplog):
    Path("robot.yaml").write_text("source: 0\ngaze: true\nscene_model:")
    assert run_track("photos --rate 10 --seconds 0.5 --config robot.yaml") == 0
    assert "only the nodes use these settings: gaze, source" in caplog.text
    lines = parse_jsonl(capsys.readouterr().out)
    assert [line["stamp"] for line in lines] == [0, 0.1, 0.2, 0.3, 0.4]
    assert {track["id"] for track in lines[-2]["tracks"]} & {f["id"] for f in lines[-1]["tracks"]}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("missing.mp4", "No such file"),
        ("clip.mp4 --config bad.yaml", "detecter"),
        ("clip.mp4 --classes persn", "nearest is 'person'"),
        ("clip.mp4 --output clip.mp4", "an input"),
        ("clip.mp4 --jsonl link.mp4", "an input"),
        ("photo.jpg --output photo.jpg", "an input"),
        ("photos --jsonl photos/3.jpg", "an input"),
        ("clip.mp4 --jsonl old.txt", "two outputs"),
        ("clip.mp4 --jsonl photos", "a directory"),
        ("clip.mp4 --jsonl photo.jpg/a", "cannot write"),
        ("clip.mp4 --output a.gif", ".mp4"),
        ("clip.mp4 --output a.png", "one frame"),
        ("clip.mp4 --jsonl /dev/full", "No space"),
        ("clip.mp4 --show", "needs a screen"),
    ],
)
def test_bad_input_gives_one_line_and_changes_no_file(directory, monkeypatch, capsys, line, cause):
    monkeypatch.delenv("DISPLAY", raising=False)
    before = read_all_files(directory)
    assert run_track(f"{line} --mot old.txt") == 2
    last_line = capsys.readouterr().err.splitlines()[-1]
    assert last_line.startswith("bio-vision: ")
    assert cause in last_line
    assert read_all_files(directory) == before


def test_corrupt_photo_in_a_directory_leaves_outputs_unchanged(directory, capsys):
    Path("photos/2.jpg").write_text("damaged")
    before = read_all_files(directory)
    assert run_track("photos --mot old.txt --output clip.mp4") == 2
    assert "2.jpg" in capsys.readouterr().err
    assert read_all_files(directory) == before


def test_class_names_ignore_case_and_underscores():
    labels = ("person", "dining table", "TV")
    assert parse_classes_option("Dining_Table, tv,", labels) == {"dining table", "TV"}
    with pytest.raises(InputError):
        parse_classes_option(",", labels)


def start_track_process(directory, *options):
    command = [sys.executable, "-m", "bio_vision", "track", "sim", "--jsonl", "-", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command += ["--output", directory / "a.mp4", "--mot", directory / "old.txt"]
    return subprocess.Popen(command, cwd=REPOSITORY, text=True, **pipes)


@pytest.mark.parametrize(
    ("stop_signal", "options"),
    [(signal.SIGINT, []), (signal.SIGTERM, ["--realtime"]), (signal.SIGHUP, [])],
)
def test_stopping_an_endless_source_keeps_what_was_written(directory, stop_signal, options):
    # A background test run ignores SIGINT, which the child would inherit.
    before = signal.signal(stop_signal, signal.SIG_DFL)
    with start_track_process(directory, *options) as process:
        signal.signal(stop_signal, before)
        frame_count = 0
        for line in process.stdout:
            frame_count += 1
            if json.loads(line)["tracks"] and frame_count > 3:
                break
        process.send_signal(stop_signal)
        frame_count += len(process.stdout.readlines())
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 0
    assert len(read_frames("a.mp4")) == frame_count
    assert np.loadtxt("old.txt", delimiter=",", ndmin=2).shape[1] == 10


def test_closed_pipe_ends_the_run_without_an_error(directory):
    with start_track_process(directory) as process:
        process.stdout.readline()
        process.stdout.close()
        assert "Error" not in process.stderr.read()
    assert process.returncode == 141


def test_unknown_class_without_a_near_match_lists_all_classes():
    with pytest.raises(InputError, match="person, train, cup"):
        parse_classes_option("xylophone", ("person", "train", "cup"))


def test_rotate_finds_the_person_in_a_photo_that_is_on_its_side(capsys):
    cv2.imwrite("side.png", np.rot90(cv2.imread("photo.jpg")))
    assert run_track("side.png --rotate 90 --jsonl - --output upright.png") == 0
    assert '"label": "person"' in capsys.readouterr().out
    assert cv2.imread("upright.png").shape == (480, 640, 3)


def test_source_defaults_to_the_config_file(capsys, caplog):
    Path("robot.yaml").write_text("source: photo.jpg\nscene_model:")
    assert run_track("--config robot.yaml") == 0
    assert len(parse_jsonl(capsys.readouterr().out)) == 1 and "only the nodes" not in caplog.text


@pytest.mark.parametrize(
    ("config", "cause"), [("task: dog", "no source"), ("source: topic:/usb", "only the nodes")]
)
def test_config_file_without_a_usable_source_is_refused(capsys, config, cause):
    Path("robot.yaml").write_text(config)
    assert run_track("--config robot.yaml") == 2
    assert cause in capsys.readouterr().err
