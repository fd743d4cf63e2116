"""The base class, inputs and publisher that the VAP stage nodes share."""

from functools import partial
from typing import Any, get_type_hints

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray, LabelInfo

from bio_vision.core.errors import InputError
from bio_vision.core.records import Labels, Observations, TrackTable
from bio_vision.core.setting_field import SettingGroup
from bio_vision.nodes.arrays import record_of, record_to_msg
from bio_vision.nodes.conversions.camera_info import get_image_size
from bio_vision.nodes.conversions.detections import (
    msg_to_labels,
    msg_to_observations,
    observations_to_msg,
)
from bio_vision.nodes.conversions.images import msg_to_crops
from bio_vision.nodes.runtime.base_node import GraphNode, NodeOptions
from bio_vision.nodes.runtime.subscriptions import subscribe_while
from bio_vision.nodes.runtime.synchronizer import ExactTimeSynchronizer, TopicInput
from bio_vision.nodes.runtime.topics import (
    LATCHED_QOS,
    TRACK_TABLE_TOPIC,
    has_subscribers,
)
from bio_vision.vap.few_shot.model import MAX_USER_CLASS_COUNT
from bio_vision.vap.tracker.naming import Individuals

CROPS = TopicInput("_internal/crops", msg_to_crops)
INDIVIDUALS = TopicInput("_internal/individuals", partial(record_of, Individuals))
TRACK_TABLE = TopicInput(TRACK_TABLE_TOPIC, partial(record_of, TrackTable), is_feedback=True)


def build_observations_input(topic: str) -> TopicInput:
    """Returns the internal input that carries the full record of the Detection2DArray `topic`."""
    return TopicInput(f"_internal/{topic}", partial(record_of, Observations))


def get_settings_group(stage: type) -> type[SettingGroup]:
    """Returns the settings class of the stage's constructor."""
    return get_type_hints(stage.__init__)["settings"]  # type: ignore[misc]


def parse_external_detections(
    node: GraphNode,
    topic: str,
    message: Detection2DArray,
    labels: Labels,
    image_size: tuple[int, int],
) -> Observations | None:
    """Converts `message`. Warns and returns None if it is invalid."""
    try:
        return msg_to_observations(message, labels, image_size)
    except InputError as error:
        node.warn(f"dropping a message of {topic}: {error}")
        return None


def _are_labels_compatible(first: Labels, second: Labels) -> bool:
    """Whether they differ only in the reserved user classes, which teaching renames."""
    is_same_length = len(first) == len(second)
    return is_same_length and first[:-MAX_USER_CLASS_COUNT] == second[:-MAX_USER_CLASS_COUNT]


class StageNode(GraphNode):
    """A node whose stage can be built only once the class names are known."""

    def __init__(
        self, name: str, options: NodeOptions, stage: type, *groups: type[SettingGroup]
    ) -> None:
        super().__init__(name, options, get_settings_group(stage), *groups)
        self.is_loading = True
        self.diagnostics.error_checks.append(
            lambda: None if self.labels else "waiting for attention's labels"
        )
        self.subscribe(LabelInfo, "labels", self._on_labels, LATCHED_QOS)

    def start_stage(self) -> None:
        """Builds the stage for `self.labels`, and subscribes."""
        raise NotImplementedError

    def accept_external_input(
        self, topic: str, synchronizer: ExactTimeSynchronizer, *extra_inputs: Any
    ) -> None:
        """Feeds `synchronizer` from `topic` while an external node replaces our upstream node."""
        if self.settings.lockstep:
            return
        image_sizes: list[tuple[int, int]] = []

        def is_replaced() -> bool:
            internal_publisher_count = self.count_publishers(build_observations_input(topic).topic)
            return self.count_publishers(topic) > 0 and not internal_publisher_count

        def on_camera_info(message: CameraInfo) -> None:
            image_sizes[:] = [get_image_size(message)]

        def on_detections(message: Detection2DArray) -> None:
            if not image_sizes:
                self.warn(f"{topic} cannot be used until camera_info gives the image's size")
            elif observations := parse_external_detections(
                self, topic, message, self.labels, image_sizes[0]
            ):
                synchronizer.dispatch(message.header, observations, *extra_inputs)

        for arguments in (
            (CameraInfo, "camera_info", on_camera_info),
            (Detection2DArray, topic, on_detections),
        ):
            subscribe_while(self, is_replaced, *arguments, qos_profile_sensor_data)

    def _on_labels(self, message: LabelInfo) -> None:
        labels = msg_to_labels(message)
        previous_labels, self.labels = self.labels, labels
        if not previous_labels and labels:
            self.start_stage()
            self.is_loading = False
        elif not _are_labels_compatible(labels, previous_labels):
            raise InputError(f"two lists of classes were published in {self.get_namespace()}")


class ObservationsPublisher:
    """Publishes the full record for the next stage, and a Detection2DArray on demand."""

    def __init__(self, node: GraphNode, topic: str) -> None:
        self._node = node
        self._record_publisher = node.advertise_frames(
            build_observations_input(topic).topic, record_to_msg
        )
        self._detections_publisher = node.advertise(Detection2DArray, topic)
        node.diagnostics.expect_frames()

    def publish(self, observations: Observations, header: Header) -> None:
        self._record_publisher.publish(observations, header)
        self._node.diagnostics.record_frame(header)
        if has_subscribers(self._detections_publisher):
            self._detections_publisher.publish(
                observations_to_msg(observations, self._node.labels, header)
            )
