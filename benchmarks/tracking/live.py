"""The ROS graph at camera rate, beside the same settings in lockstep.

python -m benchmarks.tracking.live --data DIR --detector yolo11n.onnx
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.clips import Clip, list_clip_directories
from benchmarks.tracking.scoring import score_tracks
from bio_vision import Pipeline
from bio_vision.cameras import open_source
from bio_vision.core.records import Track
from bio_vision.nodes.runtime.dds import init_ros
from bio_vision.settings import load_settings
from bio_vision.sim.pan_tilt import PanTiltCamera

DEADLINE_S = 0.05
MIN_RATE_HZ = 25
LOW_LOAD_SETTINGS = {"cpu_budget": 0.05, "learn": False}
"""Limits detector calls and refits, whose variable cost would mask that of the messages."""
WARMUP_FRAME_COUNT = 40
FIRST_FRAME_INDEX, LAST_FRAME_INDEX = 50, 350


class GraphProcess:
    """A launched graph, and a subscriber to its tracks."""

    def __init__(self, *arguments: str) -> None:
        import rclpy
        from rclpy.executors import SingleThreadedExecutor
        from vision_msgs.msg import Detection2DArray

        self.node = rclpy.create_node("bench", namespace=f"bench_{time.time_ns()}")
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        launch_arguments = [f"namespace:={self.node.get_namespace()}", "memory:=none", *arguments]
        self._process = subprocess.Popen(
            [sys.executable, "-m", "bio_vision", "launch", "vap", *launch_arguments]
        )
        self.received: list[tuple[Any, float, float]] = []
        """Each `tracks` message, with its arrival time and the graph's CPU time."""
        self.node.create_subscription(Detection2DArray, "tracks", self._on_tracks, 1000)

    def spin_until(self, deadline: float) -> None:
        assert self._process.poll() is None, "the graph has ended"
        while (remaining_s := deadline - time.time()) > 0:
            self._executor.spin_once(remaining_s)

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()
        self.node.destroy_node()

    def _on_tracks(self, message: Any) -> None:
        cpu_clock_id = (~self._process.pid << 3) | 2  # As clock_getcpuclockid, which Python lacks.
        self.received.append((message, time.time(), time.clock_gettime(cpu_clock_id)))


def measure_live(clip: Clip, detector: str) -> dict[str, float]:
    """Publishes `clip` at its frame rate, after blank frames until the graph is ready."""
    from sensor_msgs.msg import Image
    from std_msgs.msg import Header

    from bio_vision.nodes.conversions.detections import msg_to_tracks
    from bio_vision.nodes.conversions.images import image_to_msg
    from bio_vision.nodes.conversions.stamps import seconds_to_stamp, stamp_to_seconds

    with closing(GraphProcess("without:=camera", f"detector:={detector}")) as graph:
        camera = graph.node.create_publisher(Image, "image_raw", 10)
        blank_image = np.full((120, 160, 3), 128, np.uint8)
        while len(graph.received) < WARMUP_FRAME_COUNT:
            camera.publish(image_to_msg(blank_image, Header(stamp=seconds_to_stamp(time.time()))))
            graph.spin_until(time.time() + 0.1)
        graph.spin_until(start_s := time.time() + 0.5)
        graph.received.clear()
        for image, stamp in clip:
            camera.publish(image_to_msg(image, Header(stamp=seconds_to_stamp(start_s + stamp))))
            graph.spin_until(start_s + stamp + 1 / clip.rate_hz)
        graph.spin_until(time.time() + 0.5)
    delays_s = np.array(
        [
            arrival_s - stamp_to_seconds(message.header.stamp)
            for message, arrival_s, _ in graph.received
        ]
    )
    published = {
        round((stamp_to_seconds(message.header.stamp) - start_s) * clip.rate_hz): msg_to_tracks(
            message
        )
        for message, _, _ in graph.received
    }
    return {
        "answered, %": 100 * len(delays_s) / len(clip.images),
        "within 50 ms, %": 100 * float(np.mean(delays_s <= DEADLINE_S)),
        "median delay, ms": 1000 * float(np.median(delays_s)),
        "HOTA": score_live(clip, published),
    }


def score_lockstep(clip: Clip, detector: str) -> float:
    with Pipeline(load_settings(detector=detector)) as pipeline:
        return score_tracks(clip, [pipeline.update(*frame) for frame in clip])["HOTA"]


def score_live(clip: Clip, published: dict[int, list[Track]]) -> float:
    """Scores a dropped frame with the most recent published tracks."""
    frames: list[list[Track]] = []
    for index in range(len(clip.images)):
        frames.append(published.get(index, frames[-1] if frames else []))
    return score_tracks(clip, frames)["HOTA"]


def measure_overhead_ms() -> tuple[float, float]:
    """CPU time for a frame of the simulator, rendering included: in the graph, and in Pipeline."""
    from bio_vision.nodes.conversions.stamps import stamp_to_seconds

    def get_frame_index(message: Any) -> int:
        return round(stamp_to_seconds(message.header.stamp) * PanTiltCamera.rate_hz)

    arguments = [f"{name}:={value}" for name, value in LOW_LOAD_SETTINGS.items()]
    with closing(GraphProcess("lockstep:=true", *arguments)) as graph:
        while not graph.received or get_frame_index(graph.received[-1][0]) < LAST_FRAME_INDEX:
            graph.spin_until(time.time() + 0.5)
    graph_cpu_s = {get_frame_index(message): cpu_s for message, _, cpu_s in graph.received}
    pipeline_cpu_s = []
    with open_source("sim") as source, Pipeline(load_settings(**LOW_LOAD_SETTINGS)) as pipeline:
        for _, (image, stamp) in zip(range(LAST_FRAME_INDEX + 1), source, strict=False):
            pipeline.update(image, round(stamp, 9))
            pipeline_cpu_s.append(time.process_time())
    scale = 1000 / (LAST_FRAME_INDEX - FIRST_FRAME_INDEX)
    return scale * (graph_cpu_s[LAST_FRAME_INDEX] - graph_cpu_s[FIRST_FRAME_INDEX]), scale * (
        pipeline_cpu_s[LAST_FRAME_INDEX] - pipeline_cpu_s[FIRST_FRAME_INDEX]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--detector", default=load_settings().detector)
    parser.add_argument("--clips", nargs="+", metavar="CLIP")
    parser.add_argument("--overhead", action="store_true", help="only time the graph's messages")
    options = parser.parse_args()
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    with init_ros():
        if options.overhead:
            print("CPU ms a frame: graph {:.1f}, Pipeline {:.1f}".format(*measure_overhead_ms()))
            return
        for directory in list_clip_directories(options.data):
            if options.clips and directory.name not in options.clips:
                continue
            clip = Clip.read(directory)
            if clip.rate_hz >= MIN_RATE_HZ:
                metrics = measure_live(clip, options.detector)
                metrics["lockstep HOTA"] = score_lockstep(clip, options.detector)
                print(clip.name, {name: round(x, 1) for name, x in metrics.items()}, flush=True)


if __name__ == "__main__":
    main()
