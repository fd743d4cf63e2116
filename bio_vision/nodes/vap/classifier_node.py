"""The classifier node: proposals to detections."""

from functools import partial

from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header

from bio_vision.core.arrays import Image
from bio_vision.core.records import Observations
from bio_vision.nodes.arrays import record_of
from bio_vision.nodes.conversions.images import msg_to_crops
from bio_vision.nodes.runtime.base_node import NodeOptions
from bio_vision.nodes.runtime.synchronizer import ExactTimeSynchronizer, TopicInput
from bio_vision.nodes.vap.stage import (
    CROPS,
    ObservationsPublisher,
    StageNode,
    build_observations_input,
)
from bio_vision.vap.classifier.stage import Classifier
from bio_vision.vap.classifier.svm import Svm


class ClassifierNode(StageNode):
    def __init__(self, options: NodeOptions) -> None:
        super().__init__("classifier", options, Classifier)

    def start_stage(self) -> None:
        self.stage = Classifier(self.settings, self.labels)
        if not self.settings.lockstep:
            self.stage.warm_up()
        self._detections_publisher = ObservationsPublisher(self, "detections")
        svm_input = TopicInput("_internal/svm", partial(record_of, Svm))
        synchronizer = ExactTimeSynchronizer(
            self,
            self.on_frame,
            [build_observations_input("proposals"), CROPS],
            optional_input=svm_input,
        )
        empty_crops = msg_to_crops(ImageMessage())
        self.accept_external_input("proposals", synchronizer, empty_crops)

    def on_frame(
        self, header: Header, proposals: Observations, crops: Image, svm: Svm | None
    ) -> None:
        if svm is not None:
            self.stage.set_svm(svm)
        self._detections_publisher.publish(self.stage.update(proposals, crops), header)
