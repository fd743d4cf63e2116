"""The tracker node: recognitions to object files and tracks."""

from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from bio_vision.core.errors import InputError
from bio_vision.core.labels import parse_class_indices
from bio_vision.core.records import Labels, Observations
from bio_vision.nodes.arrays import record_of, record_to_msg
from bio_vision.nodes.conversions.detections import build_motion_matrix, tracks_to_msg
from bio_vision.nodes.conversions.images import matrix_to_msg
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.runtime.base_node import NodeOptions
from bio_vision.nodes.runtime.subscriptions import subscribe_while
from bio_vision.nodes.runtime.synchronizer import ExactTimeSynchronizer
from bio_vision.nodes.runtime.topics import (
    DEFAULT_QOS,
    INTERNAL_QOS,
    LOCKSTEP_TRACKS_QOS,
    has_subscribers,
)
from bio_vision.nodes.vap.search_client import SearchClient
from bio_vision.nodes.vap.stage import INDIVIDUALS, TRACK_TABLE, StageNode, build_observations_input
from bio_vision.nodes.vap.stream_log import StreamLog
from bio_vision.nodes.vap.visualization import VisualizationPublisher
from bio_vision.vap.few_shot.model import FewShotModel
from bio_vision.vap.search_labels import OrbitSearchSettings
from bio_vision.vap.tracker.config import ObjectFileSettings
from bio_vision.vap.tracker.naming import Individuals
from bio_vision.vap.tracker.stage import ObjectFileTracker

TRACK_IDS_PER_RESTART = 10**6
"""A restarted tracker must not reuse ids, or the learner would mix two objects' crops."""


class TrackerNode(StageNode):
    dynamic_settings = ("task",)

    def __init__(self, options: NodeOptions) -> None:
        super().__init__("tracker", options, ObjectFileTracker, OrbitSearchSettings)
        # Advertised at once, so that subscribers have matched by the first frame.
        self._tracks_publisher = self.advertise(
            Detection2DArray,
            "tracks",
            LOCKSTEP_TRACKS_QOS if self.settings.lockstep else DEFAULT_QOS,
        )
        self._motion_publisher = self.advertise(ImageMessage, "tracks/motion")
        self._visualization = VisualizationPublisher(self)
        self._stream_log = StreamLog(self, "tracks")
        self._search_client = SearchClient(self) if self.settings.orbit_search else None
        self._task_labels: Labels = ()
        self._task_error = ""
        self._memory_labels: Labels | None = None
        arguments = ImageMessage, "_internal/lessons", self._on_few_shot_model, INTERNAL_QOS
        subscribe_while(self, lambda: bool(self._task_error), *arguments)

    def start_stage(self) -> None:
        synchronizer = ExactTimeSynchronizer(
            self, self.on_frame, [build_observations_input("recognitions")], INDIVIDUALS
        )
        self._track_table_publisher = self.advertise_frames(TRACK_TABLE.topic, record_to_msg)
        self.diagnostics.expect_frames()
        self.accept_external_input("recognitions", synchronizer)
        # Last, since attention starts a search when it sees `object_files`, and that takes longer.
        self.stage = ObjectFileTracker(
            self.settings, self.labels, 1 + self.restart_count * TRACK_IDS_PER_RESTART
        )

    def apply_settings(self, settings: ObjectFileSettings) -> None:
        if not self.labels:
            raise InputError("the class labels have not been received yet")
        self.stage.set_task(settings.task, self.labels)
        self._task_error = ""

    def _update_task(self) -> None:
        if self._task_labels != self.labels:
            self._task_labels = self.labels
            try:
                self.apply_settings(self.settings)
            except InputError as error:  # The class may yet be taught, or come from the memory.
                self._task_error = f"the task is not applied: {error}"
        if self._task_error and not self._is_task_loading():
            self.warn(self._task_error)

    def _on_few_shot_model(self, message: ImageMessage) -> None:
        if model := record_of(FewShotModel, message):
            self._memory_labels = model.labels

    def _is_task_loading(self) -> bool:
        """Whether the learner's memory may still add the task's classes to `labels`."""
        if self._memory_labels is None:
            has_learner = ("learner", self.get_namespace()) in self.get_node_names_and_namespaces()
            return has_learner and not self.settings.lockstep
        try:
            parse_class_indices(self.settings.task, self._memory_labels)
        except InputError:
            return False
        return True

    def on_frame(
        self, header: Header, recognitions: Observations, individuals: Individuals | None
    ) -> None:
        if individuals is not None:
            self.stage.set_individuals(individuals)
        self._update_task()
        track_table = self.stage.update(recognitions, stamp_to_seconds(header.stamp))
        if self._search_client is not None:
            track_table = self._search_client.label_tracks(
                track_table, stamp_to_seconds(header.stamp)
            )
        if has_subscribers(self._tracks_publisher):
            self._tracks_publisher.publish(tracks_to_msg(track_table, self.labels, header))
        if has_subscribers(self._motion_publisher):
            self._motion_publisher.publish(matrix_to_msg(build_motion_matrix(track_table), header))
        self._track_table_publisher.publish(track_table, header)
        self.diagnostics.record_frame(header)
        self._stream_log.record_frame(tuple(map(int, recognitions.image_size)))
        if self._visualization.is_subscribed:
            self._visualization.publish_tracks(
                track_table.to_tracks(self.labels), recognitions.image_size, header
            )
