"""Runs searches on simulated cubes, and tunes the stopping rule on validation data."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from bio_vision.asm3d.evaluation.baselines import Baseline
from bio_vision.asm3d.evaluation.metrics import MAX_FALSE_POSITIVE_RATES, Trace, Trial
from bio_vision.asm3d.model.network import Network
from bio_vision.asm3d.model.race import Race
from bio_vision.asm3d.model.search import Search
from bio_vision.sim.cube.dataset import Split
from bio_vision.sim.cube.objects import TEST_BATCH_SIZE, Cubes, make_test_batch
from bio_vision.sim.cube.orbit import PoseNoise
from bio_vision.sim.renderer import Renderer

THRESHOLD_GRID = (0.5, 0.7, 0.85, 0.9, 0.95, 0.98, 0.99, 0.995, 0.998)
DECAY_VIEWS_GRID = (1, 2, 3, 4, 6, 8, 16)
ABSENCE_THRESHOLD_GRID = (0.9, 0.97, 0.99, 1.0)
STRICTEST_RACE = Race(THRESHOLD_GRID[-1], DECAY_VIEWS_GRID[-1], ABSENCE_THRESHOLD_GRID[-1])
"""Stops no earlier than any other candidate, so every candidate can be replayed on its traces."""
MAX_VALIDATION_COUNT = 6000
MAX_EMPTY_COUNT = 1000


@dataclass(frozen=True)
class Evaluator:
    """Runs a network on a simulated camera."""

    network: Network
    renderer: Renderer
    baseline: Baseline | None = None
    """Moves the camera instead of the network, which then only classifies."""
    seed: int = 0
    pose_noise: PoseNoise = field(default_factory=PoseNoise)
    batch_size: int = TEST_BATCH_SIZE
    """Searches that run in parallel. Use 1 with a renderer that is slow to switch cubes."""

    @property
    def candidate_races(self) -> list[Race]:
        recipe = self.network.recipe
        if recipe.stop_threshold:
            return [Race(recipe.stop_threshold)]
        # Only saccade networks train the absence head.
        absence_grid = (
            ABSENCE_THRESHOLD_GRID if recipe.uses_saccades else ABSENCE_THRESHOLD_GRID[-1:]
        )
        grid = itertools.product(THRESHOLD_GRID, DECAY_VIEWS_GRID, absence_grid)
        return list(itertools.starmap(Race, grid))

    def search_cubes(self, cubes: Cubes, race: Race, rng: np.random.Generator) -> Trace:
        """Search all `cubes` in one batch."""
        recipe = self.network.recipe
        shape = (len(cubes), recipe.max_views)
        probabilities = np.zeros((*shape, len(self.network.classes) + 1), np.float32)
        probabilities[..., -1] = 1
        trace = Trace(
            probabilities,
            np.zeros(shape),
            np.zeros((*shape, 2)),
            np.zeros((*shape, 2)),
            cubes.label,
            cubes.target_rad,
        )
        planned_rad = self.baseline.plan_poses(cubes, recipe, rng) if self.baseline else None
        rows = np.arange(len(cubes))
        pose_rad = cubes.start_rad if planned_rad is None else planned_rad[:, 0]
        search = Search(self.network, race, pose_rad)
        for view_index in range(recipe.max_views):
            positions = self.pose_noise.sample_positions(pose_rad, rng)
            step = search.update(self.renderer.render(cubes.faces[rows], positions), pose_rad)
            trace.probabilities[rows, view_index] = step.probabilities
            trace.absence_probability[rows, view_index] = step.absence_probability
            trace.pose_rad[rows, view_index] = pose_rad
            trace.face_rad[rows, view_index] = step.face_rad
            active = np.flatnonzero(~step.is_done)
            if not len(active):
                break
            rows = rows[active]
            pose_rad = (
                step.next_rad[active] if planned_rad is None else planned_rad[rows, view_index + 1]
            )
            search.keep_rows(active)
        return trace

    def search_split(self, split: Split, count: int, race: Race, *, empty: bool = False) -> Trace:
        """Search the first `count` test cubes of `split`; with `empty`, without their targets."""
        rng, body, traces = np.random.default_rng(self.seed), self.network.recipe.body, []
        for batch_index, done_count in enumerate(range(0, count, TEST_BATCH_SIZE)):
            cubes = make_test_batch(split, body, batch_index, self.seed, empty=empty)
            cubes = cubes[: count - done_count]
            for start in range(0, len(cubes), self.batch_size):
                traces.append(self.search_cubes(cubes[start : start + self.batch_size], race, rng))
        return Trace.concatenate(traces)

    def run_trial(
        self, split: Split, count: int, race: Race, max_empty_count: int = MAX_EMPTY_COUNT
    ) -> Trial:
        """Search `count` cubes with a target, and as many without, up to `max_empty_count`."""
        negatives = self.search_split(split, min(max_empty_count, count), race, empty=True)
        positives = self.search_split(split, count, race)
        return Trial(positives, negatives, MAX_FALSE_POSITIVE_RATES[self.network.recipe.faces])

    def tune_race(self, validation: Split) -> Race:
        """Select among `candidate_races`. A small split is reused up to five times."""
        races = self.candidate_races
        if len(races) == 1:
            return races[0]
        count = min(MAX_VALIDATION_COUNT, 5 * len(validation))
        return self.run_trial(validation, count, STRICTEST_RACE).select_race(races)
