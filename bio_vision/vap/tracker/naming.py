"""Recognizes the individuals that a user has taught."""

from dataclasses import dataclass

import numpy as np

from bio_vision.core.arrays import Array, Floats
from bio_vision.vap.tracker.association import compute_margin, solve_assignment, stack_class_scores
from bio_vision.vap.tracker.object_file import ObjectFile
from bio_vision.vap.tracker.reid import Reidentifier

MAX_UNMEASURED_S = 0.5
"""A track that is lost for longer does not compete for its name."""
HYSTERESIS = 1.0
MIN_MARGIN = 1.0
"""A track takes a name only with this lead in log odds over no name and any other pairing."""


@dataclass(frozen=True)
class Individuals:
    names: Array
    embeddings: Floats
    """For each name, the mean embedding of its views."""


class IndividualNamer:
    """A name belongs to one id at a time."""

    def __init__(self, reidentifier: Reidentifier) -> None:
        self._reidentifier = reidentifier
        self._individuals = Individuals(np.zeros(0, str), np.zeros((0, 0), np.float32))
        self._id_by_name: dict[str, int] = {}
        self._is_outdated = False

    def set_individuals(self, individuals: Individuals) -> None:
        self._individuals, self._is_outdated = individuals, True
        self._id_by_name = {n: i for n, i in self._id_by_name.items() if n in individuals.names}

    def update(self, object_files: list[ObjectFile], has_new_views: bool, stamp: float) -> None:
        """Set the `name` of each object file."""
        if len(self._individuals.names) and (has_new_views or self._is_outdated):
            self._assign_names(object_files, stamp)
        name_by_id = {track_id: name for name, track_id in self._id_by_name.items()}
        for each in object_files:
            each.name = name_by_id.get(each.track_id, "")

    def _assign_names(self, object_files: list[ObjectFile], stamp: float) -> None:
        galleries = {
            each: gallery
            for each in object_files
            if each.is_credible
            and stamp - each.update_stamp <= MAX_UNMEASURED_S
            and (gallery := self._reidentifier.get_gallery(each))
        }
        if not galleries:
            return
        self._is_outdated = False
        ids, names = [each.track_id for each in galleries], self._individuals.names.tolist()
        logits = self._reidentifier.metric.compute_logits(
            list(galleries.values()),
            self._individuals.embeddings,
            stack_class_scores(list(galleries)).argmax(1),
            stamp,
        )
        # Hysteresis: a track keeps its name with less evidence than it needs to take one.
        is_held = np.array(ids)[:, None] == [self._id_by_name.get(name, 0) for name in names]
        gains = logits + HYSTERESIS * is_held
        self._id_by_name = {n: i for n, i in self._id_by_name.items() if i not in ids} | {
            names[column]: ids[row]
            for row, column in solve_assignment(gains)
            if is_held[row, column] or compute_margin(gains, row, column) > MIN_MARGIN
        }
