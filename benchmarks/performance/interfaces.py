"""The wall time of each feature through each interface, on an input and one ten times larger.

python -m benchmarks.performance.interfaces --video FILE [--detector yolo11n.onnx]

FILE is any video of people. Every time is of a new process, and includes its start.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import aiohttp
import cv2
import numpy as np

from benchmarks.learning.props import PROPS
from benchmarks.performance.web_page import receive_frames
from benchmarks.tracking.live import GraphProcess
from bio_vision.cameras import open_source
from bio_vision.nodes.runtime.dds import init_ros
from bio_vision.outputs.video import VideoOutput
from bio_vision.settings import Settings

SCALES = (1, 10)
FRAME_COUNT, PHOTO_COUNT = 15, 3
TIMEOUT_S = 300
PYTHON_SCRIPT = """
import sys
from bio_vision import Pipeline
from bio_vision.cameras import open_source
from bio_vision.settings import load_settings
with open_source(sys.argv[1]) as source, Pipeline(load_settings(detector=sys.argv[2])) as pipeline:
    for frame in source:
        print(pipeline.update(*frame))
"""


@dataclass(frozen=True)
class Inputs:
    """Files in `directory`: video.mp4, photos/, config.yaml, and the memories that are taught."""

    directory: Path
    frame_count: int
    detector: str


def write_inputs(directory: Path, video_path: Path, scale: int, detector: str) -> Inputs:
    """A video that is too short is played forward and backward."""
    (directory / "photos").mkdir(parents=True)
    (directory / "config.yaml").write_text(json.dumps({"detector": detector}))
    frame_count = scale * FRAME_COUNT
    with open_source(str(video_path)) as source:
        images, rate_hz = [frame.image for frame in islice(source, frame_count)], source.rate_hz
    with VideoOutput(directory / "video.mp4", rate_hz) as video:
        for index, image in enumerate(islice(cycle([*images, *images[-2:0:-1]]), frame_count)):
            video.write(image, index / rate_hz)
    background = np.full((512, 512, 3), 230, np.uint8)
    for index, yaw_rad in enumerate(np.linspace(0, 2 * np.pi, scale * PHOTO_COUNT, endpoint=False)):
        photo, _ = PROPS["tea tin"].render(background, np.array([256, 256]), 220, yaw_rad, 0.4)
        cv2.imwrite(directory / "photos" / f"{index}.jpg", photo)
    return Inputs(directory, frame_count, detector)


def time_python(inputs: Inputs, *arguments: str) -> float:
    start_s = time.monotonic()
    result = subprocess.run(
        [sys.executable, *arguments], cwd=inputs.directory, capture_output=True, timeout=TIMEOUT_S
    )
    if result.returncode:
        raise RuntimeError(f"{arguments} failed: {result.stderr.decode()}")
    return time.monotonic() - start_s


def time_command(line: str, inputs: Inputs) -> float:
    return time_python(inputs, "-m", "bio_vision", *line.split())


def time_pipeline(inputs: Inputs) -> float:
    return time_python(inputs, "-c", PYTHON_SCRIPT, "video.mp4", inputs.detector)


def wait_for_tracks(graph: GraphProcess, message_count: int) -> None:
    deadline_s = time.time() + TIMEOUT_S
    while len(graph.received) < message_count:
        if time.time() > deadline_s:
            raise TimeoutError(f"received {len(graph.received)} of {message_count} messages")
        graph.spin_until(time.time() + 0.02)


def list_lockstep_arguments(inputs: Inputs) -> list[str]:
    source = inputs.directory / "video.mp4"
    return [f"source:={source}", f"detector:={inputs.detector}", "lockstep:=true"]


def time_graph(mode: str, inputs: Inputs) -> float:
    """Until a subscriber has the tracks of every frame."""
    start_s = time.monotonic()
    arguments = *list_lockstep_arguments(inputs), "wait_for_subscribers:=tracks", "loop:=true", mode
    with closing(GraphProcess(*arguments)) as graph:
        wait_for_tracks(graph, inputs.frame_count)
        return time.monotonic() - start_s


def time_web_page(inputs: Inputs) -> float:
    """Until the graph ends with the video, while a client takes the page's frames."""
    command = [sys.executable, "-m", "bio_vision", "launch", "vap", "web:=true", "web_port:=0"]
    command += [f"namespace:=bench_{os.getpid()}", "memory:=none", *list_lockstep_arguments(inputs)]
    start_s, frames, log = time.monotonic(), list[bytes](), ""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as graph:
        try:
            assert graph.stderr is not None
            while not (match := re.search(r" is at (\S+)", log)):
                log += graph.stderr.readline() or sys.exit(f"the graph has ended:\n{log}")
            with suppress(aiohttp.ClientConnectionResetError):
                asyncio.run(asyncio.wait_for(receive_frames(match[1], frames), TIMEOUT_S))
            log += graph.communicate(timeout=TIMEOUT_S)[1]
        finally:
            graph.terminate()
    if graph.returncode or not frames:
        raise RuntimeError(f"the page received {len(frames)} frames:\n{log}")
    return time.monotonic() - start_s


def time_graph_teaching(inputs: Inputs) -> float:
    """The command alone, which returns once the class is in effect."""
    with closing(GraphProcess("source:=sim", f"detector:={inputs.detector}")) as graph:
        wait_for_tracks(graph, 1)
        return time_command(f"teach tin photos --namespace {graph.node.get_namespace()}", inputs)


def build_command_timer(line: str) -> Callable[[Inputs], float]:
    return partial(time_command, f"{line} --config config.yaml")


TIMERS: dict[str, Callable[[Inputs], float]] = {
    "Track, command line": build_command_timer("track video.mp4"),
    "Track, Python": time_pipeline,
    "Track, ROS composed": partial(time_graph, "composed:=true"),
    "Track, ROS separate": partial(time_graph, "composed:=false"),
    "Track, web page": time_web_page,
    "Teach a class, command line": build_command_timer("teach tin photos --memory class"),
    "Teach a class, ROS": time_graph_teaching,
    "Teach an individual, command line": build_command_timer(
        "teach Tina photos --individual --memory class"
    ),
    "Track with both, command line": build_command_timer("track video.mp4 --memory class"),
    "Teach by text, command line": build_command_timer("teach bag --text bag --memory text"),
    "Track with the text, command line": build_command_timer("track video.mp4 --memory text"),
    "List the examples, command line": partial(time_command, "memory list class"),
}
"""Tracking includes re-identification and learning. A row may use the memory of an earlier one."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--video", type=Path, required=True)
    parser.add_argument("--detector", default=Settings().detector)
    parser.add_argument("--scales", type=int, nargs="+", default=SCALES)
    arguments = parser.parse_args()
    detector = arguments.detector
    detector = str(Path(detector).resolve()) if Path(detector).exists() else detector
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    with init_ros(), tempfile.TemporaryDirectory() as directory:
        inputs_by_scale = {
            scale: write_inputs(Path(directory, str(scale)), arguments.video, scale, detector)
            for scale in arguments.scales
        }
        sizes = [
            f"{n * FRAME_COUNT} frames or {n * PHOTO_COUNT} photos, s" for n in inputs_by_scale
        ]
        print("| feature |", *(f"{size} |" for size in sizes))
        print("| --- |" + " ---: |" * len(sizes))
        for name, timer in TIMERS.items():
            durations_s = [timer(inputs) for inputs in inputs_by_scale.values()]
            print(f"| {name} |", *(f"{value:.1f} |" for value in durations_s), flush=True)


if __name__ == "__main__":
    main()
