"""Runs the callbacks of a process's nodes in one thread, on rclpy's SingleThreadedExecutor.

The executor rebuilds its wait set for every message, and each node has a dozen services. So the
services join the wait set only once per PERIODIC_INTERVAL_S: see `GraphNode.services`.
"""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from diagnostic_msgs.msg import DiagnosticArray, KeyValue
from rclpy.clock import Clock
from rclpy.executors import Executor, SingleThreadedExecutor, TimeoutException

from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.nodes.runtime.topics import has_subscribers

PERIODIC_INTERVAL_S = 0.2
DIAGNOSTICS_INTERVAL_S = 1.0


def spin_nodes(nodes: Sequence[GraphNode], is_done: Callable[[], bool]) -> None:
    executor = SingleThreadedExecutor()
    diagnostics = DiagnosticsPublisher(nodes)
    buses = dict.fromkeys(node.bus for node in nodes)
    is_due = threading.Event()
    # This clock runs even when simulated time does not.
    nodes[0].create_timer(PERIODIC_INTERVAL_S, is_due.set, clock=Clock())
    for node in nodes:
        node.is_serving_requests = False
        executor.add_node(node)
    try:
        while not is_done():
            executor.spin_once()
            if is_due.is_set():
                is_due.clear()
                _serve_requests(executor, nodes)
                for node in nodes:
                    for callback in node.periodic_callbacks if node.is_active else ():
                        callback()
                diagnostics.publish_if_due()
            for bus in buses:
                bus.deliver_messages()
    finally:
        # Garbage collection may destroy its members in an order that prints a traceback.
        executor.shutdown(timeout_sec=0)


def _serve_requests(executor: Executor, nodes: Sequence[GraphNode]) -> None:
    """Runs each callback that is ready once, the services' included."""
    for node in nodes:
        node.is_serving_requests = True
    with suppress(TimeoutException):
        while True:
            handler, _, _ = executor.wait_for_ready_callbacks(timeout_sec=0)
            handler()
            handler.result()
    for node in nodes:
        node.is_serving_requests = False


class DiagnosticsPublisher:
    def __init__(self, nodes: Sequence[GraphNode]) -> None:
        self._nodes = nodes
        self._publisher = nodes[0].advertise(DiagnosticArray, "/diagnostics")
        self._next_publish_s = time.monotonic() + DIAGNOSTICS_INTERVAL_S
        self._period_start_s, self._cpu_time_s = time.monotonic(), time.process_time()

    def publish_if_due(self) -> None:
        if time.monotonic() < self._next_publish_s:
            return
        self._next_publish_s = time.monotonic() + DIAGNOSTICS_INTERVAL_S - PERIODIC_INTERVAL_S / 2
        process_values = self._measure_process()
        if is_subscribed := has_subscribers(self._publisher):
            message = DiagnosticArray(status=[node.get_status() for node in self._nodes])
            for status in message.status:
                status.values += process_values
            message.header.stamp = self._nodes[0].get_clock().now().to_msg()
            self._publisher.publish(message)
        for node in self._nodes:
            node.diagnostics.has_subscribers = is_subscribed
            node.diagnostics.start_period()

    def _measure_process(self) -> list[KeyValue]:
        """Returns the process id, and its CPU load since the last call."""
        now_s, cpu_time_s = time.monotonic(), time.process_time()
        core_count = (cpu_time_s - self._cpu_time_s) / (now_s - self._period_start_s)
        self._period_start_s, self._cpu_time_s = now_s, cpu_time_s
        return [
            KeyValue(key="pid", value=str(os.getpid())),
            KeyValue(key="cpu_percent", value=f"{100 * core_count:.0f}"),
        ]
