"""bio-vision status: a running graph's tracks and health."""

import argparse
import json
from typing import Any

from bio_vision.core.printable import escape_unprintable
from bio_vision.nodes.names import DEFAULT_NAMESPACE

FIELD_FORMATS = {
    "namespace": ("namespace", "{}"),
    "source": ("source", "{}"),
    "rate_hz": ("frame rate", "{:.1f} Hz"),
    "latency_ms": ("latency", "{:.0f} ms"),
    "dropped_frames": ("dropped frames", "{}"),
    "detector_share": ("detector share", "{:.0%}"),
    "cpu_percent": ("CPU", "{:.0f}% of one core"),
    "scene": ("scene", "{}"),
    "gaze": ("gaze", "{}"),
    "learning": ("learning", "{}"),
    "example_count": ("examples", "{}"),
}


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("status", help="show a running graph's tracks and health")
    parser.set_defaults(run=run)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--namespace", default=DEFAULT_NAMESPACE, metavar="NAME", help="the graph's namespace"
    )


def run(arguments: argparse.Namespace) -> None:
    from bio_vision.nodes.runtime.dds import init_ros

    with init_ros():
        from bio_vision.nodes.status import read_status

        status = read_status(arguments.namespace)
    print(json.dumps(status) if arguments.json else format_status(status))


def format_status(status: dict[str, Any]) -> str:
    lines = [
        f"{title:16}{template.format(status[key])}"
        for key, (title, template) in FIELD_FORMATS.items()
        if status[key] is not None
    ]
    problems = [
        f"{node['level']:16}{name}: {node['message']}"
        for name, node in status["nodes"].items()
        if node["level"] != "ok" or node["message"] == "inactive"
    ]
    lines += problems or [f"{'health':16}all {len(status['nodes'])} nodes are running"]
    if status["tracks"] is not None:
        lines += ["", *_format_tracks(status["tracks"])]
    return "\n".join(map(escape_unprintable, lines))


def _format_tracks(tracks: list[dict[str, Any]]) -> list[str]:
    if not tracks:
        return ["no tracks"]
    lines = [f"{'id':>7}  score   left    top  width height  label"]
    for track in tracks:
        box = "".join(f"{value:7.0f}" for value in track["box"])
        name = f" ({track['name']})" if track.get("name") else ""
        lines.append(f"{track['id']:7}{track['score']:7.0%}{box}  {track['label']}{name}")
    return lines
