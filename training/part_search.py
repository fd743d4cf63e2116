"""Trains the part search on recorded views: the readout, the where pathway and the race.

python -m training.part_search --views DIR
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import entr
from sklearn.neural_network import MLPRegressor

from bio_vision.asm3d.evaluation.metrics import NEGATIVE_VIEW_COST
from bio_vision.asm3d.joint_limits import NO_LIMITS
from bio_vision.asm3d.parts.parameters import (
    PARAMETERS_PATH,
    PartParameters,
    PartRace,
    WhereParameters,
)
from bio_vision.asm3d.parts.simulation import PartSimulation, PartTrace, ViewTable
from bio_vision.asm3d.parts.what import FEATURE_COUNT, STAGE_COUNT, apply_readout
from bio_vision.asm3d.parts.where import (
    ELEVATIONS_DEG,
    SEPARATION_BINS_DEG,
    Policy,
    compute_move_features,
    find_bins,
    list_goals,
    make_learned_policy,
    make_random_policy,
    make_sweep_policy,
)
from bio_vision.cameras.photos import read_photo
from bio_vision.core.arrays import Array, Image
from bio_vision.sim.recorded_views import RecordedObject, load_recorded_objects, make_episode

TRAINING_KINDS = ("car", "cow", "cup", "pear", "tomato")
"""The kinds of ETH-80 that are trained on. Results are reported on the other three."""
TAUGHT_RATIOS = (0.75, 0.75, 0.75, 0.75, 0.85, 0.85, 0.5, 0.15)
SEARCHES_PER_OBJECT = 9
EXPOSURE_STD, WHITE_BALANCE_STD = 0.1, 0.02
ERROR_COST_VIEWS = 30
"""The race minimizes the number of views plus this many for each wrong answer."""
THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.97, 0.98, 0.99, 0.995, 0.998)
WEIGHT_DECAY = 1e-5
UNTAUGHT_RATIO = 0.15
"""The prior probability of an untaught object, however many are taught."""
LOG_ODDS_MARGINS = (0, 0.5, 2.5)
"""Subtracted from each stage's bias. Relit views and photos from other heights make the fit lenient
toward look-alikes. On the training objects, 4 starts to reject taught ones."""


def is_training_object(target: RecordedObject) -> bool:
    return target.name.rstrip("0123456789") in TRAINING_KINDS


def read_relit_view(path: Path) -> Image:
    """Read a view with an exposure and a white balance that are random for each object."""
    rng = np.random.default_rng(list(path.parent.name.encode()))
    gains = np.exp(rng.normal(0, EXPOSURE_STD) + rng.normal(0, WHITE_BALANCE_STD, 3))
    return (read_photo(path) * gains).clip(0, 255).astype(np.uint8)


def make_simulations(directory: Path) -> list[PartSimulation]:
    """Each has other episodes, and another subset of the training objects taught."""
    simulations: list[PartSimulation] = []
    for teaching_elevation_deg, read_view, taught_ratios in (
        (22, read_photo, 2 * TAUGHT_RATIOS),
        (22, read_relit_view, TAUGHT_RATIOS),
        (45, read_photo, TAUGHT_RATIOS[:3]),
        (0, read_photo, TAUGHT_RATIOS[:2]),
    ):
        ring_deg = ((azimuth, teaching_elevation_deg) for azimuth in range(0, 360, 90))
        objects = load_recorded_objects(directory, ((0, 90), *ring_deg))
        objects = list(filter(is_training_object, objects))
        table, count = ViewTable.encode_objects(objects, read_view), len(objects)
        for seed, ratio in enumerate(taught_ratios, len(simulations)):
            indices = range(SEARCHES_PER_OBJECT * count)
            episodes = [make_episode(objects, index, seed) for index in indices]
            is_taught = np.random.default_rng(seed).permutation(count) < ratio * count
            simulations.append(PartSimulation(table, episodes, is_taught))
    return simulations


def compute_prior_weights(trace: PartTrace) -> Array:
    """Return weights of the searches that sum to 1, and to `UNTAUGHT_RATIO` for untaught ones."""
    is_taught = trace.is_taught
    return np.where(
        is_taught, (1 - UNTAUGHT_RATIO) / is_taught.sum(), UNTAUGHT_RATIO / (~is_taught).sum()
    )


def fit_readout(simulations: list[PartSimulation], policies: list[Policy], readout: Array) -> Array:
    """Minimize the cross-entropy of the answers along the searches of `policies`."""
    batches: list[list[tuple[Array, Array, Array]]] = [[] for _ in range(STAGE_COUNT)]
    for simulation, policy in itertools.product(simulations, policies):
        trace = simulation.run_searches(policy, readout, 6)
        for view_count in (1, 2, 3, 4, 6):
            memory = simulation.build_memory(trace.rows[:, :view_count])
            features = simulation.classifier.compute_features(memory)
            targets = np.eye(features.shape[1] + 1)[trace.expected_answers]
            batches[memory.stage].append((features, targets, compute_prior_weights(trace)))

    def compute_loss(weights: Array, stage: int) -> tuple[float, Array]:
        loss, gradient = 0.0, np.zeros_like(weights)
        for features, targets, prior_weights in batches[stage]:
            probabilities = apply_readout(features, weights)
            loss -= prior_weights @ np.log((probabilities * targets).sum(1) + 1e-12)
            errors = prior_weights[:, None] * (probabilities - targets)[:, :-1]
            gradient += np.tensordot(errors, features, 2)
        count = len(batches[stage])
        return (
            loss / count + WEIGHT_DECAY * weights @ weights,
            gradient / count + 2 * WEIGHT_DECAY * weights,
        )

    return np.array(
        [
            minimize(compute_loss, weights, (stage,), jac=True, tol=1e-4).x
            for stage, weights in enumerate(readout)
        ]
    )


def fit_where(
    simulations: list[PartSimulation], readout: Array, policies: list[Policy]
) -> WhereParameters:
    """Regress each move's advantage: how far it brings the right answer toward a threshold."""
    samples = [
        sample
        for index, each in enumerate(simulations)
        for sample in _sample_moves(each, readout, policies[index % len(policies)])
    ]
    features, advantages, rows, columns, gains = map(np.concatenate, zip(*samples, strict=True))
    indices = np.random.default_rng(0).permutation(len(advantages))[:150_000]
    network = MLPRegressor(
        hidden_layer_sizes=(24,), alpha=0.3, batch_size=512, max_iter=60, tol=1e-3, random_state=0
    ).fit(features[indices], advantages[indices])
    sums, counts = np.zeros((2, len(ELEVATIONS_DEG), len(SEPARATION_BINS_DEG) + 1))
    np.add.at(sums, (rows, columns), gains)
    np.add.at(counts, (rows, columns), 1)
    return WhereParameters(
        network.coefs_[0], network.intercepts_[0], network.coefs_[1][:, 0], sums / counts.clip(1)
    )


def _sample_moves(
    simulation: PartSimulation, readout: Array, policy: Policy
) -> Iterator[tuple[Array, ...]]:
    """Try every move from the undecided states of searches for taught objects.

    Untaught objects are left out: they are rejected when the views that best confirm a part fail.
    """
    trace = simulation.run_searches(policy, readout, 4)
    for view_count in (1, 2, 3, 4):
        rows = trace.rows[:, :view_count]
        history = simulation.build_history(rows, trace.poses_rad[:, :view_count], readout)
        goals_rad = list_goals(history, NO_LIMITS)
        next_rows = simulation.find_rows(goals_rad)
        mask = trace.is_taught & (history.probabilities[:, :-1].max(1) < THRESHOLDS[-2])
        earlier_rows = rows[mask, None].repeat(next_rows.shape[1], 1)
        memory = simulation.build_memory(np.dstack([earlier_rows, next_rows[mask]]))
        after = simulation.classifier.compute_probabilities(memory, readout)
        correct = after[np.arange(mask.sum()), :, trace.expected_answers[mask]]
        correct = correct.clip(1 - THRESHOLDS[-2], THRESHOLDS[-2])
        values = np.log(correct / (1 - correct))
        gains = entr(history.probabilities[mask]).sum(-1, keepdims=True) - entr(after).sum(-1)
        features = compute_move_features(history, goals_rad)[mask]
        yield (
            features.reshape(-1, features.shape[-1]).astype(np.float32),
            (values - values.mean(1, keepdims=True)).ravel(),
            *(bins[mask].ravel() for bins in find_bins(history, goals_rad)),
            gains.ravel(),
        )


def select_race(
    simulations: list[PartSimulation], readout: Array, where: WhereParameters
) -> PartRace:
    policy = make_learned_policy(where)
    traces = [each.run_searches(policy, readout, PartRace.max_views) for each in simulations]

    def compute_cost(race: PartRace) -> float:
        outcomes = [trace.apply_race(race) for trace in traces]
        costs = [
            each.view_count * np.where(trace.is_taught, 1, NEGATIVE_VIEW_COST)
            + ERROR_COST_VIEWS * ~each.is_correct
            for trace, each in zip(traces, outcomes, strict=True)
        ]
        return sum(map(np.dot, costs, map(compute_prior_weights, traces)))

    races = itertools.starmap(PartRace, itertools.product(THRESHOLDS, repeat=2))
    return min(races, key=compute_cost)


def train_parameters(simulations: list[PartSimulation]) -> PartParameters:
    """The readout is fitted on the baselines' searches too, so that it favors no policy."""
    baselines = [make_random_policy(0), make_sweep_policy(112.5, 22.5)]
    readout = fit_readout(simulations, baselines, np.zeros((STAGE_COUNT, FEATURE_COUNT)))
    where = fit_where(simulations, readout, baselines)
    readout = fit_readout(simulations, [*baselines, make_learned_policy(where)], readout)
    where = fit_where(simulations, readout, [baselines[0], *3 * [make_learned_policy(where)]])
    race = select_race(simulations, readout, where)
    readout[:, -1] -= LOG_ODDS_MARGINS
    return PartParameters(readout, where, race)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--views", type=Path, required=True, help="recorded views of ETH-80")
    train_parameters(make_simulations(parser.parse_args().views)).save(PARAMETERS_PATH)


if __name__ == "__main__":
    main()
