"""Scene contextual prediction (VAP, section 4.3): class priors from the scene and objects."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bio_vision.core.arrays import Array, Floats, Image
from bio_vision.core.errors import InputError
from bio_vision.core.labels import get_scene_names
from bio_vision.core.records import Labels, TrackTable
from bio_vision.core.setting_field import setting
from bio_vision.core.worker import BackgroundWorker
from bio_vision.models.runtime import RuntimeSettings
from bio_vision.models.scene import classify_scene
from bio_vision.vap.context.cooccurrence import (
    CooccurrenceSeed,
    CooccurrenceTable,
    load_shipped_seed,
)

UPDATE_INTERVAL_S = 1.0
MIN_CONFIRMED_DURATION_S = 1.0
"""A track is counted once it has been confirmed for this long, so that its class is stable."""


class ContextSettings(RuntimeSettings):
    scene_model: str = setting(
        "google/siglip-base-patch16-224",
        "The SigLIP model that classifies the scene: a hub id or a directory. Empty for none.",
    )
    context_half_life: float = setting(
        150.0,
        "The site's co-occurrence counts decay by half after this many more objects. "
        "0 disables counting.",
        low=0,
        unit="objects",
    )


@dataclass(frozen=True)
class Expectation:
    """The context's class priors. The `scene_*` and `pair_*` fields are `CooccurrenceTable`s."""

    scene_probabilities: Floats
    """For each of `get_scene_names()`; zeros until the scene has been classified."""
    scene_conditional: Floats
    scene_confidence: Floats
    scene_marginal: Floats
    pair_conditional: Floats
    pair_confidence: Floats
    pair_marginal: Floats
    track_id: Array
    track_scores: Floats
    """The bottom-up class scores of each confirmed track in `track_id`."""
    site_scene_counts: Floats
    """Scenes x classes: the decayed counts of this site's tracks, without the seed."""
    site_pair_counts: Floats
    """Classes in view x classes of new tracks: the same, for co-occurring objects."""

    @property
    def scene(self) -> tuple[str, float] | None:
        if not self.scene_probabilities.any():
            return None
        index = self.scene_probabilities.argmax()
        return get_scene_names()[index], float(self.scene_probabilities[index])

    @property
    def given_scene(self) -> CooccurrenceTable:
        """One row: the scene-object matrix, averaged over the scene probabilities."""
        return CooccurrenceTable(self.scene_conditional, self.scene_confidence, self.scene_marginal)

    @property
    def given_object(self) -> CooccurrenceTable:
        return CooccurrenceTable(self.pair_conditional, self.pair_confidence, self.pair_marginal)


@dataclass(frozen=True)
class SiteCounts:
    """The site's counts from an earlier `Expectation`, as the learner has stored them."""

    scenes: Floats
    pairs: Floats


class Context:
    def __init__(
        self,
        settings: ContextSettings,
        labels: Labels,
        lockstep: bool,
        seed: CooccurrenceSeed | None = None,
    ) -> None:
        self._settings = settings
        self._seed = seed or load_shipped_seed(labels)
        self._worker: BackgroundWorker[Floats] = BackgroundWorker(lockstep)
        self._pending_glance: Image | None = None
        self._scene_probabilities = np.zeros(len(get_scene_names()), np.float32)
        self._site_scene_counts = np.zeros_like(self._seed.scene_object.conditional)
        self._site_pair_counts = np.zeros_like(self._seed.object_object.conditional)
        self._track_ids = np.zeros(0, np.int64)
        self._track_scores = np.zeros((0, len(labels)), np.float32)
        self._first_confirmed_stamps: dict[int, float] = {}
        self._counted_ids: set[int] = set()
        self._last_update_stamp = -np.inf
        self._has_changed = True

    def update(
        self, glance: Image | None, tracks: TrackTable | None, stamp: float
    ) -> Expectation | None:
        """Return the priors that apply from this frame on, or None if they have not changed.

        Args:
            glance: A thumbnail of the frame, if the scene may have changed.
            tracks: The previous frame's tracks.
            stamp: The frame's time, in seconds.

        Raises:
            InputError: The SigLIP model, which is loaded at each glance, does not exist.
        """
        scene_probabilities = self._poll_scene_model(glance)
        if scene_probabilities is not None:
            self._scene_probabilities, self._has_changed = scene_probabilities, True
        elif 0 <= stamp - self._last_update_stamp < UPDATE_INTERVAL_S:
            return None
        if stamp < self._last_update_stamp:
            self._first_confirmed_stamps.clear()
        self._last_update_stamp = stamp
        if tracks is not None:
            self._update_tracks(tracks, stamp)
        has_changed, self._has_changed = self._has_changed, False
        return self.compute_expectation(self._scene_probabilities) if has_changed else None

    def compute_expectation(self, scene_probabilities: Floats) -> Expectation:
        """Compute the priors for a probability distribution over `get_scene_names()`."""
        by_scene = self._seed.scene_object.merge_counts(self._site_scene_counts)
        by_object = self._seed.object_object.merge_counts(self._site_pair_counts)
        weights = scene_probabilities[:, None] * by_scene.confidence
        confidence = weights.sum(0, keepdims=True)
        conditional = (weights * by_scene.conditional).sum(0) / np.maximum(confidence, 1e-12)
        return Expectation(
            scene_probabilities=scene_probabilities,
            scene_conditional=np.where(confidence > 1e-12, conditional, by_scene.marginal),
            # The square root offsets the probability that goes to similar scenes without counts.
            scene_confidence=np.sqrt(np.minimum(confidence, 1)),
            scene_marginal=by_scene.marginal,
            pair_conditional=by_object.conditional,
            pair_confidence=by_object.confidence,
            pair_marginal=by_object.marginal,
            track_id=self._track_ids,
            track_scores=self._track_scores,
            site_scene_counts=self._site_scene_counts,
            site_pair_counts=self._site_pair_counts,
        )

    def restore_counts(self, site_counts: SiteCounts) -> None:
        """Resume from the site counts of an earlier run with the same labels."""
        scenes = np.array(site_counts.scenes, np.float32)
        pairs = np.array(site_counts.pairs, np.float32)
        expected_shapes = self._site_scene_counts.shape, self._site_pair_counts.shape
        if (scenes.shape, pairs.shape) != expected_shapes:
            raise InputError("the context counts were made for another list of classes")
        if not all(np.isfinite(counts).all() and (counts >= 0).all() for counts in (scenes, pairs)):
            raise InputError("the context counts are damaged: some are negative or not finite")
        self._site_scene_counts, self._site_pair_counts, self._has_changed = scenes, pairs, True

    def _poll_scene_model(self, glance: Image | None) -> Floats | None:
        name = self._settings.scene_model
        # A glance is queued while the model is busy, or a scene change would be missed.
        if glance is not None and name:
            self._pending_glance = glance
        if self._pending_glance is not None and not self._worker.is_busy:
            self._worker.start(partial(classify_scene, name, self._pending_glance))
            self._pending_glance = None
        return self._worker.collect()

    def _update_tracks(self, tracks: TrackTable, stamp: float) -> None:
        is_usable = tracks.is_confirmed & tracks.bottom_up_scores.any(1)
        track_ids, class_scores = tracks.track_id[is_usable], tracks.bottom_up_scores[is_usable]
        if not (
            np.array_equal(track_ids, self._track_ids)
            and np.allclose(class_scores, self._track_scores, atol=0.1)
        ):
            self._track_ids, self._track_scores, self._has_changed = track_ids, class_scores, True

        open_ids = set(tracks.track_id.tolist())
        self._counted_ids &= open_ids
        self._first_confirmed_stamps = {
            track_id: first_stamp
            for track_id, first_stamp in self._first_confirmed_stamps.items()
            if track_id in open_ids
        }
        for row, track_id in enumerate(track_ids.tolist()):
            first_stamp = self._first_confirmed_stamps.setdefault(track_id, stamp)
            is_stable = stamp - first_stamp >= MIN_CONFIRMED_DURATION_S
            if is_stable and track_id not in self._counted_ids and self._settings.context_half_life:
                self._counted_ids.add(track_id)
                self._count_track(
                    class_scores[row], np.delete(class_scores, row, 0).max(0, initial=0)
                )

    def _count_track(self, class_scores: Floats, cooccurring_scores: Floats) -> None:
        # Counts decay with each new track and not with time, so that an idle period loses nothing.
        decay = 0.5 ** (1 / self._settings.context_half_life)
        scene_counts = np.outer(self._scene_probabilities, class_scores)
        pair_counts = np.outer(cooccurring_scores, class_scores)
        self._site_scene_counts = decay * self._site_scene_counts + scene_counts
        self._site_pair_counts = decay * self._site_pair_counts + pair_counts
        self._has_changed = True
