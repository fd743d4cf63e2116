"""The ITC node: detections and context to recognitions."""

from functools import partial

from std_msgs.msg import Header

from bio_vision.core.records import Observations
from bio_vision.nodes.arrays import record_of
from bio_vision.nodes.runtime.base_node import NodeOptions
from bio_vision.nodes.runtime.synchronizer import ExactTimeSynchronizer, TopicInput
from bio_vision.nodes.vap.stage import ObservationsPublisher, StageNode, build_observations_input
from bio_vision.vap.context.stage import Expectation
from bio_vision.vap.itc import Itc


class ItcNode(StageNode):
    def __init__(self, options: NodeOptions) -> None:
        super().__init__("itc", options, Itc)

    def start_stage(self) -> None:
        self.stage = Itc(self.settings, self.labels)
        self._expectation: Expectation | None = None
        self._recognitions_publisher = ObservationsPublisher(self, "recognitions")
        expectation_input = TopicInput("_internal/expectation", partial(record_of, Expectation))
        synchronizer = ExactTimeSynchronizer(
            self,
            self.on_frame,
            [build_observations_input("detections")],
            optional_input=expectation_input,
        )
        self.accept_external_input("detections", synchronizer)

    def on_frame(
        self, header: Header, detections: Observations, expectation: Expectation | None
    ) -> None:
        self._expectation = expectation or self._expectation
        self._recognitions_publisher.publish(
            self.stage.update(detections, self._expectation), header
        )
