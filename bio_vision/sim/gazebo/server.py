"""Runs a Gazebo world one frame at a time, on request from `client.py`.

This script runs in Gazebo's own Python, so it must not import bio_vision. The simulation is part
of this process, which exits when the client closes the connection.
"""

import json
import os
import queue
import sys
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from google.protobuf.json_format import ParseDict
from gz.sim import TestFixture
from gz.transport import Node

MESSAGE_TIMEOUT_S = 1.0
MAX_RETRY_COUNT = 60
SERVICE_TIMEOUT_MS = 5000
NS_PER_S = 10**9


def import_message_type(name: str) -> Any:
    """Return the gz.msgs class for a `name` such as "entity_factory.EntityFactory"."""
    module_name, class_name = name.split(".")
    return getattr(import_module(f"gz.msgs.{module_name}_pb2"), class_name)


class World:
    """Each public method is a request, and returns (metadata, pixels) or None."""

    def __init__(self, path: str) -> None:
        self._node, self._time_ns = Node(), 0
        self._publishers: dict[str, Any] = {}
        self._images = self._subscribe_topic("/camera/image", "image.Image")
        self._depth_images = self._subscribe_topic("/camera/depth_image", "image.Image")
        self._joint_states = self._subscribe_topic("/camera/joints", "model.Model")
        self._fixture = TestFixture(path)
        self._fixture.on_post_update(self._on_step)
        self._fixture.finalize()
        self._server = self._fixture.server()
        if not self._server.has_entity("camera", 0):
            raise RuntimeError("the world has no camera: include model://head")

    def publish_value(self, topic: str, value: float) -> None:
        message_type = import_message_type("double.Double")
        if topic not in self._publishers:
            self._publishers[topic] = self._node.advertise(topic, message_type)
        self._publishers[topic].publish(message_type(data=value))

    def call_service(self, service: str, type_name: str, fields: dict[str, Any]) -> None:
        request = ParseDict(fields, import_message_type(type_name)())
        response_type = import_message_type("boolean.Boolean")
        has_response, response = self._node.request(
            service, request, type(request), response_type, SERVICE_TIMEOUT_MS
        )
        if not (has_response and response.data):
            raise RuntimeError(f"the service {service} failed")

    def capture_frame(self, period_ns: int, with_joints: bool) -> tuple[dict[str, Any], bytes]:
        """Simulate up to the next multiple of `period_ns`, and return the image of that time."""
        frame_time_ns = (self._time_ns // period_ns + 1) * period_ns
        while self._time_ns < frame_time_ns:
            self._step_simulation()
        image = self._wait_for_message(self._images, frame_time_ns)
        stamp_ns = get_stamp_ns(image)
        joints = self._wait_for_message(self._joint_states, stamp_ns).joint if with_joints else ()
        metadata = {
            "stamp": stamp_ns / NS_PER_S,
            "shape": (image.height, image.width, 3),
            "joints": {joint.name: joint.axis1.position for joint in joints},
        }
        return metadata, image.data

    def read_depth(self, stamp_ns: int) -> tuple[dict[str, Any], bytes]:
        image = self._wait_for_message(self._depth_images, stamp_ns)
        return {"shape": (image.height, image.width)}, image.data

    def _subscribe_topic(self, topic: str, type_name: str) -> "queue.SimpleQueue[Any]":
        messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._node.subscribe(import_message_type(type_name), topic, messages.put)
        return messages

    def _step_simulation(self) -> None:
        if not self._server.run(True, 1, False):
            raise RuntimeError("the simulation step failed")

    def _on_step(self, info: Any, _: Any) -> None:
        self._time_ns = round(info.sim_time.total_seconds() * 1e6) * 1000

    def _wait_for_message(self, messages: "queue.SimpleQueue[Any]", min_stamp_ns: int) -> Any:
        # Rendering runs in its own thread. During startup, and occasionally later, it skips a step
        # without an error, and renders again only after another step.
        for _ in range(MAX_RETRY_COUNT):
            with suppress(queue.Empty):
                while (
                    get_stamp_ns(message := messages.get(timeout=MESSAGE_TIMEOUT_S)) < min_stamp_ns
                ):
                    pass
                return message
            self._step_simulation()
        raise RuntimeError(
            f"the camera published nothing in {MAX_RETRY_COUNT * MESSAGE_TIMEOUT_S:g} s"
        )


def get_stamp_ns(message: Any) -> int:
    return message.header.stamp.sec * NS_PER_S + message.header.stamp.nsec


def serve_requests(connection: Connection, world_path: str) -> None:
    world = World(world_path)
    while True:
        method, *arguments = json.loads(connection.recv_bytes())
        metadata, pixels = getattr(world, method)(*arguments) or ({}, b"")
        connection.send_bytes(json.dumps(metadata).encode())
        connection.send_bytes(pixels)


if __name__ == "__main__":
    try:
        serve_requests(Connection(int(sys.argv[1])), sys.argv[2])
    except Exception as error:
        print(f"[error] {error}", flush=True)
    os._exit(0)  # The rendering threads would block a normal exit.
