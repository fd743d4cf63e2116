"""Mining, refitting and the learner, on crops from the simulator."""

import shutil
import subprocess
import sys
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from bio_vision.core.crops import extract_crops
from bio_vision.core.errors import InputError
from bio_vision.core.records import APPEARANCE_LENGTH, Observations, ProposalSource, TrackTable
from bio_vision.learning.learner import Learner, LearnerSettings
from bio_vision.learning.mining import MAX_EXAMPLES_PER_TRACK, HardExampleMiner
from bio_vision.learning.refit import Refitter
from bio_vision.memory.examples import (
    MAX_EXAMPLE_COUNT,
    MAX_EXAMPLES_PER_CLASS,
    Example,
    limit_examples,
)
from bio_vision.memory.report import read_current_contents
from bio_vision.sim.pan_tilt import PanTiltCamera
from bio_vision.vap.classifier.stage import Classifier
from bio_vision.vap.classifier.svm import BACKGROUND_CLASS
from bio_vision.vap.context.stage import Context, ContextSettings
from bio_vision.vap.few_shot.model import append_user_slots

LABELS = append_user_slots(("person", "car", "motorcycle"))
MOTORCYCLE = 2
FORMAT_1 = Path(__file__).parents[1] / "memory" / "format-1"


@pytest.fixture(scope="module")
def crops_by_label():
    """Crops of each class in the simulator. The seeds have no motorcycle class."""
    camera, crops = PanTiltCamera(), {}
    for frame in islice(camera, 0, 120, 5):
        for track in camera.truth():
            x, y, width, height = track.box
            box = np.array([[x, y, x + width, y + height]])
            crops.setdefault(track.label, []).append(extract_crops(frame.image, box)[0])
    return {label: np.array(crops) for label, crops in crops.items()}


def make_frame(
    crop,
    track_id=1,
    label=MOTORCYCLE,
    source=ProposalSource.OPTICAL_FLOW,
    svm=(BACKGROUND_CLASS, 2),
    **overrides,
):
    """A frame with one moving object, which the detector is confident of and the SVM misses."""
    box, scores = np.array([[9, 9, 69, 49]], np.float32), np.eye(len(LABELS), dtype="f")[[label]]
    svm_class, margin = svm
    bottom_up_scores = scores * overrides.pop("score", 1)
    observations = Observations.from_boxes(
        box,
        bottom_up_scores,
        (640, 480),
        source=source,
        crop_index=0,
        foreground_ratio=0.5,
        svm_class=svm_class,
        svm_margin=margin,
        appearance=np.eye(APPEARANCE_LENGTH)[overrides.pop("color", 0)],
    )
    values = {"is_confirmed": True, "has_moved": True, "detector_score": 1, "crop_index": 0}
    return (
        observations,
        crop[None],
        TrackTable.from_columns(scores, boxes=box, track_id=track_id, **values | overrides),
    )


def feed_crops(learner, crops, track_id=1, start_s=0.0, **overrides):
    """Feed one crop a second, and return the SVMs that the learner fits."""
    updates = [
        learner.update(*make_frame(crop, track_id, **overrides), start_s + second)
        for second, crop in enumerate(crops)
    ]
    return [update.svm for update in updates if update.svm is not None]


def classify_crops(svm, crops):
    classifier = Classifier(LearnerSettings(), LABELS)
    classifier.set_svm(svm)
    count = len(crops)
    boxes, scores = np.ones((count, 4)), np.zeros((count, len(LABELS)))
    observations = Observations.from_boxes(boxes, scores, (9, 9), crop_index=np.arange(count))
    return classifier.update(observations, crops)


def predict_classes(svm, crops):
    return classify_crops(svm, crops).svm_class


def make_learner(**settings):
    return Learner(LearnerSettings(**settings), LABELS, lockstep=True)


CROP = np.zeros((96, 96, 3), np.uint8)


@pytest.mark.parametrize(
    ("case", "labels"),
    [
        ({}, ["motorcycle"]),
        ({"svm": (MOTORCYCLE, 0.4)}, ["motorcycle"]),
        ({"svm": (MOTORCYCLE, 1.2)}, []),
        ({"detector_score": 0.2}, []),
        ({"has_moved": 0}, []),
        ({"is_confirmed": 0}, []),
        ({"label": 5}, []),
        ({"svm": (MOTORCYCLE, 1.2), "score": 0.25}, ["motorcycle"]),
        ({"source": ProposalSource.SACCADE, "svm": (0, 2), "is_confirmed": 0, "score": 0.2}, [""]),
        ({"source": ProposalSource.SACCADE, "svm": (0, 2), "is_confirmed": 0, "score": 0.8}, []),
        ({"source": ProposalSource.SACCADE, "is_confirmed": 0, "score": 0}, []),
    ],
)
def test_only_hard_crops_of_detected_moving_tracks_and_background_are_mined(case, labels):
    miner = HardExampleMiner(LABELS)
    first, later = (miner.update(*make_frame(CROP, **case), stamp).new_examples for stamp in (0, 1))
    assert [example.label for example in first + later] == 2 * labels


def test_early_crops_are_labeled_once_the_track_is_confident_up_to_a_limit():
    miner = HardExampleMiner(LABELS)
    assert not any(
        miner.update(*make_frame(CROP, detector_score=0), stamp).new_examples for stamp in range(3)
    )
    examples_by_frame = [
        miner.update(*make_frame(CROP), stamp).new_examples for stamp in range(3, 40)
    ]
    assert (
        len(examples_by_frame[0]) == 4
        and sum(map(len, examples_by_frame)) == MAX_EXAMPLES_PER_TRACK
    )
    assert sum(example.is_held_out for examples in examples_by_frame for example in examples) == 3


def test_box_that_drifts_off_its_object_without_a_foreground_mask_is_not_mined():
    miner, (observations, crops, tracks) = HardExampleMiner(LABELS), make_frame(CROP)
    object_appearance, pillar_appearance = np.eye(2, APPEARANCE_LENGTH, dtype="f")[:, None]
    examples_by_frame = [
        miner.update(
            replace(observations, foreground_ratio=-np.ones(1), appearance=appearance),
            crops,
            tracks,
            stamp,
        ).new_examples
        for stamp, appearance in enumerate(
            [object_appearance, object_appearance, pillar_appearance, object_appearance]
        )
    ]
    assert list(map(len, examples_by_frame)) == [0, 2, 0, 1]


def test_distant_crops_are_retained_when_the_camera_zooms_in():
    miner, (observations, crops, tracks) = (
        HardExampleMiner(LABELS),
        make_frame(CROP, detector_score=0),
    )
    miner.update(observations, crops + 1, tracks, 0)
    for stamp in range(1, 30):
        miner.update(replace(observations, boxes=3 * observations.boxes), crops, tracks, stamp)
    assert any(example.crop.all() for example in miner.update(*make_frame(CROP), 30).new_examples)


def test_examples_are_retracted_and_relabeled_when_a_track_changes_class():
    learner = make_learner(refit_examples=99)
    feed_crops(learner, [CROP] * 3, label=1)
    assert [example.label for example in learner.contents.examples] == ["car"] * 3
    feed_crops(learner, [CROP], start_s=3)
    assert not learner.contents.examples
    feed_crops(learner, [CROP], start_s=4)
    assert [example.label for example in learner.contents.examples] == ["motorcycle"] * 5


def test_examples_are_retained_when_their_track_leaves_the_view():
    learner = make_learner(refit_examples=99)
    feed_crops(learner, [CROP] * 3)
    observations, crops, tracks = make_frame(CROP, is_confirmed=False, crop_index=-1)
    learner.update(observations, crops, replace(tracks, scores=0 * tracks.scores), 3)
    assert [example.label for example in learner.contents.examples] == ["motorcycle"] * 3


def test_track_that_switches_objects_does_not_relabel_its_earlier_crops():
    learner = make_learner(refit_examples=99)
    feed_crops(learner, [CROP] * 3, label=1)
    feed_crops(learner, [CROP + 1] * 2, start_s=3, color=1)
    mined = [(example.label, example.crop.max()) for example in learner.contents.examples]
    assert mined == [("motorcycle", 1)] * 2


def test_class_over_its_limit_drops_only_its_old_mined_examples():
    rare = [Example(CROP, "car"), Example(CROP, "person", is_user_labeled=True)]
    retained = tuple(rare)
    for number in range(3 * MAX_EXAMPLES_PER_CLASS):
        retained = limit_examples((*retained, Example(CROP, "person", track_id=number)))
    assert len(retained) == MAX_EXAMPLES_PER_CLASS + 2 and list(retained[:2]) == rare
    assert (retained[2].track_id, retained[-1].track_id) == (0, 3 * MAX_EXAMPLES_PER_CLASS - 1)


def test_total_limit_does_not_reduce_rare_classes():
    rare = [Example(CROP, "giraffe")] * 5
    retained = limit_examples(
        rare + [Example(CROP, str(number % 30)) for number in range(MAX_EXAMPLE_COUNT + 99)]
    )
    assert (
        MAX_EXAMPLE_COUNT - 30 < len(retained) <= MAX_EXAMPLE_COUNT and list(retained[:5]) == rare
    )


def test_refit_with_a_lower_validation_score_is_rejected(crops_by_label):
    refitter = Refitter(LearnerSettings(), LABELS)
    people = crops_by_label["person"][:24]
    correct_examples = [Example(crop, "person", is_held_out=True) for crop in people[::2]]
    correct_examples.append(Example(people[0], "person"))
    assert refitter.refit(correct_examples) is not None
    assert (
        refitter.refit(correct_examples + [Example(crop, "car") for crop in people[1::2]]) is None
    )


def test_one_site_example_outweighs_a_small_loss_on_the_seeds(crops_by_label):
    refitter, crops = Refitter(LearnerSettings(), LABELS), crops_by_label["person"][::-1]
    examples = [Example(crop, "person", is_held_out=not index) for index, crop in enumerate(crops)]
    assert all(refitter.refit(examples[:count]) is not None for count in (4, 8))


def test_site_confidence_is_high_only_for_classes_with_site_examples(crops_by_label):
    examples = [
        Example(crop, "motorcycle")
        for crop in crops_by_label["motorcycle"][:MAX_EXAMPLES_PER_TRACK]
    ]
    svm = Refitter(LearnerSettings(), LABELS).refit(examples * 10)
    assert classify_crops(svm, crops_by_label["motorcycle"][-4:]).site_confidence.min() > 0.3
    assert classify_crops(svm, crops_by_label["person"][:4]).site_confidence.max() < 0.3


def test_without_seeds_the_site_supplies_every_class(crops_by_label, monkeypatch):
    monkeypatch.setattr("bio_vision.vap.classifier.seeds.DATA_DIRECTORY", Path("/nowhere"))
    refitter = Refitter(LearnerSettings(), LABELS)
    examples = [
        Example(c, name) for name in ("person", "motorcycle") for c in crops_by_label[name][:8]
    ]
    assert not refitter.fit_from_scratch(examples[:8]).is_fitted
    assert (
        predict_classes(refitter.refit(examples), crops_by_label["motorcycle"][-8:]) == MOTORCYCLE
    ).all()


def test_background_alone_fits_nothing_where_no_class_has_seeds(crops_by_label):
    refitter = Refitter(LearnerSettings(), append_user_slots(("nut", "bolt")))
    background = [Example(crop, "", aspect=1.0) for crop in crops_by_label["motorcycle"][:3]]
    assert refitter.refit(background) is None
    nuts = [
        Example(c, "nut", aspect=1.0, is_held_out=i % 3 == 0)
        for i, c in enumerate(crops_by_label["person"])
    ]
    assert refitter.refit(background + nuts).is_fitted


def test_refit_is_delayed_only_while_objects_move(crops_by_label):
    crops = crops_by_label["motorcycle"][:MAX_EXAMPLES_PER_TRACK]
    assert not feed_crops(make_learner(refit_after_s=60), crops)
    assert feed_crops(make_learner(refit_after_s=60), crops, time_since_update_s=2)


@pytest.mark.parametrize(
    ("stored_count", "wait_s", "refit_count"), [(50, 9, 1), (720, 9, 0), (720, 601, 1)]
)
def test_large_memory_is_refitted_for_few_examples_only_after_a_timeout(
    stored_count, wait_s, refit_count
):
    learner, features = (
        make_learner(),
        np.random.default_rng(0).random((stored_count, 1, 1280), "f"),
    )
    old = [Example(CROP, LABELS[n % 3], features=rows) for n, rows in enumerate(features)]
    learner.contents = replace(learner.contents, examples=tuple(old))
    feed_crops(learner, [CROP] * 4)
    feed_crops(learner, [CROP] * 4, 2, start_s=wait_s)
    has_features = [
        example.features is not None for example in learner.contents.examples if example.track_id
    ]
    assert len(has_features) == 8 and any(has_features) == refit_count


def test_learned_models_persist_across_a_restart_until_a_rollback(crops_by_label, tmp_path):
    learner, later = make_learner(memory=str(tmp_path)), crops_by_label["motorcycle"][-8:]
    (svm,) = feed_crops(learner, crops_by_label["motorcycle"][:MAX_EXAMPLES_PER_TRACK])[-1:]
    assert (predict_classes(svm, later) == MOTORCYCLE).all()
    context = Context(ContextSettings(scene_model=""), LABELS, lockstep=True)
    counts = context.compute_expectation(np.zeros(365, np.float32))
    counts.site_pair_counts[0, MOTORCYCLE] = 3
    learner.record_context_counts(counts)
    learner.close()

    learner = make_learner(memory=str(tmp_path))
    restored = learner.poll_update()
    assert (predict_classes(restored.svm, later) == MOTORCYCLE).all()
    assert restored.context_counts.pairs[0, MOTORCYCLE] == 3
    learner.rollback()
    rolled_back = learner.poll_update()
    assert (
        not (predict_classes(rolled_back.svm, later) == MOTORCYCLE).any()
        and not rolled_back.context_counts.pairs.any()
    )
    learner.close()
    assert not read_current_contents(tmp_path).examples


def test_crops_from_a_pause_are_never_mined(crops_by_label):
    learner = make_learner()
    learner.set_paused(True)
    assert not feed_crops(learner, crops_by_label["motorcycle"][:6], detector_score=0)
    assert not feed_crops(learner, crops_by_label["motorcycle"][:6], track_id=1, start_s=6)
    learner.set_paused(False)
    feed_crops(learner, crops_by_label["motorcycle"][:1], start_s=12)
    assert len(learner.contents.examples) == 1


def test_labeling_a_track_replaces_its_mined_examples(crops_by_label):
    learner = make_learner()
    feed_crops(learner, crops_by_label["motorcycle"][:6], label=0)
    with pytest.raises(InputError, match="no crop of track 9; tracks with crops: 1"):
        learner.name(9, "scooter")
    learner.name(1, "scooter")
    feed_crops(learner, crops_by_label["motorcycle"][6:9], label=0, start_s=6)
    assert {(example.label, example.is_user_labeled) for example in learner.contents.examples} == {
        ("scooter", True)
    }
    assert learner.labels[:5] == ("person", "car", "motorcycle", "scooter", "")


def test_background_refit_is_discarded_after_forget(crops_by_label):
    learner = Learner(LearnerSettings(refit_examples=6), LABELS, lockstep=False)
    Classifier(LearnerSettings(), LABELS)  # Converts the network, outside the timeout.
    feed_crops(learner, crops_by_label["motorcycle"][:6])
    learner.forget()
    deadline = time.monotonic() + 60
    while (svm := learner.poll_update().svm) is None:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert MOTORCYCLE not in svm.classes


def test_a_run_that_learns_nothing_does_not_import_scikit_learn():
    code = (
        "import sys; from bio_vision.pipeline import Learner; "
        "from bio_vision.settings import Settings; "
        "Learner(Settings(), ('a',) * 20, True).poll_update(); "
        "sys.exit('sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_memory_of_format_1_still_opens(crops_by_label, tmp_path):
    directory = shutil.copytree(FORMAT_1, tmp_path / "memory")
    contents = read_current_contents(directory)
    assert {example.label for example in contents.examples} >= {"motorcycle", "espresso"}
    assert contents.counts.reindex(("person",)).pairs.any()
    assert all(
        example.features is None for example in contents.select_feature_network("other").examples
    )
    learner = make_learner(memory=str(directory))
    restored = learner.poll_update()
    learner.close()
    assert (predict_classes(restored.svm, crops_by_label["motorcycle"][:8]) == MOTORCYCLE).all()
    assert "espresso" in restored.few_shot_model.labels


def test_track_label_is_parsed_as_on_the_command_line(crops_by_label):
    learner = make_learner()
    feed_crops(learner, crops_by_label["motorcycle"][:6], label=0)
    for label in ("cup, mug", "cup\x1b", " ", "x" * 1000):
        with pytest.raises(InputError, match="name"):
            learner.name(1, label)
    learner.name(1, "Background")
    assert {example.label for example in learner.contents.examples} == {""}


def test_site_score_is_high_only_for_crops_like_the_site_examples(crops_by_label):
    *_, svm = feed_crops(make_learner(), crops_by_label["motorcycle"][:12])
    motorcycles = classify_crops(svm, crops_by_label["motorcycle"][-4:])
    assert (motorcycles.site_class == MOTORCYCLE).all() and motorcycles.site_score.min() > 0.3
    assert classify_crops(svm, crops_by_label["person"][:4]).site_score.max() < 0.2
