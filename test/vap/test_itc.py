from dataclasses import replace

import numpy as np
import pytest

from bio_vision.core.labels import get_scene_names
from bio_vision.core.records import Observations, TrackTable
from bio_vision.vap.context.stage import Context, ContextSettings
from bio_vision.vap.itc import (
    Itc,
    ItcSettings,
    Prior,
    apply_paper_rule,
    apply_ratio_rule,
    compute_ambiguity,
    compute_correction,
    compute_direction,
)

LABELS = ("person", "car", "bed", "keyboard", "mouse", "bird", "gizmo")
PAPER_SETTINGS = ItcSettings(itc_rule="paper", itc_gain=0.25, itc_min_support=0)
both_rules = pytest.mark.parametrize("rule", ["ratio", "paper"])


def make_scores(**scores):
    return [scores.get(label, 0.0) for label in LABELS]


def make_disjoint_detections(*rows):
    boxes = [[20 * i, 0, 20 * i + 10, 10] for i in range(len(rows))]
    return Observations.from_boxes(
        np.reshape(boxes, (-1, 4)), np.reshape(rows, (-1, 7)), (640, 480)
    )


def make_context():
    return Context(ContextSettings(scene_model=""), LABELS, lockstep=True)


def make_expectation(scene=None):
    return make_context().compute_expectation(
        np.array([name == scene for name in get_scene_names()], np.float32)
    )


def apply_itc(detections, expectation, rule="ratio"):
    return Itc(ItcSettings(itc_rule=rule), LABELS).update(detections, expectation).scores


def get_first_label(scores):
    return LABELS[scores[0].argmax()]


def test_equations_on_worked_numbers():
    scores, conditional = np.array([0.2, 0.0, 1.0]), np.array([0.225, 0.125, 0.0])
    # exp(0), exp(-0.18), exp(-2.88); then tanh(1), tanh(0), tanh(-1.25).
    assert compute_ambiguity(scores, PAPER_SETTINGS) == pytest.approx(
        [1, 0.83527, 0.05613], abs=1e-5
    )
    assert compute_direction(conditional, PAPER_SETTINGS) == pytest.approx(
        [0.76159, 0, -0.84828], abs=1e-5
    )
    corrected = compute_correction(
        scores, Prior(conditional, conditional, np.array(0.8)), PAPER_SETTINGS
    )
    assert corrected == pytest.approx([0.15232, 0, -0.00952], abs=1e-5)


def test_paper_rule_adds_both_pathways_and_keeps_the_total():
    scene = Prior(np.array([[0.225, 0.125]]), np.ones(2), np.array([[0.8]]))
    gist = Prior(np.array([[1.0, 0.0]]), np.ones(2), np.array([[0.4]]))
    # 0.2 + 0.15232 + 0.1 and 0.2 + 0 - 0.08483, scaled to 0.4.
    corrected = apply_paper_rule(np.array([[0.2, 0.2]]), [scene, gist], PAPER_SETTINGS)
    assert corrected[0] == pytest.approx([0.31882, 0.08118], abs=1e-5)


def test_ratio_rule_on_worked_numbers():
    prior = Prior(np.array([[0.4, 0.1, 0.9]]), np.full(3, 0.1), np.array([[1.0, 1.0, 0.0]]), 0.5)
    # Four times as likely, to the power of 0.5, is two to one. Nothing is known of the third.
    corrected = apply_ratio_rule(np.array([[0.15, 0.15, 0.1]]), [prior], ItcSettings())
    assert corrected[0] == pytest.approx([0.2, 0.1, 0.1])


@both_rules
@pytest.mark.parametrize(("scene", "label"), [("highway", "car"), ("bedroom", "bed")])
def test_scene_resolves_an_ambiguous_class(rule, scene, label):
    assert (
        get_first_label(
            apply_itc(
                make_disjoint_detections(make_scores(car=0.3, bed=0.3)),
                make_expectation(scene),
                rule,
            )
        )
        == label
    )


@both_rules
def test_ambiguous_object_beside_a_keyboard_is_a_mouse(rule):
    ambiguous_scores = make_scores(mouse=0.3, bird=0.33)
    assert (
        get_first_label(
            apply_itc(make_disjoint_detections(ambiguous_scores), make_expectation(), rule)
        )
        == "bird"
    )
    assert (
        get_first_label(
            apply_itc(
                make_disjoint_detections(ambiguous_scores, make_scores(keyboard=0.9)),
                make_expectation(),
                rule,
            )
        )
        == "mouse"
    )


@both_rules
@pytest.mark.parametrize(("natural", "label"), [(0.95, "bird"), (0.05, "mouse")])
def test_gist_resolves_an_ambiguous_class_without_an_expectation(rule, natural, label):
    detections = replace(
        make_disjoint_detections(make_scores(mouse=0.3, bird=0.3)),
        natural_probability=np.float32([natural]),
    )
    assert get_first_label(apply_itc(detections, None, rule)) == label


def test_propagated_track_without_scores_provides_context():
    track_scores = np.float32([make_scores(keyboard=0.9)])
    tracks = replace(
        TrackTable.empty(7),
        track_id=np.int64([7]),
        bottom_up_scores=track_scores,
        is_confirmed=np.ones(1, bool),
    )
    detections = replace(
        make_disjoint_detections(make_scores(mouse=0.3, bird=0.33), make_scores()),
        track_id=np.int64([0, 7]),
    )
    scores = apply_itc(detections, make_context().update(None, tracks, 0.0))
    assert get_first_label(scores) == "mouse"
    assert not scores[1].any()


@pytest.mark.parametrize(
    "same_object",
    [{"boxes": np.float32([[0, 0, 10, 10], [1, 0, 11, 10]])}, {"track_id": np.int64([4, 4])}],
)
def test_object_is_not_its_own_context(same_object):
    detections = replace(
        make_disjoint_detections(make_scores(mouse=0.3, bird=0.33), make_scores(keyboard=0.9)),
        **same_object,
    )
    assert np.array_equal(apply_itc(detections, make_expectation()), detections.scores)


def test_box_without_area_is_not_its_own_context():
    detections = replace(
        make_disjoint_detections(make_scores(mouse=0.3, keyboard=0.3, bird=0.3)),
        boxes=np.zeros((1, 4), "f4"),
    )
    assert np.array_equal(apply_itc(detections, make_expectation()), detections.scores)


@both_rules
def test_context_preserves_row_sums_and_zero_scores(rule):
    detections = make_disjoint_detections(
        make_scores(bed=0.97, car=0.02), make_scores(bed=0.1), make_scores(car=0.9), make_scores()
    )
    scores = apply_itc(detections, make_expectation("highway"), rule)
    assert scores.dtype == np.float32
    assert scores[0, LABELS.index("bed")] > (0.93 if rule == "ratio" else 0.7)
    assert not scores[detections.scores == 0].any()
    assert scores.sum(1) == pytest.approx(detections.scores.sum(1), abs=1e-6)


def test_class_without_counts_keeps_its_score():
    detections = make_disjoint_detections(
        make_scores(gizmo=0.4, car=0.2, bed=0.2), make_scores(person=0.9)
    )
    scores = apply_itc(
        replace(detections, natural_probability=np.float32([0.1, 0.9])), make_expectation("highway")
    )
    assert scores[0, -1] == pytest.approx(0.4)
    assert scores[0, 1] > 0.3


@pytest.mark.parametrize(
    "detections",
    [make_disjoint_detections(), make_disjoint_detections(make_scores(), make_scores())],
)
def test_frame_without_evidence_passes_through(detections):
    assert Itc(ItcSettings(), LABELS).update(detections, make_expectation("highway")) is detections
