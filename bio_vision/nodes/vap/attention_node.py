"""The attention node: images to proposals. It is the only node that drops frames."""

import math
import time
from collections import deque

from builtin_interfaces.msg import Time
from sensor_msgs.msg import Image as ImageMessage
from vision_msgs.msg import LabelInfo

from bio_vision.core.records import TrackTable
from bio_vision.nodes.arrays import record_of
from bio_vision.nodes.conversions.detections import labels_to_msg
from bio_vision.nodes.conversions.images import image_to_msg
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.runtime.base_node import GraphNode, NodeOptions
from bio_vision.nodes.runtime.image_input import AnyImage, ImageInput
from bio_vision.nodes.runtime.topics import INTERNAL_QOS, LATCHED_QOS
from bio_vision.nodes.settings import FlowSettings
from bio_vision.nodes.vap.detector_bridge import DetectorBridge
from bio_vision.nodes.vap.detector_calls import DetectorCallPublisher
from bio_vision.nodes.vap.stage import CROPS, TRACK_TABLE, ObservationsPublisher, get_settings_group
from bio_vision.vap.attention.config import AttentionSettings
from bio_vision.vap.attention.ignore_mask import IgnoreMask
from bio_vision.vap.attention.stage import Attention
from bio_vision.vap.few_shot.model import FewShotModel


class AttentionNode(GraphNode):
    dynamic_settings = ("ignore",)

    def __init__(self, options: NodeOptions) -> None:
        super().__init__("attention", options, get_settings_group(Attention), FlowSettings)
        topic = self.settings.detector_topic
        self._bridge = DetectorBridge(self, topic) if topic else None
        detector = self._bridge.detector if self._bridge else None
        self.stage = Attention(self.settings, self.settings.lockstep, detector)
        self.labels = self.stage.labels
        self._few_shot_messages: deque[ImageMessage] = deque()
        self._track_table: TrackTable | None = None
        self._pending_image: AnyImage | None = None
        self._in_flight_stamp: Time | None = None
        self._deadline_s = -math.inf
        self._was_unstamped = False
        self._proposals_publisher = ObservationsPublisher(self, "proposals")
        self._call_publisher = DetectorCallPublisher(self)
        self._crops_publisher = self.advertise_frames(CROPS.topic, image_to_msg)
        self._scene_image_publisher = self.advertise_frames("_internal/glance", image_to_msg)
        self._labels_publisher = self.advertise(LabelInfo, "labels", LATCHED_QOS)
        self._labels_publisher.publish(labels_to_msg(self.labels))
        self._image_input = ImageInput(self, self.on_image, queue_size=1)
        self.subscribe(ImageMessage, TRACK_TABLE.topic, self.on_track_table, INTERNAL_QOS)
        self.subscribe(ImageMessage, "_internal/lessons", self.on_few_shot_model, INTERNAL_QOS)
        self._tracker_endpoints: set[bytes] = set()
        if not self.settings.lockstep:
            self.periodic_callbacks.append(self._detect_tracker_restart)
        self.periodic_callbacks.append(self._process_pending_image)

    def apply_settings(self, settings: AttentionSettings) -> None:
        self.stage.ignore_mask = IgnoreMask(settings.ignore)

    def on_image(self, message: AnyImage) -> None:
        # A recording may start at stamp zero. Repeated zeros mean that the driver sets no stamps.
        is_unstamped = message.header.stamp == Time()
        if is_unstamped and self._was_unstamped and not self.settings.lockstep:
            message.header.stamp = self.get_clock().now().to_msg()
        self._pending_image, self._was_unstamped = message, is_unstamped
        self._process_pending_image()

    def on_track_table(self, message: ImageMessage) -> None:
        self._track_table = TRACK_TABLE.decode(message)
        if self._in_flight_stamp is not None and message.header.stamp == self._in_flight_stamp:
            self.stage.finish_frame()
            self._deadline_s = -math.inf
            self._process_pending_image()

    def on_few_shot_model(self, message: ImageMessage) -> None:
        self._few_shot_messages.append(message)
        if not self.settings.lockstep:  # `learner/teach` waits for the labels, even without frames.
            self._apply_few_shot_models()
        self._process_pending_image()

    def _detect_tracker_restart(self) -> None:
        """A new tracker has no tracks, and will not publish for the frame in flight."""
        endpoints = {
            bytes(publisher.endpoint_gid)
            for publisher in self.get_publishers_info_by_topic(TRACK_TABLE.topic)
        }
        if endpoints - self._tracker_endpoints and self._in_flight_stamp is not None:
            self._track_table, self._deadline_s = None, -math.inf
            self.stage.restart_search()
        self._tracker_endpoints = endpoints

    def _apply_few_shot_models(self) -> None:
        while self._few_shot_messages:
            if model := record_of(FewShotModel, self._few_shot_messages.popleft()):
                self.stage.few_shot_detector.set_model(model)
        if self.labels != self.stage.few_shot_detector.labels:
            self.labels = self.stage.few_shot_detector.labels
            self._labels_publisher.publish(labels_to_msg(self.labels))

    def _process_pending_image(self) -> None:
        if self._pending_image is None or time.monotonic() < self._deadline_s:
            return
        # In lockstep the learner publishes before each frame.
        if self.settings.lockstep and not self._few_shot_messages:
            return
        self._apply_few_shot_models()
        message, self._pending_image = self._pending_image, None
        image, header = self._image_input.decode_image(message), message.header
        if image is None:
            return
        if self._bridge:
            self._bridge.frame = image, header
        output = self.stage.update(image, stamp_to_seconds(header.stamp), self._track_table)
        self._call_publisher.record_frame(self.stage.detector_call, header)
        self._crops_publisher.publish(output.crops, header)
        self._proposals_publisher.publish(output.proposals, header)
        if output.glance is not None or self.settings.lockstep:
            self._scene_image_publisher.publish(output.glance, header)
        timeout_s = math.inf if self.settings.lockstep else self.settings.frame_timeout_s
        self._in_flight_stamp, self._deadline_s = header.stamp, time.monotonic() + timeout_s
