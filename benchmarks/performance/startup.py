"""Time to the first tracks and peak memory, beside the peer's; or the default graph's memory.

python -m benchmarks.performance.startup track --data DIR --yolo yolo11n.onnx
python -m benchmarks.performance.startup graph [NAME:=VALUE ...]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

CLIP_NAME = "TUD-Campus"
REPEAT_COUNT = 5
GRAPH_DURATION_S = 60.0
PEER_SCRIPT = """
import sys, cv2
from benchmarks.tracking.peer import YoloBotSort
print(YoloBotSort(sys.argv[1], 25, ["person"]).update(cv2.imread(sys.argv[2]), 0), flush=True)
"""


def measure_process(arguments: list[str]) -> tuple[float, float, float]:
    """Seconds until the first output line, CPU seconds until the exit, and the peak RSS in MB."""
    start_s = time.monotonic()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        line = process.stdout.readline()
        latency_s = time.monotonic() - start_s
        _, status, usage = os.wait4(process.pid, 0)
    if status or b"person" not in line:
        raise RuntimeError(f"{arguments} gave {line!r} and wait status {status}")
    return latency_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def measure_track(data_directory: Path, yolo_path: Path) -> None:
    """The methods alternate. The first round fills the caches, and is not counted."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    with tempfile.TemporaryDirectory() as directory:
        photo, config = f"{directory}/frame.png", Path(directory) / "yolo.yaml"
        video = cv2.VideoCapture(data_directory / "video" / CLIP_NAME / "video.mp4")
        cv2.imwrite(photo, video.read()[1])
        config.write_text(json.dumps({"detector": str(yolo_path)}))
        track = ["-m", "bio_vision", "track", photo]
        methods = {
            "Peer": ["-c", PEER_SCRIPT, str(yolo_path), photo],
            "bio_vision, YOLO11n": [*track, "--config", str(config)],
            "bio_vision, DETR": track,
        }
        rounds = [list(map(measure_process, methods.values())) for _ in range(1 + REPEAT_COUNT)]
    medians = np.median(rounds[1:], 0)
    print("| one frame | first tracks, s | CPU s | peak MB |\n| --- | ---: | ---: | ---: |")
    for name, (latency_s, cpu_s, peak_mb) in zip(methods, medians, strict=True):
        print(f"| {name} | {latency_s:.2f} | {cpu_s:.2f} | {peak_mb:.0f} |")
    print("YOLO11n, of the peer's:", *(medians[1] / medians[0]).round(2))


def measure_graph(launch_arguments: list[str]) -> None:
    """The composed graph on the simulator, with a new memory."""
    import psutil

    from benchmarks.tracking.live import GraphProcess
    from bio_vision.nodes.runtime.dds import init_ros

    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    with (
        init_ros(),
        tempfile.TemporaryDirectory() as memory,
        closing(GraphProcess(f"memory:={memory}", *launch_arguments)) as graph,
    ):
        start_s, (launch,) = time.time(), psutil.Process().children()
        resident_mb = []
        while time.time() < start_s + GRAPH_DURATION_S:
            graph.spin_until(time.time() + 0.5)
            resident_mb.append(launch.memory_info().rss / 1e6)
        status = Path(f"/proc/{launch.pid}/status").read_text()
    peak_mb = int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    first_s = next(arrival_s for message, arrival_s, _ in graph.received if message.detections)
    print(
        f"first tracks after {first_s - start_s:.1f} s; peak {peak_mb:.0f} MB; "
        f"median of the second half {np.median(resident_mb[len(resident_mb) // 2 :]):.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(dest="measure", required=True)
    track = subparsers.add_parser("track")
    track.add_argument("--data", type=Path, required=True)
    track.add_argument("--yolo", type=Path, required=True)
    subparsers.add_parser("graph").add_argument("launch_arguments", nargs="*")
    arguments = parser.parse_args()
    if arguments.measure == "track":
        measure_track(arguments.data, arguments.yolo.resolve())
    else:
        measure_graph(arguments.launch_arguments)


if __name__ == "__main__":
    main()
