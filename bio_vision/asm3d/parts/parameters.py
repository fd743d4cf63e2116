"""The trained parameters of the part search. None depends on the taught parts."""

import json
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np

from bio_vision.core.arrays import Array

PARAMETERS_PATH = Path(__file__).parents[1] / "trained" / "parts.json"


@dataclass(frozen=True)
class WhereParameters:
    """A perceptron with one hidden layer, from a move's features to its value."""

    hidden_weights: Array
    hidden_biases: Array
    output_weights: Array
    information_table: Array
    """The mean entropy reduction of a view, by its elevation and its angle from earlier views."""


@dataclass(frozen=True)
class PartRace:
    """The stopping rule: the parts and "not found" race to their thresholds."""

    threshold: float
    absence_threshold: float
    max_views: int = 8
    """After this many views, the most probable answer is taken."""

    def is_done(self, probabilities: Array, view_count: Array | int) -> Array:
        """`probabilities` has the parts on its last axis, and then "not found"."""
        is_accepted = probabilities[..., :-1].max(-1) >= self.threshold
        is_rejected = probabilities[..., -1] >= self.absence_threshold
        return is_accepted | is_rejected | (view_count >= self.max_views)


@dataclass(frozen=True)
class PartParameters:
    readout: Array
    """(stages, features): the what pathway's weights."""
    where: WhereParameters
    race: PartRace

    def save(self, path: Path) -> None:
        text = json.dumps(asdict(self), default=lambda array: np.round(array, 4).tolist())
        path.write_text(text + "\n")


@cache
def load_part_parameters() -> PartParameters:
    values = json.loads(PARAMETERS_PATH.read_bytes())
    where = WhereParameters(**{name: np.array(rows) for name, rows in values["where"].items()})
    return PartParameters(np.array(values["readout"]), where, PartRace(**values["race"]))
