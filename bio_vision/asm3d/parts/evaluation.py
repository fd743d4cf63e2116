"""Measures the part search on recorded views."""

import numpy as np

from bio_vision.asm3d.evaluation.metrics import summarize_rate, summarize_view_counts
from bio_vision.asm3d.joint_limits import NO_LIMITS, JointLimits
from bio_vision.asm3d.parts.parameters import PartRace, load_part_parameters
from bio_vision.asm3d.parts.simulation import PartSimulation, PartTrace, ViewTable
from bio_vision.asm3d.parts.where import Policy
from bio_vision.sim.recorded_views import Episode

FOLD_COUNT = 4
"""Each quarter of the objects is untaught in turn."""


class PartEvaluator:
    """Runs `episodes` with all objects taught, and with each quarter of them untaught."""

    def __init__(self, table: ViewTable, episodes: list[Episode], seed: int) -> None:
        object_count = len(table.first_rows)
        folds = np.random.default_rng(seed).permutation(object_count) % FOLD_COUNT
        masks = [folds >= 0, *(folds != fold for fold in np.unique(folds))]
        self._simulations = [PartSimulation(table, episodes, mask) for mask in masks if mask.any()]

    def run_searches(self, policy: Policy, limits: JointLimits = NO_LIMITS) -> list[PartTrace]:
        """The first trace has all objects taught."""
        readout = load_part_parameters().readout
        return [
            each.run_searches(policy, readout, PartRace.max_views, limits)
            for each in self._simulations
        ]


def compute_part_metrics(traces: list[PartTrace], race: PartRace) -> dict[str, object]:
    """Return the fields that `bio-vision asm3d evaluate --views` prints."""
    outcome, *fold_outcomes = (trace.apply_race(race) for trace in traces)
    metrics = {
        "searches": len(outcome.view_count),
        **summarize_rate("accuracy", outcome.is_correct),
        **summarize_view_counts(outcome.view_count),
        "degrees": round(outcome.path_length_deg.mean(), 1),
    }
    if fold_outcomes:
        is_taught = np.concatenate([trace.is_taught for trace in traces[1:]])
        is_correct = np.concatenate([each.is_correct for each in fold_outcomes])
        view_counts = np.concatenate([each.view_count for each in fold_outcomes])
        metrics |= {
            **summarize_rate("false_finds", ~is_correct[~is_taught]),
            "views_without_target": round(view_counts[~is_taught].mean(), 3),
            **summarize_rate("accuracy_with_untaught", is_correct[is_taught]),
        }
    return metrics | {"threshold": race.threshold, "give_up": race.absence_threshold}
