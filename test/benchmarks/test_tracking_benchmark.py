"""The HOTA gate, the scorer and the parameter fit."""

import numpy as np
import pytest

from benchmarks.clips import Clip
from benchmarks.tracking.fit import draw_direction, fit_parameters, get_data_set
from benchmarks.tracking.parameters import DEFAULT_PARAMETERS
from benchmarks.tracking.scoring import score_tracks
from bio_vision import Pipeline
from bio_vision.core.records import Track

MIN_MEAN_HOTA = 58.0
"""Six points below the measured mean: rounding differs between processors, and can switch ids."""
GATE_CLIPS = "TUD-Campus", "DAVIS-car-roundabout", "DAVIS-libby"
"""The first has a fixed camera, and the others a moving one."""


def test_hota_gate(data):
    scores = {}
    for name in GATE_CLIPS:
        clip = Clip.read(data / "video" / name)
        with Pipeline() as pipeline:
            scores[name] = score_tracks(clip, [pipeline.update(*frame) for frame in clip])["HOTA"]
    assert np.mean(list(scores.values())) >= MIN_MEAN_HOTA, scores


def make_clip(**options):
    """Ten frames with a car, and an `other` box."""
    rows = [[1, 0, 0, 10, 10, 1, 0], [2, 100, 100, 200, 200, 0, 1]]
    truth = np.array([[index, *row] for index in range(10) for row in rows], float)
    return Clip("clip", 10, [None] * 10, truth, ("car", "other"), **options)


@pytest.mark.parametrize(("label", "expected"), [("car", 100), ("truck", 100), ("person", 0)])
def test_box_counts_only_under_the_right_label(label, expected):
    frames = [[Track(7, label, 1, (0, 0, 10, 10))]] * 10
    assert score_tracks(make_clip(), frames)["HOTA"] == pytest.approx(expected)


def test_id_switch_halves_association_accuracy():
    frames = [[Track(index // 5, "car", 1, (0, 0, 10, 10))] for index in range(10)]
    assert score_tracks(make_clip(), frames)["AssA"] == pytest.approx(50)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, 50), ({"has_ignore_regions": True}, 100), ({"is_exhaustive": False}, 100)],
)
def test_extra_box_is_false_unless_it_is_ignored(options, expected):
    frames = [[Track(1, "car", 1, (0, 0, 10, 10)), Track(2, "car", 1, (120, 120, 10, 10))]] * 10
    assert score_tracks(make_clip(**options), frames)["precision"] == pytest.approx(expected)


def test_fit_moves_only_the_parameter_that_matters():
    start = {"useful": 1.0, "inert": 1.0}
    samples = [
        {"clip": "clip", "index": index, "difference": -2 * draw_direction("clip", index, 2)[0]}
        for index in range(100)
    ]
    fitted = fit_parameters(start, samples)
    assert fitted["useful"] < 0.6 and fitted["inert"] == pytest.approx(1, abs=0.15)


def test_clips_of_one_data_set_share_a_fold():
    assert get_data_set("MOT16-09") == get_data_set("MOT17-05") != get_data_set("KITTI-13")


def test_at_most_60_parameters_are_tuned():
    assert len(DEFAULT_PARAMETERS) <= 60
