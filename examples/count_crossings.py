"""Counts the people who cross a vertical line: python count_crossings.py X_IN_PIXELS"""

import sys
from contextlib import suppress

import rclpy
from vision_msgs.msg import Detection2DArray

line_px, started_left, crossed_ids = float(sys.argv[1]), {}, set()


def on_tracks(message: Detection2DArray) -> None:
    for track in message.detections:
        offset_px = track.bbox.center.position.x - line_px
        is_off_line = abs(offset_px) > track.bbox.size_x / 2  # The box does not touch the line.
        is_new = track.results[0].hypothesis.class_id == "person" and track.id not in crossed_ids
        if (
            is_off_line
            and started_left.setdefault(track.id, offset_px < 0) == (offset_px > 0)
            and is_new
        ):
            crossed_ids.add(track.id)
            print(
                f"{len(crossed_ids)}: #{track.id} {'right' if offset_px > 0 else 'left'}",
                flush=True,
            )


rclpy.init()
node = rclpy.create_node("counter", namespace="bio_vision")
node.create_subscription(Detection2DArray, "tracks", on_tracks, 100)
with suppress(KeyboardInterrupt, rclpy.executors.ExternalShutdownException):
    rclpy.spin(node)
