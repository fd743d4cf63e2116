"""Summarizes a graph's /diagnostics, for the web page and `bio-vision status`."""

import time
from dataclasses import dataclass
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus

from bio_vision.nodes.launch.registry import WEB_NODES

STALE_AFTER_S = 5.0
LEVEL_NAMES = {DiagnosticStatus.OK: "ok", DiagnosticStatus.WARN: "warning"}
SUMMARY_FIELDS: dict[str, tuple[str, str, type]] = {
    "source": ("camera", "source", str),
    "rate_hz": ("tracker", "rate_hz", float),
    "latency_ms": ("tracker", "delay_ms", float),
    "detector_share": ("attention", "detector_share", float),
    "dropped_frames": ("attention", "dropped_frames", int),
    "learning": ("learner", "learning", str),
    "example_count": ("learner", "examples", int),
}
"""For each field of the summary: its node, its diagnostic key and its type."""


@dataclass(frozen=True)
class NodeHealth:
    level: str
    message: str
    values: dict[str, str]
    received_s: float


class GraphHealth:
    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self.nodes: dict[str, NodeHealth] = {}

    def on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            if status.hardware_id == self._namespace:
                self.nodes[status.name.rpartition("/")[2]] = NodeHealth(
                    LEVEL_NAMES.get(status.level, "error"),
                    status.message,
                    {pair.key: pair.value for pair in status.values},
                    time.monotonic(),
                )

    def build_summary(self) -> dict[str, Any]:
        """Returns JSON values. A figure that no running node reports is None."""
        cutoff_s = time.monotonic() - STALE_AFTER_S
        running = {name: node for name, node in self.nodes.items() if node.received_s > cutoff_s}
        summary: dict[str, Any] = {"is_running": bool(running.keys() - set(WEB_NODES))}
        for field, (name, key, parse) in SUMMARY_FIELDS.items():
            text = running[name].values.get(key) if name in running else None
            summary[field] = None if text is None else parse(text)
        loads = {
            node.values["pid"]: float(node.values["cpu_percent"])
            for node in running.values()
            if {"pid", "cpu_percent"} <= node.values.keys()
        }
        summary["cpu_percent"] = sum(loads.values()) if loads else None
        summary["nodes"] = {
            name: {"level": node.level, "message": node.message}
            if name in running
            else {"level": "error", "message": "not responding"}
            for name, node in self.nodes.items()
        }
        return summary
