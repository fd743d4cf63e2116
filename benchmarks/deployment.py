"""Measures node restart time, shutdown time, idle CPU load and memory per camera.

python -m benchmarks.deployment restarts|cameras
"""

import argparse
import os
import signal
import tempfile
import time
from collections.abc import Callable
from contextlib import closing

import psutil

from benchmarks.tracking.live import GraphProcess
from bio_vision.nodes.runtime.dds import init_ros

KILLED_NODES = ("camera", "attention", "classifier", "context", "itc", "tracker", "learner")
SETTLE_S = 6.0
IN_FLIGHT_S = 0.2
"""A frame stamped this long after a kill cannot have passed through the killed process."""
RUN_S = 30.0


def measure_restarts() -> None:
    from bio_vision.nodes.conversions.stamps import stamp_to_seconds

    def wait_for_tracks(after_s: float) -> float:
        graph.received.clear()

        def get_arrival_times() -> list[float]:
            received = graph.received
            return [
                arrival_s
                for message, arrival_s, _ in received
                if message.detections and stamp_to_seconds(message.header.stamp) > after_s
            ]

        wait_until(graph, get_arrival_times)
        return get_arrival_times()[0]

    with (
        tempfile.TemporaryDirectory() as memory,
        closing(GraphProcess("composed:=false", f"memory:={memory}")) as graph,
    ):
        wait_for_scene(graph, "")
        (launch,) = psutil.Process().children()
        for name in KILLED_NODES:
            graph.spin_until(time.time() + SETTLE_S)
            (node,) = (child for child in launch.children() if f"{name}_node" in child.cmdline())
            node.kill()
            kill_s = time.time()
            recovery_s = wait_for_tracks(kill_s + IN_FLIGHT_S) - kill_s
            print(f"{name} killed: tracks after {recovery_s:.1f} s", flush=True)
        graph.spin_until(time.time() + SETTLE_S)
        print(f"Ctrl-C, a process for each node: {measure_shutdown_s(launch):.1f} s")


def measure_cameras() -> None:
    resident_mb = []
    for count in (1, 4):
        names = [f"/bench_{os.getpid()}_{count}/camera_{index}" for index in range(count)]
        with closing(GraphProcess(f"namespace:={','.join(names)}")) as graph:
            (launch,) = psutil.Process().children()
            for name in names:
                wait_for_scene(graph, f"{name}/")
            active_cores = measure_cpu_cores(graph, launch, RUN_S)
            resident_mb.append(launch.memory_info().rss / 1e6)
            change_state(graph, names, "deactivate")
            inactive_cores = measure_cpu_cores(graph, launch, SETTLE_S)
            change_state(graph, names, "activate")
            print(
                f"{count} in a process: {resident_mb[-1]:.0f} MB, {active_cores:.2f} cores, or "
                f"{inactive_cores:.3f} deactivated; "
                f"Ctrl-C while running, {measure_shutdown_s(launch):.1f} s",
                flush=True,
            )
    print(f"four cameras take {resident_mb[1] / resident_mb[0]:.2f} times the memory of one")


def change_state(graph: GraphProcess, namespaces: list[str], transition: str) -> None:
    """Requests `transition` from each camera node, then waits SETTLE_S."""
    from lifecycle_msgs.msg import Transition
    from lifecycle_msgs.srv import ChangeState

    for namespace in namespaces:
        client = graph.node.create_client(ChangeState, f"{namespace}/camera/change_state")
        wait_until(graph, client.service_is_ready)
        request = ChangeState.Request(transition=Transition(label=transition))
        wait_until(graph, client.call_async(request).done)
    graph.spin_until(time.time() + SETTLE_S)


def wait_until(graph: GraphProcess, condition: Callable[[], object]) -> None:
    while not condition():
        graph.spin_until(time.time() + 0.05)


def wait_for_scene(graph: GraphProcess, namespace: str) -> None:
    """The scene model is the last to load."""
    from vision_msgs.msg import Classification

    from bio_vision.nodes.runtime.topics import LATCHED_QOS

    scenes: list[Classification] = []
    graph.node.create_subscription(Classification, f"{namespace}scene", scenes.append, LATCHED_QOS)
    wait_until(graph, lambda: scenes)


def measure_cpu_cores(graph: GraphProcess, launch: psutil.Process, period_s: float) -> float:
    launch.cpu_percent()
    graph.spin_until(time.time() + period_s)
    return launch.cpu_percent() / 100


def measure_shutdown_s(launch: psutil.Process) -> float:
    start_s = time.monotonic()
    launch.send_signal(signal.SIGINT)
    assert launch.wait() == 0
    return time.monotonic() - start_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("restarts", "cameras"))
    measure = measure_restarts if parser.parse_args().measure == "restarts" else measure_cameras
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    with init_ros():
        measure()


if __name__ == "__main__":
    main()
