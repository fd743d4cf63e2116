"""Above 22 Hz, frames between keyframes only measure the published tracks."""

from itertools import count
from types import SimpleNamespace

import pytest

from bio_vision.vap.attention import stage
from test.vap.scenes import ORANGE, PERSON_SCORES, Scene, collect_ids


def record_keyframe_flags(rate_hz, lockstep=True):
    scene, flags = Scene(latency_frames=0, rate_hz=rate_hz, lockstep=lockstep), []
    for index in range(30):
        scene.step((ORANGE, 40 + index, 60, PERSON_SCORES))
        flags.append(bool(scene.proposals.is_keyframe))
    return flags


@pytest.mark.parametrize(
    ("rate_hz", "expected_period"), [(15, 1), (20, 1), (25, 2), (30, 2), (60, 3), (10_000, 3)]
)
def test_keyframe_period_follows_the_frame_rate(rate_hz, expected_period):
    assert record_keyframe_flags(rate_hz) == [index % expected_period == 0 for index in range(30)]


@pytest.mark.parametrize(
    ("lockstep", "duration_s", "expected_period"),
    [(False, 0.02, 1), (False, 0.08, 2), (False, 1, 3), (True, 1, 1)],
)
def test_a_live_frame_that_arrives_during_a_keyframe_is_intermediate(
    lockstep, duration_s, expected_period, monkeypatch
):
    monkeypatch.setattr(stage, "time", SimpleNamespace(monotonic=count(0, duration_s).__next__))
    flags = record_keyframe_flags(15, lockstep)
    assert flags == [index % expected_period == 0 for index in range(30)]


def test_a_late_detection_is_applied_in_the_frame_in_which_it_arrives():
    scene = Scene(latency_frames=1, rate_hz=30)
    assert not scene.step((ORANGE, 40, 60, PERSON_SCORES))
    assert len(scene.step((ORANGE, 40, 60, PERSON_SCORES))) == 1


@pytest.mark.parametrize("pan_px", [0, 2])
def test_an_intermediate_frame_measures_motion_that_was_not_predicted(pan_px):
    scene, frames = Scene(latency_frames=0, rate_hz=30), []
    for index in range(21):
        frames.append(scene.step((ORANGE, 100 + index, 60, PERSON_SCORES), pan=pan_px * index))
    frames.append(scene.step((ORANGE, 114, 60, PERSON_SCORES), pan=pan_px * 21))
    assert not scene.proposals.is_keyframe
    (previous,), (track,) = frames[-2:]
    assert track.seen and len(collect_ids(frames)) == 1
    assert track.box[0] - previous.box[0] == pytest.approx(-6 - pan_px, abs=1)


def test_a_box_that_an_intermediate_frame_cannot_measure_is_not_seen():
    scene = Scene(latency_frames=0, rate_hz=30)
    for index in range(21):
        (previous,) = scene.step((ORANGE, 100 + index, 60, PERSON_SCORES))
    assert previous.seen
    (track,) = scene.step(gain=0)
    assert not scene.proposals.is_keyframe and not track.seen
    assert track.box[0] - previous.box[0] == pytest.approx(1, abs=1)
