import numpy as np
import pytest

from bio_vision.core.records import TrackTable
from bio_vision.vap.search_labels import OrbitSearchSettings, SearchLabeler

LABELS = ("cup", "bowl", "valve")
CENTERED_BOX, CORNER_BOX = (30, 30, 70, 70), (0, 0, 20, 20)


def update_labeler(labeler, stamp, track_id=1, box=CENTERED_BOX, score=0.6):
    table = TrackTable.from_columns(
        np.array([[score, 0.02, 0]]), (100, 100), track_id=[track_id], boxes=[box], is_confirmed=[1]
    )
    (track,) = labeler.update(table, LABELS, stamp).to_tracks(LABELS)
    return track


@pytest.fixture
def labeler():
    labeler = SearchLabeler(OrbitSearchSettings())
    update_labeler(labeler, 0)
    assert not labeler.should_search
    update_labeler(labeler, 1)
    assert labeler.should_search
    labeler.start_search()
    return labeler


@pytest.mark.parametrize("track", [{"box": CORNER_BOX}, {"score": 0.95}])
def test_certain_or_off_center_track_is_not_searched(track):
    labeler = SearchLabeler(OrbitSearchSettings())
    for stamp in range(4):
        update_labeler(labeler, stamp, **track)
    assert not labeler.should_search


@pytest.mark.parametrize("track_id", [1, 7])
@pytest.mark.parametrize(("answer", "expected_label"), [("Valve", "valve"), ("", "cup")])
def test_answer_labels_the_centered_track_and_ends_its_searches(
    labeler, track_id, answer, expected_label
):
    labeler.finish_search(answer)
    for stamp in range(2, 6):
        track = update_labeler(labeler, stamp, track_id)
        assert (track.label, track.score) == (expected_label, pytest.approx(0.6))
        assert not labeler.should_search
    assert update_labeler(labeler, 6, track_id=8).label == "cup"


def test_search_without_a_result_times_out(labeler):
    update_labeler(labeler, 60)
    assert labeler.is_searching
    update_labeler(labeler, 130)
    assert not labeler.is_searching
