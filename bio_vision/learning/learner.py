"""The learner (VAP, section 4.6): mines hard examples, and refits the SVM in the background."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from bio_vision.core.arrays import Image
from bio_vision.core.errors import InputError
from bio_vision.core.records import Labels, Observations, TrackTable
from bio_vision.core.setting_field import setting
from bio_vision.core.worker import BackgroundWorker
from bio_vision.learning.few_shot_fit import FewShotFitter
from bio_vision.learning.individual_photos import parse_individual_name
from bio_vision.learning.individuals import IndividualLearner
from bio_vision.learning.mining import HardExampleMiner
from bio_vision.learning.refit import Refitter
from bio_vision.learning.text_fit import (
    add_text_classes,
    mask_photo_labels,
    parse_text,
    prepare_text_model,
)
from bio_vision.memory.auto_save import AutoSaver
from bio_vision.memory.contents import Contents, NamedSiteCounts
from bio_vision.memory.examples import Example, limit_examples, parse_label
from bio_vision.memory.storage import Event
from bio_vision.models.reid import ReidSettings
from bio_vision.vap.classifier.svm import Svm
from bio_vision.vap.context.stage import Expectation, SiteCounts
from bio_vision.vap.few_shot.config import FewShotSettings
from bio_vision.vap.few_shot.model import (
    MAX_USER_CLASS_COUNT,
    FewShotModel,
    append_user_slots,
    assign_user_slots,
)
from bio_vision.vap.object_model.config import LearningSettings
from bio_vision.vap.tracker.naming import Individuals

MAX_REFIT_INTERVAL_S = 60.0
SMALL_MEMORY_EXAMPLE_COUNT = 400
MIN_NEW_EXAMPLE_RATIO = 0.1
"""A refit needs this many new examples for each one beyond SMALL_MEMORY_EXAMPLE_COUNT."""
LARGE_MEMORY_REFIT_TIMEOUT_S = 600.0
"""After this long, MIN_NEW_EXAMPLE_RATIO no longer applies."""


class LearnerSettings(FewShotSettings, ReidSettings, LearningSettings):
    memory: str = setting(
        "", "The directory that stores what was learned. Empty, or none, stores nothing."
    )
    publish_examples: bool = setting(
        False,
        "Whether the learner node publishes the stored crops on `learner/examples`, where any ROS "
        "peer can read them.",
    )
    refit_examples: int = setting(6, "A refit waits for at least this many new examples.", low=1)
    refit_after_s: float = setting(
        4.0,
        "While objects move, the first refit waits this long. The interval then doubles, up to a "
        "minute. A static scene is refitted at once.",
        low=0,
        unit="s",
    )


@dataclass(frozen=True)
class ModelUpdate:
    """New models for the classifier, attention, context and tracker. None means unchanged."""

    svm: Svm | None = None
    few_shot_model: FewShotModel | None = None
    context_counts: SiteCounts | None = None
    individuals: Individuals | None = None


class Learner:
    """Learns from a site's tracks and from a user's examples, and owns the memory."""

    def __init__(self, settings: LearnerSettings, labels: Labels, lockstep: bool) -> None:
        self._settings = settings
        detector_labels = append_user_slots(labels[:-MAX_USER_CLASS_COUNT])
        self._miner, self._refitter = (
            HardExampleMiner(detector_labels),
            Refitter(settings, detector_labels),
        )
        self._few_shot_fitter = FewShotFitter(settings)
        self._individual_learner = IndividualLearner(settings)
        self._applied_views: tuple[Example, ...] | None = None
        """The views of individuals that the tracker has received."""
        self._worker: BackgroundWorker[ModelUpdate] = BackgroundWorker(lockstep)
        self.labels = labels
        """The name of each column of a score array, user classes included."""
        self.is_paused = not settings.learn
        if settings.learn and not lockstep:
            # Deferred to the first refit, this import would hold the GIL for a second.
            import_module("bio_vision.learning.svm_fit")
        self._changed_example_count = 0
        self._has_retracted_examples = False
        """Whether the SVM was fitted on examples that have since been retracted."""
        self._refit_interval_s, self._time_since_refit_s = settings.refit_after_s, 0.0
        self._last_stamp: float | None = None
        self._pending_counts: SiteCounts | None = None
        has_memory = settings.memory not in ("", "none")
        self._saver = AutoSaver(Path(settings.memory).expanduser()) if has_memory else None
        self._set_contents(self._saver.initial_contents if self._saver else Contents())
        self._needs_full_refit = bool(self.contents.examples or self.contents.texts)
        self._is_fitting_from_scratch = False

    @property
    def save_error(self) -> str | None:
        """The error of the last periodic save, or None if it succeeded."""
        return self._saver.save_error if self._saver else None

    @property
    def has_pending_change(self) -> bool:
        """Whether `poll_update` has yet to return the models for the user's last change."""
        return self._needs_full_refit or self._is_fitting_from_scratch

    def update(
        self, observations: Observations, crops: Image, tracks: TrackTable, stamp: float
    ) -> ModelUpdate:
        """Mine one frame, start a refit if one is due, and return any finished models."""
        mined = self._miner.update(observations, crops, tracks, stamp)
        self._individual_learner.record_views(observations, tracks)
        if self.is_paused:
            self._miner.discard_pending()
            return self.poll_update()
        views = self.contents.individual_views
        views = self._individual_learner.collect_views(views, observations, tracks, stamp)
        if views is not self.contents.individual_views:
            self._queue_save(replace(self.contents, individual_views=views))
        if mined.new_examples or mined.retracted_track_ids:
            retained = [
                example
                for example in self.contents.examples
                if example.track_id not in mined.retracted_track_ids
            ]
            retracted = [
                example
                for example in self.contents.examples
                if example.track_id in mined.retracted_track_ids
            ]
            self._changed_example_count += len(mined.new_examples) + len(retracted)
            self._has_retracted_examples |= any(
                example.features is not None for example in retracted
            )
            self._queue_save(
                replace(self.contents, examples=limit_examples(retained + mined.new_examples))
            )
        self._time_since_refit_s += (
            0 if self._last_stamp is None else max(stamp - self._last_stamp, 0)
        )
        self._last_stamp = stamp
        is_static = not (tracks.has_moved & (tracks.time_since_update_s < 1)).any()
        is_due = self._has_enough_changes() and (
            is_static or self._time_since_refit_s >= self._refit_interval_s
        )
        if is_due and not (self._worker.is_busy or self._needs_full_refit):
            self._worker.start(partial(self._refit, self.contents.examples))
            self._changed_example_count, self._time_since_refit_s = 0, 0.0
            self._has_retracted_examples = False
            self._refit_interval_s = min(2 * self._refit_interval_s, MAX_REFIT_INTERVAL_S)
        return self.poll_update()

    def poll_update(self) -> ModelUpdate:
        """Return the models that have finished since the last call; at first, the memory's."""
        if self._needs_full_refit:
            self._worker.collect()  # Discarded: it may be fitted on deleted examples.
            if not self._worker.is_busy:
                self._worker.start(partial(self._fit_from_scratch, self.contents, self.labels))
                self._needs_full_refit, self._changed_example_count = False, 0
                self._is_fitting_from_scratch = True
        model_update = None if self._needs_full_refit else self._worker.collect()
        self._is_fitting_from_scratch &= self._worker.is_busy
        context_counts, self._pending_counts = self._pending_counts, None
        model_update = replace(model_update or ModelUpdate(), context_counts=context_counts)
        if (views := self.contents.individual_views) is self._applied_views:
            return model_update
        self._applied_views = views
        return replace(model_update, individuals=self._individual_learner.build_individuals(views))

    def record_context_counts(self, expectation: Expectation) -> None:
        """Store the context's site counts in the memory."""
        scenes, pairs = expectation.site_scene_counts, expectation.site_pair_counts
        # A context that has just started has not yet received the stored counts.
        if self.is_paused or not (scenes.any() or pairs.any()):
            return
        stored = self.contents.counts.reindex(self.labels)
        if not (np.array_equal(scenes, stored.scenes) and np.array_equal(pairs, stored.pairs)):
            counts = self.contents.counts.merge_counts(NamedSiteCounts(self.labels, scenes, pairs))
            self._queue_save(replace(self.contents, counts=counts))

    def teach(self, examples: Sequence[Example]) -> None:
        """Add user-labeled examples of one class, and save them.

        Args:
            examples: At least one, as from `teaching_photos.make_photo_example`.

        Raises:
            InputError: There would be too many user classes or examples, or the save fails.
        """
        self._apply_user_change(self.contents.add_user_examples(examples), "teach")

    def teach_text(self, label: str, text: str) -> None:
        """Add a class that `text` describes, or replace its text, and save it.

        Args:
            label: The class name, or "background". It must be printable and have no comma.
            text: A noun phrase in English, such as "a pineapple".

        Raises:
            InputError: `label` or `text` is invalid, there would be too many user classes, the text
                model cannot be loaded, or the save fails.
        """
        contents = self.contents.add_text(parse_label(label), parse_text(text))
        prepare_text_model(contents.texts, self._settings)  # Fails before anything is saved.
        self._apply_user_change(contents, "teach")

    def name(self, track_id: int, label: str) -> None:
        """Teach a tracked object's recent crops, replacing the examples mined from its track.

        Args:
            track_id: The `id` of a current `Track`.
            label: The class name, or "background". It must be printable and have no comma.

        Raises:
            InputError: `label` is invalid, the track has no crops, a limit is exceeded, or the save
                fails.
        """
        examples = self._miner.label_track(track_id, parse_label(label))
        other_examples = tuple(
            example for example in self.contents.examples if example.track_id != track_id
        )
        self._apply_user_change(
            replace(self.contents, examples=other_examples).add_user_examples(examples), "teach"
        )

    def name_individual(self, track_id: int, name: str) -> None:
        """Remember one tracked object as `name`, which becomes its `Track.name`, and save it.

        Args:
            track_id: The `id` of a current `Track`. Its label does not change.
            name: Printable, without a comma, and neither a class nor a number.

        Raises:
            InputError: `name` is invalid, the track has no view, a limit is exceeded, or the save
                fails.
        """
        name = parse_individual_name(name, self.labels)
        views = self._individual_learner.make_taught_views(track_id, name)
        self._apply_user_change(self.contents.add_individual_views(views), "teach")

    def forget(self, name: str | None = None) -> None:
        """Remove the class or individual `name`, or everything if it is None.

        Raises:
            InputError: The memory has no such class, or the save fails.
        """
        self._apply_user_change(self.contents.remove_class(name), "forget")
        self._miner.discard_pending()

    def replace_contents(self, contents: Contents, event: Event) -> None:
        """Save a user's edit of `self.contents` as a generation, and refit the models.

        Raises:
            InputError: The save fails.
        """
        self._apply_user_change(contents, event)

    def rollback(self, to: str | None = None) -> int:
        """Restore an earlier generation of the memory, and return its number.

        Args:
            to: A generation's number or an age such as "2h". None undoes the last change.

        Raises:
            InputError: There is no memory, or no such generation.
        """
        if self._saver is None:
            raise InputError("there is nothing to roll back to, since the setting memory is empty")
        number, contents = self._saver.rollback(to)
        self._set_contents(contents)
        return number

    def set_paused(self, is_paused: bool) -> None:
        if self.is_paused and not is_paused:
            self._queue_stored_counts()  # Discards the context's counts from the pause.
        self.is_paused = is_paused

    def close(self) -> None:
        if self._saver is not None:
            self._saver.close()

    def _has_enough_changes(self) -> bool:
        """A large memory is expensive to refit, and a few more examples change it little."""
        min_count: float = self._settings.refit_examples
        is_overdue = self._time_since_refit_s >= LARGE_MEMORY_REFIT_TIMEOUT_S
        if not (is_overdue or self._has_retracted_examples):
            excess_count = len(self.contents.examples) - SMALL_MEMORY_EXAMPLE_COUNT
            min_count = max(min_count, MIN_NEW_EXAMPLE_RATIO * excess_count)
        return self._changed_example_count >= min_count

    def _queue_save(self, contents: Contents) -> None:
        self.contents = contents
        if self._saver is not None:
            self._saver.queue_save(contents)

    def _apply_user_change(self, contents: Contents, event: Event) -> None:
        if self._saver is not None:
            self._saver.save(contents, event)
        self._set_contents(contents)

    def _set_contents(self, contents: Contents) -> None:
        self.contents = contents.select_feature_network(self._settings.feature_network)
        self.labels = assign_user_slots(self.labels, contents.user_labels)
        self._miner.set_labels(mask_photo_labels(contents.texts, self.labels))
        self._needs_full_refit = True
        self._queue_stored_counts()

    def _queue_stored_counts(self) -> None:
        counts = self.contents.counts.reindex(self.labels)
        self._pending_counts = SiteCounts(counts.scenes, counts.pairs)

    def _refit(self, examples: Sequence[Example]) -> ModelUpdate:
        return ModelUpdate(self._refitter.refit(examples))

    def _fit_from_scratch(self, contents: Contents, labels: Labels) -> ModelUpdate:
        few_shot_model = self._few_shot_fitter.fit(
            [each for each in contents.examples if each.is_user_labeled], labels
        )
        return ModelUpdate(
            self._refitter.fit_from_scratch(contents.examples),
            add_text_classes(few_shot_model, contents, self._settings),
        )
