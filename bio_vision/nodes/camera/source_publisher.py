"""Publishes a frame source on the topics of a camera driver."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

from rclpy.qos import QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from bio_vision.cameras import Frame, Source, paced
from bio_vision.cameras.mount import Move, SimulatedMount
from bio_vision.core.arrays import Image
from bio_vision.gaze.sightings import compute_focal_length
from bio_vision.mounts.factory import open_configured_source
from bio_vision.nodes.camera.mount_controller import MountController
from bio_vision.nodes.camera.reconnect import connect_with_retry
from bio_vision.nodes.conversions.camera_info import build_camera_info
from bio_vision.nodes.conversions.images import image_to_jpeg_msg, image_to_msg
from bio_vision.nodes.conversions.stamps import NS_PER_S, seconds_to_stamp
from bio_vision.nodes.conversions.transforms import (
    build_base_view_transforms,
    build_optical_view_transforms,
)
from bio_vision.nodes.names import add_namespace_prefix, split_names
from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.nodes.runtime.subscriptions import subscribe_while
from bio_vision.nodes.runtime.topics import (
    DEFAULT_QOS,
    DISCOVERY_TIMEOUT_S,
    INTERNAL_QOS,
    LATCHED_QOS,
    TRACK_TABLE_TOPIC,
    has_subscribers,
)

MAX_STAMP_LEAD_S, MAX_STAMP_LAG_S = 0.005, 0.5
POLL_INTERVAL_S = 0.25
CLOSE_TIMEOUT_S = 0.3
COMPRESSED_QOS = QoSProfile(depth=1)
"""Depth 1, so that no stale frames are sent after a network outage."""


class SourcePublisher:
    """Reads in a thread of its own, since a source may block."""

    def __init__(self, node: GraphNode, source: Source, controller: MountController | None) -> None:
        """`controller` drives a hardware mount. A simulated source gets its own."""
        self._node, self._settings, self._source = node, node.settings, source
        self._controller = (
            MountController(node, self._source)
            if isinstance(self._source, SimulatedMount)
            else controller
        )
        lockstep = self._settings.lockstep
        self._frame_id = add_namespace_prefix(node.get_namespace(), "camera_optical")
        node.advertise(TFMessage, "/tf_static", LATCHED_QOS).publish(
            build_base_view_transforms(node.get_namespace())
            if self._controller is not None and self._controller.publishes_tf
            else build_optical_view_transforms(node.get_namespace(), self._frame_id)
        )
        self._image_publisher = node.advertise(
            ImageMessage, "image_raw", LATCHED_QOS if lockstep else DEFAULT_QOS
        )
        self._jpeg_publisher = None
        if self._settings.compressed:
            self._jpeg_publisher = node.advertise(
                CompressedImage, "image_raw/compressed", COMPRESSED_QOS
            )
        self._info_publisher = node.advertise(CameraInfo, "camera_info")
        self._closed = threading.Event()
        self._tracks_received = threading.Event()
        self._is_holding_first_frame = self._settings.wait_for_tracks and not self._source.live
        arguments = ImageMessage, TRACK_TABLE_TOPIC, self._on_track_table, INTERNAL_QOS
        subscribe_while(node, lambda: lockstep or self._is_holding_first_frame, *arguments)
        self._is_released = False
        node.diagnostics.expect_frames()
        node.diagnostics.error_checks.append(lambda: self._source.problem)
        node.diagnostics.value_providers.append(lambda: {"source": self._source.name})
        node.deactivate_callbacks.append(self._release_source)
        self._executor = ThreadPoolExecutor(1, "camera")
        self._reader_future = self._executor.submit(self._run_reader)
        node.periodic_callbacks.append(self._check_finished)

    def close(self) -> None:
        self._closed.set()
        self._tracks_received.set()
        self._release_source()
        if self._source.live:
            wait([self._reader_future], CLOSE_TIMEOUT_S)
        else:
            self._executor.shutdown()
            self._source.close()

    def _release_source(self) -> None:
        """Closes a live source to stop its decoding. In a thread, since a stalled one blocks."""
        if self._source.live:
            self._is_released = True
            threading.Thread(target=self._source.close, daemon=True).start()

    def _wait_until_active(self) -> bool:
        """Waits while the node is inactive. False once it has been closed."""
        while not (self._node.is_active or self._closed.wait(POLL_INTERVAL_S)):
            pass
        return not self._closed.is_set()

    def _on_track_table(self, _: ImageMessage) -> None:
        self._tracks_received.set()

    def _check_finished(self) -> None:
        if self._reader_future.done() and not self._node.is_finished:
            self._reader_future.result()
            self._node.get_logger().info(f"{self._source.name} has ended")
            self._node.is_finished = True

    def _run_reader(self) -> None:
        for topic in split_names(self._settings.wait_for_subscribers):
            warn_after_s = time.monotonic() + DISCOVERY_TIMEOUT_S
            while not (self._node.count_subscribers(topic) or self._closed.wait(POLL_INTERVAL_S)):
                if time.monotonic() > warn_after_s:
                    self._node.warn(f"waiting for a subscriber to {topic}")
            # DDS discovers a subscriber before it has matched it.
            self._closed.wait(POLL_INTERVAL_S)
        if self._settings.lockstep:
            self._publish_lockstep()
        else:
            self._publish_realtime()

    def _publish_lockstep(self) -> None:
        """Publishes each frame with its source stamp, after the previous frame's tracks arrive."""
        for image, stamp in self._source:
            self._tracks_received.clear()
            if not self._wait_until_active():
                return
            self._publish_frame(image, stamp, origin_ns=0)
            self._tracks_received.wait()
        self._closed.wait(self._settings.frame_timeout_s)

    def _publish_realtime(self) -> None:
        while True:
            self._publish_frames(paced(self._source))
            if not ((self._settings.loop or self._is_released) and self._reopen_source()):
                break
            self._closed.wait(1 / self._source.rate_hz)
        self._closed.wait(self._settings.frame_timeout_s)  # The last frame is still in flight.

    def _reopen_source(self) -> bool:
        """Reopens the source. Returns False if the node was closed first."""
        self._source.close()
        if not self._wait_until_active():
            return False
        self._is_released = False
        connect = partial(open_configured_source, self._settings.source, self._settings)
        self._source = connect_with_retry(self._node, connect) if self._source.live else connect()
        if self._controller is not None and isinstance(self._source, SimulatedMount):
            self._source.execute(Move(self._controller.pose, 0, self._controller.pose))
            self._controller.mount = self._source
        if not self._node.is_active:
            self._release_source()
        return True

    def _publish_frames(self, frames: Iterator[Frame]) -> None:
        origin_ns = None
        for image, stamp in frames:
            while self._is_holding_first_frame and self._wait_until_active():
                self._publish_frame(image, 0, self._node.get_clock().now().nanoseconds)
                self._is_holding_first_frame = not self._tracks_received.wait(POLL_INTERVAL_S)
            if not self._wait_until_active() or self._is_released:
                return
            # Stamps keep their spacing, unless that leaves them ahead of the clock or far behind.
            measured_origin_ns = self._node.get_clock().now().nanoseconds - round(stamp * NS_PER_S)
            lag_s = 0.0 if origin_ns is None else (measured_origin_ns - origin_ns) / NS_PER_S
            if origin_ns is None or not -MAX_STAMP_LEAD_S <= lag_s <= MAX_STAMP_LAG_S:
                origin_ns = measured_origin_ns
            self._publish_frame(image, stamp, origin_ns)

    def _publish_frame(self, image: Image, stamp: float, origin_ns: int) -> None:
        header = Header(stamp=seconds_to_stamp(stamp, origin_ns), frame_id=self._frame_id)
        if self._controller is not None and isinstance(self._source, SimulatedMount):
            self._controller.update_mount(header.stamp, 1 / self._source.rate_hz)
        if has_subscribers(self._info_publisher):
            self._info_publisher.publish(
                build_camera_info(image, self._get_focal_px(image), header)
            )
        if self._jpeg_publisher is not None and has_subscribers(self._jpeg_publisher):
            self._jpeg_publisher.publish(
                image_to_jpeg_msg(image, self._settings.jpeg_quality, header)
            )
        if self._jpeg_publisher is None or has_subscribers(self._image_publisher):
            self._image_publisher.publish(image_to_msg(image, header))
        self._node.diagnostics.record_frame(header)

    def _get_focal_px(self, image: Image) -> float:
        if self._controller is None:
            return 0.0
        if isinstance(self._source, SimulatedMount):
            return self._source.focal_px * self._controller.pose.zoom
        return (
            compute_focal_length(self._settings.field_of_view, image.shape[1])
            * self._controller.pose.zoom
        )
