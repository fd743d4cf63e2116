"""Reads a running graph's tracks and health once, for `bio-vision status`."""

import time
from dataclasses import asdict
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from std_msgs.msg import String
from vision_msgs.msg import Classification, Detection2DArray

from bio_vision.core.errors import InputError
from bio_vision.core.labels import format_scene_name
from bio_vision.nodes.conversions.detections import msg_to_tracks
from bio_vision.nodes.graph_health import GraphHealth
from bio_vision.nodes.runtime.client import SERVICE_DISCOVERY_TIMEOUT_S, create_command_node
from bio_vision.nodes.runtime.topics import DEFAULT_QOS, LATCHED_QOS

TRACKS_TIMEOUT_S = 5.0
COLLECTION_S = 1.4
"""Covers a second report from each process. A node measures latency only while it has a reader."""


def read_status(namespace: str) -> dict[str, Any]:
    """Returns JSON values: the health summary, `scene`, `gaze` and `tracks`. Needs `init_ros`.

    Raises:
        InputError: No graph reports in `namespace`.
    """
    node = create_command_node(namespace)
    health = GraphHealth(node.get_namespace())
    fields: dict[str, Any] = {"scene": None, "gaze": None, "tracks": None}

    def on_tracks(message: Detection2DArray) -> None:
        fields["tracks"] = [
            {key: value for key, value in asdict(track).items() if key not in ("velocity", "seen")}
            for track in msg_to_tracks(message)
        ]

    def on_scene(message: Classification) -> None:
        for result in message.results[:1]:
            fields["scene"] = format_scene_name(result.class_id, result.score)

    node.create_subscription(DiagnosticArray, "/diagnostics", health.on_diagnostics, DEFAULT_QOS)
    node.create_subscription(Detection2DArray, "tracks", on_tracks, 1)
    node.create_subscription(Classification, "scene", on_scene, LATCHED_QOS)
    node.create_subscription(
        String, "gaze/state", lambda message: fields.update(gaze=message.data), LATCHED_QOS
    )
    deadline_s = time.monotonic() + SERVICE_DISCOVERY_TIMEOUT_S
    while not health.nodes:
        if time.monotonic() > deadline_s:
            raise InputError(f"no graph is running in the namespace {node.get_namespace()}")
        rclpy.spin_once(node, timeout_sec=0.1)
    start_s = time.monotonic()
    while True:
        awaits_tracks = "tracker" in health.nodes and fields["tracks"] is None
        if time.monotonic() - start_s > (TRACKS_TIMEOUT_S if awaits_tracks else COLLECTION_S):
            break
        rclpy.spin_once(node, timeout_sec=0.1)
    return {"namespace": node.get_namespace(), **health.build_summary(), **fields}
