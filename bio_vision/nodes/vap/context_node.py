"""The context node: images and tracks to the scene class and class priors."""

from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header
from vision_msgs.msg import Classification

from bio_vision.core.arrays import Image
from bio_vision.core.labels import get_scene_names
from bio_vision.core.records import TrackTable
from bio_vision.nodes.arrays import record_of, record_to_msg
from bio_vision.nodes.conversions.detections import classification_to_msg
from bio_vision.nodes.conversions.images import msg_to_image
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.runtime.base_node import NodeOptions
from bio_vision.nodes.runtime.synchronizer import ExactTimeSynchronizer, TopicInput
from bio_vision.nodes.runtime.topics import INTERNAL_QOS, LATCHED_QOS
from bio_vision.nodes.vap.stage import TRACK_TABLE, StageNode
from bio_vision.vap.context.stage import Context, SiteCounts

SCENE_IMAGES = TopicInput("_internal/glance", msg_to_image)


class ContextNode(StageNode):
    def __init__(self, options: NodeOptions) -> None:
        super().__init__("context", options, Context)

    def start_stage(self) -> None:
        self.stage = Context(self.settings, self.labels, self.settings.lockstep)
        self._expectation_publisher = self.advertise(
            ImageMessage, "_internal/expectation", INTERNAL_QOS
        )
        self._scene_publisher = self.advertise(Classification, "scene", LATCHED_QOS)
        self._synchronizer: ExactTimeSynchronizer | None = None
        self.subscribe(ImageMessage, "_internal/tally", self.on_context_counts, LATCHED_QOS)
        if not self.settings.lockstep:  # Scene images are rare, so track tables drive the stage.
            self._synchronizer = ExactTimeSynchronizer(
                self, self.on_track_table, [TRACK_TABLE], optional_input=SCENE_IMAGES
            )

    def on_context_counts(self, message: ImageMessage) -> None:
        if counts := record_of(SiteCounts, message):
            self.stage.restore_counts(counts)
        # In lockstep the first frame waits for the counts from the learner's memory.
        self._synchronizer = self._synchronizer or ExactTimeSynchronizer(
            self, self.on_frame, [SCENE_IMAGES], optional_input=TRACK_TABLE
        )

    def on_track_table(
        self, header: Header, track_table: TrackTable, scene_image: Image | None
    ) -> None:
        self.on_frame(header, scene_image, track_table)

    def on_frame(
        self, header: Header, scene_image: Image | None, track_table: TrackTable | None
    ) -> None:
        expectation = self.stage.update(scene_image, track_table, stamp_to_seconds(header.stamp))
        if expectation is not None or self.settings.lockstep:
            self._expectation_publisher.publish(record_to_msg(expectation, header))
        if expectation is not None and expectation.scene is not None:
            self._scene_publisher.publish(
                classification_to_msg(expectation.scene_probabilities, get_scene_names(), header)
            )
