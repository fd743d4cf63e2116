"""The stopping rule, its selection, the returns, the baselines and the search history."""

import numpy as np
import pytest

from bio_vision.asm3d.evaluation.baselines import Baseline
from bio_vision.asm3d.evaluation.metrics import Outcome, Trace, Trial
from bio_vision.asm3d.model.actions import build_action_table
from bio_vision.asm3d.model.race import Race
from bio_vision.asm3d.model.search import SearchHistory
from bio_vision.asm3d.recipe import Task, make_recipe
from bio_vision.asm3d.training.q_learning import Transitions, compute_returns
from bio_vision.sim.cube.objects import FACE_POSES_RAD, Body, Cubes
from bio_vision.sim.cube.orbit import compute_angle_between

PAPER_RECIPE = make_recipe(Task("mnist", "paper"), {})
SIX_FACE_RECIPE = make_recipe(Task("mnist", body=Body(faces=6)), {})


def make_trace(view_probabilities, label=0, absence_probability=0.0):
    """Return the trace of one search over two classes and the background."""
    probabilities, poses = np.array([view_probabilities]), np.zeros((1, len(view_probabilities), 2))
    absence_probability = np.broadcast_to(absence_probability, poses.shape[:2])
    return Trace(probabilities, absence_probability, poses, poses, np.array([label]), poses[:, 0])


def plan_poses(baseline, recipe):
    cube = Cubes(None, np.zeros(1), FACE_POSES_RAD[2:3], np.radians([[10.0, 0]]))
    return baseline.plan_poses(cube, recipe, np.random.default_rng(0))[0]


def test_paper_actions_are_left_stay_and_right():
    assert np.degrees(build_action_table(PAPER_RECIPE)).round().tolist() == [
        [-12, 0],
        [0, 0],
        [12, 0],
    ]


def test_background_is_never_accepted_and_no_result_is_incorrect():
    outcome = Outcome(make_trace([[0, 0, 1], [0.9, 0.1, 0], [0.9, 0.1, 0]]), Race(0.95))
    assert (outcome.is_found[0], outcome.is_correct[0], outcome.view_count[0]) == (False, False, 3)


def test_the_first_class_past_the_threshold_is_the_answer_even_if_wrong():
    outcome = Outcome(make_trace([[0, 0, 1], [0.04, 0.96, 0], [1, 0, 0]]), Race(0.95))
    assert (outcome.is_found[0], outcome.is_correct[0], outcome.view_count[0]) == (True, False, 2)


def test_threshold_decays_only_on_views_of_a_target():
    view_probabilities = [[0, 0, 1]] * 3 + [[0.6, 0.4, 0]] * 4
    assert (
        Outcome(make_trace(view_probabilities), Race(0.99, threshold_decay_views=2)).view_count[0]
        == 6
    )


def test_rejected_search_ignores_later_views():
    trace = make_trace([[0, 0, 1], [0, 0, 1], [1, 0, 0]], absence_probability=[0.2, 0.95, 0])
    early, late = (
        Outcome(trace, Race(0.9, absence_threshold=threshold)) for threshold in (0.9, 0.99)
    )
    assert (early.is_found[0], early.view_count[0], late.is_found[0]) == (False, 2, True)


def test_selects_fastest_accurate_race_within_the_false_positive_limit():
    positives = make_trace([[0.2, 0.6, 0.2], [0.75, 0.25, 0], [0.92, 0.08, 0], [1, 0, 0]])
    races = [Race(0.99), Race(0.9), Race(0.7), Race(0.5)]
    assert Trial(positives, make_trace([[0, 0, 1]] * 4)).select_race(races) == Race(0.7)
    assert Trial(positives, make_trace([[0.8, 0, 0.2]] * 4)).select_race(races) == Race(0.9)
    assert Trial(positives, make_trace([[0.8, 0, 0.2]] * 4), 1.0).select_race(races) == Race(0.7)


def test_returns_follow_equation_12_and_watkins_q_lambda():
    all_true, all_false = np.ones(3, bool), np.zeros(3, bool)
    transitions = Transitions(
        np.array([0, 0, 1]), np.array([9, 0.5, 0.2]), all_false, all_true, np.zeros(3)
    )
    assert compute_returns(transitions, 0.43, 0) == pytest.approx([0.43 * 0.5, 1 + 0.43 * 0.2])
    assert compute_returns(transitions, 0.5, 1) == pytest.approx([0.5 * 1.1, 1.1])
    assert compute_returns(transitions._replace(is_greedy=all_false), 0.5, 1) == pytest.approx(
        [0.25, 1.1]
    )


def test_a_sweep_keeps_its_step_and_zigzags_only_over_six_faces():
    assert np.degrees(plan_poses(Baseline("sweep"), PAPER_RECIPE)[:3]).round().tolist() == [
        [10, 0],
        [22, 0],
        [34, 0],
    ]
    assert np.degrees(plan_poses(Baseline("sweep", 90), SIX_FACE_RECIPE)[1:3]).round().tolist() == [
        [100, -45],
        [190, 45],
    ]


def test_tour_views_each_of_six_faces_once():
    angles_deg = np.degrees(
        compute_angle_between(
            plan_poses(Baseline("tour"), SIX_FACE_RECIPE)[1:7, None], FACE_POSES_RAD
        )
    )
    assert sorted(angles_deg.argmin(1)) == list(range(6))
    assert angles_deg.min(1).max() < 15.1


def test_saccade_coverage_marks_visited_poses_until_reset():
    start, opposite = np.zeros((1, 2)), np.radians([[180.0, 0]])
    actions = np.degrees(build_action_table(SIX_FACE_RECIPE)).round().tolist()
    reverse_action, sideways_action = actions.index([180, 0]), actions.index([90, 0])
    history = SearchHistory(SIX_FACE_RECIPE, start)
    history.record_pose(start)
    assert history.record_pose(opposite).action_features[
        0, 3, [reverse_action, sideways_action]
    ] == pytest.approx([1, 0], abs=1e-5)
    history.reset_rows(np.array([True]), opposite)
    assert history.record_pose(opposite).action_features[0, 3, reverse_action] == 0
