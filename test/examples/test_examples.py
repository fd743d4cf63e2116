"""Runs the programs of examples/ as a user would."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest

from benchmarks.learning.props import PROPS
from bio_vision.cameras import open_source
from bio_vision.outputs.video import VideoOutput
from bio_vision.sim.pan_tilt import Actor, PanTiltCamera

REPOSITORY = Path(__file__).parents[2]
EXAMPLES = REPOSITORY / "examples"
JOB_TIMEOUT_S = 900
"""Bounds commands that convert models or train, and that wait for no other process."""


@pytest.fixture(autouse=True)
def shell_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY), prepend=os.pathsep)
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    monkeypatch.setenv("ROS_DOMAIN_ID", str(20 + os.getpid() % 10))


def run_command(*arguments):
    return subprocess.check_output(list(map(str, arguments)), text=True, timeout=JOB_TIMEOUT_S)


def wait_for_launch(launch, subscriber):
    """Fail at once if `subscriber` exits, because `launch` would wait for it indefinitely."""
    deadline_s = time.monotonic() + JOB_TIMEOUT_S
    while launch.poll() is None:
        assert subscriber.poll() is None
        assert time.monotonic() < deadline_s
        time.sleep(0.1)
    assert launch.returncode == 0


def test_count_crossings_counts_only_people_who_fully_cross():
    actors = [
        Actor("astronaut", [(0, 0.16), (2, -0.4)]),
        Actor("admiral", [(0.5, 0.42), (2.5, -0.03)]),
        Actor("motorcycle", [(0, 0.3), (2.5, -0.32)]),
    ]
    with VideoOutput("clip.mp4", 10) as video:
        for frame in islice(PanTiltCamera(actors), 0, 90, 3):
            video.write(*frame)
    # A background test run ignores SIGINT, and the child process would inherit that.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    command = [sys.executable, EXAMPLES / "count_crossings.py", "320"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as counter:
        signal.signal(signal.SIGINT, previous_handler)
        options = "source:=clip.mp4 lockstep:=true wait_for_subscribers:=tracks memory:=none"
        launch_command = ["bio-vision", "launch", "vap", *options.split(), "scene_model:="]
        with subprocess.Popen(launch_command) as launch:
            try:
                wait_for_launch(launch, counter)
                counter.send_signal(signal.SIGINT)
                output, _ = counter.communicate(timeout=60)
            finally:
                launch.terminate()
                counter.kill()
    assert re.fullmatch(r"1: #\d+ right\n", output)
    assert counter.returncode == 0


def test_follow_taught_follows_an_object_taught_from_other_photos():
    Path("photos").mkdir()
    background = np.full((512, 512, 3), (225, 232, 236), np.uint8)
    for yaw_deg in (0, 72, 144, 216, 288, 36):
        photo, _ = PROPS["tea tin"].render(
            background, np.array([256, 256]), 220, np.radians(yaw_deg), 0.4
        )
        cv2.imwrite("new.jpg" if yaw_deg == 36 else f"photos/{yaw_deg}.jpg", photo)
    run_command("bio-vision", "teach", "tea tin", "photos", "--memory", "tin")
    Path("quick.yaml").write_text("scene_model:\ncpu_budget: 0.1")
    options = "--memory", "tin", "--seconds", 4.1, "--config", "quick.yaml"
    output = run_command(
        sys.executable, EXAMPLES / "follow_taught.py", "tea tin", "new.jpg", *options
    )

    status_lines = re.findall(r"(\d) s: pan (-?\d+), following (\d+)", output)
    assert len({track for _, _, track in status_lines}) == 1, output
    # The object is half way along its first leg.
    assert status_lines[-1][0] == "4"
    assert int(status_lines[-1][1]) == pytest.approx(np.degrees(0.4), abs=5)
    with open_source("followed.mp4") as video:
        assert video.frame_count == 123


def test_search_own_photos_finds_the_trained_classes_in_unseen_photos():
    rng = np.random.default_rng(0)
    for name, color in {"rust": (20, 60, 170), "mould": (40, 130, 30), "good": None}.items():
        Path("my parts", name).mkdir(parents=True)
        for index in range(40):
            photo = rng.normal(rng.uniform(150, 210), 8, (120, 160, 3)).clip(0, 255)
            if color:
                center = rng.integers((60, 45), (100, 75)).tolist()
                cv2.circle(photo, center, int(rng.integers(35, 50)), color, cv2.FILLED)
            cv2.imwrite(f"my parts/{name}/IMG_{index}.JPG", photo.astype(np.uint8))
    small_config = (
        "pretrain_updates=60 search_updates=40 rounds=1 pretrain_cubes=16 cameras=16 unroll=4"
    )
    options = [
        f"--set={assignment}"
        for assignment in [*small_config.split(), "max_views=6", "what_maps=8,16,16"]
    ]
    output = run_command(EXAMPLES / "search_own_photos.sh", "my parts", "--device=cpu", *options)

    score, search = map(json.loads, output.splitlines())
    assert score["searches"] == 12
    assert score["accuracy"] >= 0.8
    assert score["false_finds"] <= 0.1
    assert search["target"] in ("rust", "mould")
    assert cv2.imread("search.png").std() > 10


def test_identify_parts_names_the_part_under_the_camera(recorded_views):
    output = run_command(EXAMPLES / "identify_parts.sh", recorded_views, "memory", "--cube", 2)
    assert json.loads(output)["found"] == "block c"
    assert cv2.imread("search.png") is not None
