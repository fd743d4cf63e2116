"""The whole VAP system in one object, without ROS."""

from contextlib import ExitStack
from typing import Self

import numpy as np

from bio_vision.core.arrays import Image
from bio_vision.core.errors import InputError
from bio_vision.core.limits import check_image_size
from bio_vision.core.records import Labels, Observations, Track, TrackTable
from bio_vision.core.threads import limit_library_threads_temporarily
from bio_vision.learning.learner import Learner, ModelUpdate
from bio_vision.settings import Settings
from bio_vision.vap.attention.config import AttentionConfig
from bio_vision.vap.attention.detector import DetectionSource
from bio_vision.vap.attention.stage import Attention
from bio_vision.vap.classifier.stage import Classifier
from bio_vision.vap.context.stage import Context, Expectation
from bio_vision.vap.itc import Itc
from bio_vision.vap.tracker.config import TrackerConfig
from bio_vision.vap.tracker.stage import ObjectFileTracker


class Pipeline:
    """Converts camera frames to tracks.

    Use it as a context manager, or call `close`, so that the memory is saved and unlocked.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        lockstep: bool = True,
        *,
        detector: DetectionSource | None = None,
        attention_config: AttentionConfig | None = None,
        tracker_config: TrackerConfig | None = None,
    ) -> None:
        """Load the networks, and open the memory if `settings.memory` names one.

        Args:
            settings: As from `load_settings`. None selects the defaults.
            lockstep: Whether each frame waits for the networks, which makes a run repeatable. Pass
                False for a live camera: the slow networks then run in the background.
            detector: Replaces the detector that `settings` names.
            attention_config: Replaces attention's tuned parameters.
            tracker_config: Replaces the tracker's tuned parameters.

        Raises:
            InputError: A model cannot be loaded, the memory cannot be opened, or `settings.task`
                names an unknown class.
        """
        settings = settings or Settings()
        self.attention = Attention(settings, lockstep, detector, attention_config)
        labels = self.attention.labels
        self.classifier = Classifier(settings, labels)
        if not lockstep:
            self.classifier.warm_up()
        self.context = Context(settings, labels, lockstep)
        self.itc = Itc(settings, labels)
        self.tracker = ObjectFileTracker(settings, labels, config=tracker_config)
        self.learner = Learner(settings, labels, lockstep)
        with ExitStack() as stack:
            stack.callback(self.close)  # An invalid task must not leave the memory locked.
            self.set_task(settings.task)
            stack.pop_all()
        self.track_table: TrackTable | None = None
        self.detections: Observations | None = None
        self.expectation: Expectation | None = None

    @property
    def labels(self) -> Labels:
        """The class name of each score column. Unused slots for user classes are empty."""
        return self.learner.labels

    @property
    def scene(self) -> tuple[str, float] | None:
        """The most probable Places365 scene and its probability, or None until there is one."""
        return self.expectation.scene if self.expectation else None

    def update(self, image: Image, stamp: float) -> list[Track]:
        """Process one frame, and return the confirmed tracks.

        OpenCV and BLAS are limited to one thread during the call, and restored after it.

        Args:
            image: Height x width x 3, BGR, uint8.
            stamp: The capture time in seconds, from any origin.

        Raises:
            InputError: `image` has another shape or type or is too large, or `stamp` is not finite.
        """
        _check_frame(image, stamp)
        with limit_library_threads_temporarily():
            return self._run_stages(image, float(stamp))

    def set_task(self, task: str) -> None:
        """Prioritize the classes in `task`, such as "person, car". Empty prioritizes none.

        Raises:
            InputError: `task` names an unknown class.
        """
        self.tracker.set_task(task, self.labels)

    def close(self) -> None:
        """Save and unlock the memory, if there is one."""
        self.learner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run_stages(self, image: Image, stamp: float) -> list[Track]:
        self._apply_model_update(self.learner.poll_update())
        attention = self.attention.update(image, stamp, self.track_table)
        self.detections = self.classifier.update(attention.proposals, attention.crops)
        if expectation := self.context.update(attention.glance, self.track_table, stamp):
            self.expectation = expectation
            self.learner.record_context_counts(expectation)
        recognitions = self.itc.update(self.detections, self.expectation)
        self.track_table = self.tracker.update(recognitions, stamp)
        self.attention.finish_frame()
        model_update = self.learner.update(recognitions, attention.crops, self.track_table, stamp)
        self._apply_model_update(model_update)
        return self.track_table.to_tracks(self.labels)

    def _apply_model_update(self, model_update: ModelUpdate) -> None:
        if model_update.svm is not None:
            self.classifier.set_svm(model_update.svm)
        if model_update.few_shot_model is not None:
            self.attention.few_shot_detector.set_model(model_update.few_shot_model)
        if model_update.individuals is not None:
            self.tracker.set_individuals(model_update.individuals)
        if model_update.context_counts is not None:
            self.context.restore_counts(model_update.context_counts)


def _check_frame(image: Image, stamp: float) -> None:
    is_array = isinstance(image, np.ndarray)
    if not (is_array and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size):
        actual = f"{image.dtype} of shape {image.shape}" if is_array else type(image).__name__
        raise InputError(f"an image must be height x width x 3, BGR, uint8, not {actual}")
    check_image_size(image.shape[1], image.shape[0])
    if not np.isfinite(stamp):
        raise InputError(f"a stamp must be a finite number of seconds, not {stamp}")
