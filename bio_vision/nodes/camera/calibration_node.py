"""Gives `bio-vision calibrate` access to a camera or mount on ROS topics."""

import time
from collections import deque
from collections.abc import Callable, Iterator

from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data

from bio_vision.cameras import Frame
from bio_vision.core.errors import InputError
from bio_vision.mounts.factory import ScaledMount, open_configured_source
from bio_vision.nodes.camera.joint_mount import JointMount
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.runtime.base_node import GraphNode, NodeOptions
from bio_vision.nodes.runtime.image_input import AnyImage, ImageInput
from bio_vision.nodes.runtime.topics import has_subscribers
from bio_vision.nodes.settings import VapSettings

STARTUP_TIMEOUT_S = 20.0
POLL_INTERVAL_S = 0.05


class CalibrationNode(GraphNode):
    def __init__(self, settings: VapSettings) -> None:
        super().__init__("calibration", NodeOptions(lambda _: settings))
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self)
        self._joint_stamps: deque[float] = deque(maxlen=1)
        self._images: deque[AnyImage] = deque(maxlen=1)
        self.mount = None
        if settings.mount == "joints":
            joints = JointMount(self, self._joint_stamps.append)
            self.mount = ScaledMount(joints, settings)
            self._wait_until(lambda: self._joint_stamps, joints.missing_joints_message)
            timeout_message = (
                f"no controller subscribes to {joints.trajectory_publisher.topic_name}"
            )
            self._wait_until(lambda: has_subscribers(joints.trajectory_publisher), timeout_message)

    def iter_frames(self) -> Iterator[Frame]:
        if self.settings.source.startswith("topic:"):
            image_input = ImageInput(self, lambda message: self._images.append(message), 1)
            while True:
                self._wait_until(lambda: self._images, f"no images on {self.settings.image_topic}")
                self._process_pending_messages()
                message = self._images.pop()
                if (image := image_input.decode_image(message)) is not None:
                    yield Frame(image, stamp_to_seconds(message.header.stamp) or time.monotonic())
        with open_configured_source(self.settings.source, self.settings) as source:
            for frame in source:
                self._process_pending_messages()
                yield frame

    def _process_pending_messages(self) -> None:
        """Processes the joint states that arrived since the last call."""
        self._run_periodic_callbacks()
        for _ in range(2 * qos_profile_sensor_data.depth):
            self._executor.spin_once(0)

    def _wait_until(self, condition: Callable[[], object], timeout_message: str) -> None:
        deadline = time.monotonic() + STARTUP_TIMEOUT_S
        while not condition():
            if time.monotonic() > deadline:
                raise InputError(timeout_message)
            self._run_periodic_callbacks()
            self._executor.spin_once(POLL_INTERVAL_S)

    def _run_periodic_callbacks(self) -> None:
        for callback in self.periodic_callbacks:
            callback()
