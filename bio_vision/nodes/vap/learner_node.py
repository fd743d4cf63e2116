"""The learner node: hard examples to a refitted SVM."""

import hashlib
import re
from pathlib import Path
from typing import Any

import platformdirs
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header

from bio_vision.cameras.address import hide_credentials, hide_passwords
from bio_vision.core.arrays import Image
from bio_vision.core.records import Observations, TrackTable
from bio_vision.learning.learner import Learner, ModelUpdate
from bio_vision.memory.storage import translate_os_errors
from bio_vision.nodes.arrays import record_of, record_to_msg
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.runtime.base_node import NodeOptions
from bio_vision.nodes.runtime.synchronizer import ExactTimeSynchronizer
from bio_vision.nodes.runtime.topics import INTERNAL_QOS, LATCHED_QOS
from bio_vision.nodes.settings import VapSettings
from bio_vision.nodes.vap.learner_services import LearnerServices
from bio_vision.nodes.vap.stage import (
    CROPS,
    INDIVIDUALS,
    TRACK_TABLE,
    StageNode,
    build_observations_input,
)
from bio_vision.vap.context.stage import Expectation, SiteCounts


def resolve_default_memory_directory(namespace: str, source: str) -> Path:
    """Returns one directory per namespace and source, so that cameras never share a memory."""
    if source != "sim" and not source.isdigit() and Path(source).expanduser().exists():
        source = str(Path(source).expanduser().absolute())
    identity = hide_credentials(source)
    digest = hashlib.sha256(identity.encode(errors="surrogateescape")).hexdigest()[:8]
    memory_root = platformdirs.user_data_path("bio_vision") / "memory" / namespace.strip("/")
    directory, legacy_directory = (
        memory_root / "-".join([re.sub(r"\W+", "-", name)[-60:].strip("-"), digest])
        for name in (hide_passwords(source), identity)
    )
    # Version 0.1 kept an address's path, which can be a stream key, in the name.
    with translate_os_errors("rename", directory):
        if legacy_directory.exists() and not directory.exists():
            legacy_directory.rename(directory)
    return directory


def get_diagnostic_values(learner: Learner) -> dict[str, object]:
    return {
        "learning": "paused" if learner.is_paused else "on",
        "examples": len(learner.contents.examples),
        "taught": ", ".join(learner.contents.user_labels),
        "individuals": ", ".join(sorted({v.label for v in learner.contents.individual_views})),
    }


class LearnerNode(StageNode):
    dynamic_settings = ("learn",)
    stage: Learner | None = None

    def __init__(self, options: NodeOptions) -> None:
        super().__init__("learner", options, Learner)

    def complete_settings(self, settings: VapSettings) -> VapSettings:
        if "memory" in settings.model_fields_set:
            return settings
        memory = str(resolve_default_memory_directory(self.get_namespace(), settings.source))
        return settings.model_copy(update={"memory": memory})

    def apply_settings(self, settings: VapSettings) -> None:
        self.saved_state.save_values(is_paused=not settings.learn)
        if self.stage is not None:
            self.stage.set_paused(not settings.learn)

    def start_stage(self) -> None:
        self.stage = stage = Learner(self.settings, self.labels, self.settings.lockstep)
        stage.set_paused(self.saved_state.values.get("is_paused", stage.is_paused))
        self._svm_publisher = self.advertise(ImageMessage, "_internal/svm", INTERNAL_QOS)
        self._few_shot_publisher = self.advertise(ImageMessage, "_internal/lessons", INTERNAL_QOS)
        self._individuals_publisher = self.advertise(ImageMessage, INDIVIDUALS.topic, INTERNAL_QOS)
        self._counts_publisher = self.advertise(ImageMessage, "_internal/tally", LATCHED_QOS)
        self._publish_update(stage.poll_update(), Header())
        if not self.settings.lockstep:
            self.periodic_callbacks.append(
                lambda: self._publish_update(stage.poll_update(), Header())
            )
        LearnerServices(self, stage)
        self.diagnostics.expect_frames()
        self.diagnostics.value_providers.append(
            lambda: get_diagnostic_values(stage) | {"memory": self.settings.memory}
        )
        self.diagnostics.error_checks.append(lambda: stage.save_error)
        self._sequence_number = 0
        self.subscribe(ImageMessage, "_internal/expectation", self.on_expectation, INTERNAL_QOS)
        ExactTimeSynchronizer(
            self, self.on_frame, [build_observations_input("recognitions"), CROPS, TRACK_TABLE]
        )

    def on_frame(
        self, header: Header, recognitions: Observations, crops: Image, track_table: TrackTable
    ) -> None:
        assert self.stage is not None
        self._publish_update(
            self.stage.update(recognitions, crops, track_table, stamp_to_seconds(header.stamp)),
            header,
        )
        self.diagnostics.record_frame(header)

    def on_expectation(self, message: ImageMessage, message_info: dict[str, Any]) -> None:
        assert self.stage is not None
        previous_number = self._sequence_number
        self._sequence_number = message_info["publication_sequence_number"] or 0
        if 0 < self._sequence_number <= previous_number:
            # The context node restarted with the initial counts, so send it the current ones.
            counts = self.stage.contents.counts.reindex(self.stage.labels)
            self._counts_publisher.publish(
                record_to_msg(SiteCounts(counts.scenes, counts.pairs), Header())
            )
        elif expectation := record_of(Expectation, message):
            self.stage.record_context_counts(expectation)

    def close(self) -> None:
        if self.stage is not None:
            self.stage.close()

    def _publish_update(self, update: ModelUpdate, header: Header) -> None:
        if update.context_counts is not None:
            self._counts_publisher.publish(record_to_msg(update.context_counts, header))
        for publisher, record in (
            (self._svm_publisher, update.svm),
            (self._few_shot_publisher, update.few_shot_model),
            (self._individuals_publisher, update.individuals),
        ):
            if record is not None or self.settings.lockstep:
                publisher.publish(record_to_msg(record, header))
