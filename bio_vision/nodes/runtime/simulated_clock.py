"""Reads /clock on demand, once for all nodes of a process.

A simulator publishes /clock at up to 1 kHz. Waking the executor for each message and each node
would cost more than the frames do.
"""

import os
import threading

import rclpy
from rclpy.clock import Clock
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter


class SimulatedClock:
    """A hidden node with its own executor, created by the first read. It is thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reader: tuple[Node, SingleThreadedExecutor] | None = None

    def get_clock(self) -> Clock:
        """The clock, set to the newest message on /clock."""
        with self._lock:
            node, executor = self._reader = self._reader or _create_reader()
            # Every second call only ends the previous call's pass over the wait set.
            executor.spin_once(0)
            executor.spin_once(0)
            return node.get_clock()

    def close(self) -> None:
        with self._lock:
            if self._reader is not None:
                node, executor = self._reader
                executor.shutdown(timeout_sec=0)
                node.destroy_node()


def _create_reader() -> tuple[Node, SingleThreadedExecutor]:
    name = f"_bio_vision_clock_{os.getpid()}"
    node = rclpy.create_node(
        name,
        cli_args=["--ros-args", "-r", f"__node:={name}"],  # Overrides the process's own remapping.
        enable_rosout=False,
        start_parameter_services=False,
        parameter_overrides=[Parameter("use_sim_time", value=True)],
    )
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    return node, executor
