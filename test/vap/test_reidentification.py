"""Ids of objects that disappear and return, on synthetic scenes."""

import numpy as np
import pytest

from bio_vision.vap.attention.view_sampler import (
    BURST_VIEW_COUNT,
    MAX_VIEW_COUNT,
    MAX_VIEWS_PER_FRAME,
)
from test.vap.scenes import BLUE, ORANGE, PERSON_SCORES, RATE_HZ, Scene, collect_ids


def walk(scene, *objects, frame_count=25):
    """Each object is (pixels, x, y), and moves to the right. Returns the last frame's tracks."""
    for index in range(frame_count):
        tracks = scene.step(*[(p, x + 3 * index, y, PERSON_SCORES) for p, x, y in objects])
    return sorted(tracks, key=lambda track: track.box[1])


def wait(scene, duration_s, gain=1.0):
    for _ in range(duration_s * RATE_HZ):
        scene.step(gain=gain)


@pytest.mark.parametrize(
    ("pixels", "lost_after_s", "is_same_id"),
    [(ORANGE, 60, True), (BLUE, 60, False), (ORANGE, 4, False)],
    ids=["same object", "another object", "too late"],
)
def test_object_that_returns_elsewhere_is_reidentified(pixels, lost_after_s, is_same_id):
    scene = Scene(lost_after_s=lost_after_s)
    [before] = walk(scene, (ORANGE, 180, 20))
    wait(scene, 6)
    [after] = walk(scene, (pixels, 20, 130))
    assert (after.id == before.id) == is_same_id


def test_id_outlasts_lost_after_s_by_the_time_that_recognition_takes():
    scene = Scene(lost_after_s=2, cpu_budget=1)
    [before] = walk(scene, (ORANGE, 180, 20))
    wait(scene, 2)
    [after] = walk(scene, (ORANGE, 20, 130))
    assert after.id == before.id


@pytest.mark.parametrize(
    ("direction", "is_same_id"), [(1, False), (-1, True)], ids=["next object", "returning object"]
)
def test_identical_object_keeps_id_only_if_it_enters_where_the_first_left(direction, is_same_id):
    scene, ids = Scene(cpu_budget=1), []
    for positions in range(400, 630, 8), range(260, 630, 8)[::direction][:25]:
        ids.append(
            collect_ids([scene.step((ORANGE, x, 100, PERSON_SCORES), pan=300) for x in positions])
        )
        for _ in range(RATE_HZ):
            scene.step(pan=300)
    assert bool(ids[0] & ids[1]) == is_same_id


def test_objects_that_exchange_positions_in_a_blackout_keep_their_ids():
    scene = Scene()
    orange, blue = walk(scene, (ORANGE, 10, 20), (BLUE, 10, 130))
    wait(scene, 2, gain=0)
    upper, lower = walk(scene, (BLUE, 175, 20), (ORANGE, 175, 130))
    assert (upper.id, lower.id) == (blue.id, orange.id)


def test_another_object_at_the_predicted_position_gets_a_new_id():
    scene = Scene()
    [orange] = walk(scene, (ORANGE, 10, 100))
    wait(scene, 2, gain=0)
    [blue] = walk(scene, (BLUE, 175, 100))
    assert blue.id != orange.id


def test_object_in_the_position_of_a_hidden_static_one_gets_a_new_id():
    scene = Scene()
    [orange] = [scene.step((ORANGE, 100, 100, PERSON_SCORES)) for _ in range(40)][-1]
    wait(scene, 2, gain=0)
    [blue] = [scene.step((BLUE, 100, 100, PERSON_SCORES)) for _ in range(30)][-1]
    assert blue.id != orange.id


def test_identical_objects_that_are_visible_together_have_different_ids():
    scene = Scene()
    [first] = walk(scene, (ORANGE, 10, 20))
    upper, lower = walk(scene, (ORANGE, 85, 20), (ORANGE, 85, 130))
    assert upper.id == first.id != lower.id


def test_embeddings_stay_within_their_budget_in_a_crowd():
    scene, view_count, frames = Scene(cpu_budget=1), 0, []
    for index in range(30):
        people = [(ORANGE, 25 * column + index, 100, PERSON_SCORES) for column in range(10)]
        frames.append(scene.step(*people))
        view_count += len(scene.proposals.views)
        assert len(scene.proposals.views) <= MAX_VIEW_COUNT
        assert np.unique(scene.table.track_id).size == scene.table.track_id.size
    assert BURST_VIEW_COUNT < view_count <= BURST_VIEW_COUNT + 30 * MAX_VIEWS_PER_FRAME
    assert len(collect_ids(frames)) >= 10
