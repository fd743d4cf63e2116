import time
from dataclasses import asdict, replace

import cv2
import numpy as np
import pytest
import skimage.data

from bio_vision.core.errors import InputError
from bio_vision.core.labels import get_scene_names
from bio_vision.core.records import GLANCE_SIZE, TrackTable
from bio_vision.vap.context.stage import Context, ContextSettings, SiteCounts

LABELS = ("person", "car", "gizmo")
PERSON, CAR, GIZMO = range(3)


def make_context_without_scene_model(**settings):
    return Context(ContextSettings(scene_model="", **settings), LABELS, lockstep=True)


def make_tracks(classes, is_confirmed=1):
    """Tracks from a dict of bottom-up classes by id. The class with context is always "car"."""
    count = len(classes)
    return replace(
        TrackTable.empty(3),
        track_id=np.int64(list(classes)),
        boxes=np.zeros((count, 4), np.float32),
        scores=np.eye(3, dtype=np.float32)[[CAR] * count],
        bottom_up_scores=np.eye(3, dtype=np.float32)[list(classes.values())],
        is_confirmed=np.full(count, is_confirmed, bool),
    )


def run_context(context, tracks, start_s, duration_s):
    stamps = start_s + np.arange(10 * duration_s) / 10
    return [expectation for stamp in stamps if (expectation := context.update(None, tracks, stamp))]


def count_gizmos_beside_person(context, count):
    for i in range(count):
        expectations = run_context(context, make_tracks({1: PERSON, 2 + i: GIZMO}), 3 * i, 3)
    return expectations[-1]


def make_glance(rgb):
    return cv2.resize(rgb[..., ::-1], (GLANCE_SIZE, GLANCE_SIZE), interpolation=cv2.INTER_AREA)


def test_first_frame_returns_the_seed_and_unchanged_frames_return_none():
    (first,) = run_context(make_context_without_scene_model(), None, 0, 5)
    assert first.scene is None
    assert first.pair_confidence[PERSON].tolist() == [1, 1, 0]
    assert {array.dtype for array in asdict(first).values()} == {
        np.dtype("float32"),
        np.dtype("int64"),
    }


def test_changing_tracks_give_one_update_a_second():
    context = make_context_without_scene_model()
    expectations = [context.update(None, make_tracks({1 + i: PERSON}), i / 32) for i in range(96)]
    assert [i for i, expectation in enumerate(expectations) if expectation] == [0, 32, 64]


def test_each_track_is_counted_once_by_its_bottom_up_scores():
    last = run_context(
        make_context_without_scene_model(), make_tracks({1: PERSON, 2: GIZMO}), 0, 60
    )[-1]
    expected = [[0, 0, 1], [0, 0, 0], [1, 0, 0]]
    np.testing.assert_allclose(last.site_pair_counts, expected, atol=0.01)


@pytest.mark.parametrize(("half_life", "is_confirmed"), [(0, 1), (100, 0)])
def test_nothing_is_counted_when_disabled_or_for_unconfirmed_tracks(half_life, is_confirmed):
    context = make_context_without_scene_model(context_half_life=half_life)
    expectations = run_context(context, make_tracks({1: PERSON, 2: GIZMO}, is_confirmed), 0, 5)
    assert not expectations[-1].site_pair_counts.any()


def test_site_teaches_a_pair_that_the_seed_lacks():
    table = count_gizmos_beside_person(make_context_without_scene_model(), 50).given_object
    assert table.confidence[PERSON, GIZMO] > 0.1
    assert table.conditional[PERSON, GIZMO] > 2 * table.marginal[GIZMO]


def test_counts_decay():
    counts = count_gizmos_beside_person(
        make_context_without_scene_model(context_half_life=1), 30
    ).site_pair_counts
    assert counts[PERSON, GIZMO] == pytest.approx(2)  # 1 + 1/2 + 1/4 + ...
    assert counts[GIZMO, PERSON] < 1e-6


def test_counting_continues_when_stamps_jump_back():
    context = make_context_without_scene_model()
    run_context(context, make_tracks({1: PERSON, 2: CAR}), 1000, 3)
    counts = run_context(context, make_tracks({3: PERSON, 4: GIZMO}), 0, 3)[-1].site_pair_counts
    assert counts[PERSON, [CAR, GIZMO]] == pytest.approx([1, 1], abs=0.02)


def test_restored_counts_give_the_same_priors():
    before, context = (
        count_gizmos_beside_person(make_context_without_scene_model(), 5),
        make_context_without_scene_model(),
    )
    context.restore_counts(SiteCounts(before.site_scene_counts, before.site_pair_counts))
    assert np.array_equal(context.update(None, None, 0).pair_conditional, before.pair_conditional)


@pytest.mark.parametrize(
    ("pairs", "cause"), [(np.zeros((4, 4)), "another list"), (np.full((3, 3), np.nan), "damaged")]
)
def test_invalid_counts_are_rejected(pairs, cause):
    with pytest.raises(InputError, match=cause):
        make_context_without_scene_model().restore_counts(
            SiteCounts(np.zeros((len(get_scene_names()), 3)), pairs)
        )


def classify_image(context, image):
    return context.update(make_glance(image), None, 0)


def test_unknown_scene_model_is_named(tmp_path):
    context = Context(ContextSettings(scene_model=str(tmp_path)), LABELS, lockstep=True)
    with pytest.raises(InputError, match=f"scene_model: .*{tmp_path.name}"):
        classify_image(context, skimage.data.coffee())


def test_real_scene_is_classified_on_its_frame_and_its_objects_are_counted():
    context = Context(ContextSettings(), LABELS, lockstep=True)
    first = classify_image(context, skimage.data.coffee())
    assert first.scene[0] == "coffee_shop"
    last = run_context(context, make_tracks({1: GIZMO}), 1, 3)[-1]
    assert last.site_scene_counts[:, GIZMO] == pytest.approx(first.scene_probabilities)
    assert last.scene_confidence[0, GIZMO] > first.scene_confidence[0, GIZMO] == 0


def test_live_glance_is_not_lost_while_the_model_is_busy():
    # The first use converts the model, which must not count against the timeout.
    classify_image(Context(ContextSettings(), LABELS, True), skimage.data.rocket())
    context = Context(ContextSettings(), LABELS, lockstep=False)
    assert classify_image(context, skimage.data.rocket()).scene is None
    expectation, deadline = (
        context.update(make_glance(skimage.data.coffee()), None, 0),
        time.monotonic() + 60,
    )
    while not (expectation and expectation.scene[0] == "coffee_shop"):
        assert time.monotonic() < deadline
        time.sleep(0.02)
        expectation = context.update(None, None, 0)
