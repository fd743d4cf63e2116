"""Runs many searches of recorded views at once, with each view encoded only once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from bio_vision.asm3d.joint_limits import NO_LIMITS, JointLimits
from bio_vision.asm3d.parts.encoder import PartEncoder
from bio_vision.asm3d.parts.gallery import EmbeddingIndex, Gallery
from bio_vision.asm3d.parts.parameters import PartRace
from bio_vision.asm3d.parts.what import PartClassifier, ViewMemory
from bio_vision.asm3d.parts.where import Policy, ViewHistory
from bio_vision.cameras.photos import read_photo
from bio_vision.core.arrays import Array, Image
from bio_vision.core.errors import InputError
from bio_vision.learning.teaching_photos import make_photo_example, read_teaching_photos
from bio_vision.memory.examples import Example
from bio_vision.sim.cube.orbit import compute_angle_between
from bio_vision.sim.recorded_views import Episode, RecordedObject


def read_teaching_examples(objects: Sequence[RecordedObject]) -> list[Example]:
    """Return the examples that `bio-vision teach` makes of each object's teaching views."""
    for target in objects:
        if not target.teaching_paths:
            raise InputError(
                f"{target.view_paths[0].parent} has no view that teaches it: e90_a000, or e22 at "
                "a000, a090, a180 or a270"
            )
    return [
        make_photo_example(photo, target.name)
        for target in objects
        for photo in read_teaching_photos(target.teaching_paths)
    ]


@dataclass(frozen=True)
class ViewTable:
    """The distances from every reachable view of some objects to every teaching view."""

    example_distances: Array
    """(examples, examples)."""
    example_labels: Array
    view_distances: Array
    """(views, examples), object after object."""
    sibling_distances: Array
    """(views, most views of an object): to each view of the same object."""
    log_aspect: Array
    """(views,)."""
    first_rows: Array
    """(objects,): the row of each object's first view."""

    @classmethod
    def encode_objects(
        cls, objects: Sequence[RecordedObject], read_view: Callable[[Path], Image] = read_photo
    ) -> Self:
        examples, encoder = read_teaching_examples(objects), PartEncoder()
        gallery = Gallery(examples, encoder.encode_example)
        view_counts = [len(target.view_paths) for target in objects]
        view_distances, sibling_distances, log_aspect = [], [], []
        for target in objects:
            embeddings = [
                encoder.encode_example(make_photo_example(read_view(path), ""))
                for path in target.view_paths
            ]
            view_distances += list(map(gallery.compute_distances, embeddings))
            distances = EmbeddingIndex(embeddings).compute_pairwise_distances()
            padding = (0, 0), (0, max(view_counts) - len(embeddings))
            sibling_distances += list(np.pad(distances, padding))
            log_aspect += [embedding.log_aspect for embedding in embeddings]
        return cls(
            gallery.compute_pairwise_distances(),
            gallery.labels,
            np.array(view_distances),
            np.array(sibling_distances),
            np.array(log_aspect),
            np.cumsum([0, *view_counts[:-1]]),
        )


@dataclass(frozen=True)
class PartOutcome:
    """How each of some searches ended."""

    answers: Array
    is_correct: Array
    view_count: Array
    path_length_deg: Array


@dataclass(frozen=True)
class PartTrace:
    """Searches that did not stop, so that any race can be replayed on them."""

    rows: Array
    """(searches, views): the views' rows in the table."""
    poses_rad: Array
    """(searches, views, 2)."""
    probabilities: Array
    """(searches, views, taught objects + 1)."""
    expected_answers: Array

    @property
    def is_taught(self) -> Array:
        return self.expected_answers < self.probabilities.shape[-1] - 1

    def apply_race(self, race: PartRace) -> PartOutcome:
        is_done = race.is_done(self.probabilities, 1 + np.arange(self.rows.shape[1]))
        last_view = np.arange(len(is_done)), is_done.argmax(1)
        answers = self.probabilities[last_view].argmax(1)
        previous_rad = np.append(self.poses_rad[:, :1], self.poses_rad[:, :-1], 1)
        path_rad = compute_angle_between(previous_rad, self.poses_rad).cumsum(1)[last_view]
        is_correct = answers == self.expected_answers
        return PartOutcome(answers, is_correct, last_view[1] + 1, np.degrees(path_rad))


class PartSimulation:
    """The searches of `episodes`, when only the objects of the mask `is_taught` are taught.

    Attributes:
        expected_answers: For each episode, the index among the taught objects, or "not found".
    """

    def __init__(self, table: ViewTable, episodes: Sequence[Episode], is_taught: Array) -> None:
        self._table, self._episodes = table, episodes
        self._labels = np.array([episode.label for episode in episodes])
        answers = np.where(is_taught, is_taught.cumsum() - 1, is_taught.sum())
        columns = np.flatnonzero(is_taught[table.example_labels])
        self.classifier = PartClassifier(
            table.example_distances[np.ix_(columns, columns)],
            answers[table.example_labels[columns]],
        )
        self.expected_answers = answers[self._labels]
        self._view_distances = table.view_distances[:, columns]

    def run_searches(
        self, policy: Policy, readout: Array, view_count: int, limits: JointLimits = NO_LIMITS
    ) -> PartTrace:
        poses_rad = limits.project_pose(np.array([[each.start_rad] for each in self._episodes]))
        rows = self.find_rows(poses_rad)
        history = self.build_history(rows, poses_rad, readout)
        probabilities = [history.probabilities]
        for _ in range(view_count - 1):
            goals_rad = policy(history, limits)[:, None]
            poses_rad = np.append(poses_rad, goals_rad, 1)
            rows = np.append(rows, self.find_rows(goals_rad), 1)
            history = self.build_history(rows, poses_rad, readout)
            probabilities.append(history.probabilities)
        return PartTrace(rows, poses_rad, np.stack(probabilities, 1), self.expected_answers)

    def find_rows(self, joints_rad: Array) -> Array:
        """Return the table's rows for (searches, poses, 2) joint positions."""
        rows = np.zeros(joints_rad.shape[:2], int)
        offsets_rad = np.array([episode.offset_rad for episode in self._episodes])[:, None]
        for label, target in {each.label: each.target for each in self._episodes}.items():
            mask = self._labels == label
            indices = target.find_nearest_view(joints_rad[mask] + offsets_rad[mask])
            rows[mask] = self._table.first_rows[label] + indices
        return rows

    def build_memory(self, rows: Array) -> ViewMemory:
        """`rows` is (..., views), of one object along its last axis."""
        first_rows = self._table.first_rows
        indices = rows - first_rows[np.searchsorted(first_rows, rows, "right") - 1]
        sibling_distances = self._table.sibling_distances[rows[..., None], indices[..., None, :]]
        return ViewMemory(self._view_distances[rows], sibling_distances)

    def build_history(self, rows: Array, poses_rad: Array, readout: Array) -> ViewHistory:
        memory = self.build_memory(rows)
        return ViewHistory(
            poses_rad,
            self.classifier.compute_novelty(memory.example_distances),
            self._table.log_aspect[rows],
            self.classifier.compute_probabilities(memory, readout),
        )
