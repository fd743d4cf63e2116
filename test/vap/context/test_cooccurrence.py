import numpy as np
import pytest

from bio_vision.core.labels import get_scene_names
from bio_vision.vap.context.cooccurrence import CooccurrenceCounts, load_shipped_seed


def compute_probability_ratio(table):
    return table.conditional / table.marginal


def test_counts_are_smoothed_toward_the_marginal():
    has_class = np.repeat([[1, 0], [0, 1]], [10, 30], axis=0)
    scenes = np.repeat([[1, 0, 0], [0, 1, 0]], [10, 30], axis=0)
    table = (
        CooccurrenceCounts.from_annotations(("cow", "gull"), has_class, scenes)
        .build_seed(("gull", "yeti", "cow"))
        .scene_object
    )
    # (0 + 10 * 0.75) / 20 and (10 + 10 * 0.25) / 20.
    assert table.conditional[0, [0, 2]] == pytest.approx([0.375, 0.625])
    assert table.confidence.tolist() == [[1, 0, 1], [1, 0, 1], [0, 0, 0]]
    assert (compute_probability_ratio(table)[table.confidence == 0] == 1).all()


def test_synonyms_get_the_same_seed():
    coco = load_shipped_seed(("couch", "tv", "dining table", "airplane"))
    other = load_shipped_seed(("Sofa", "tvmonitor", "dining_table", "aeroplane"))
    assert np.array_equal(coco.object_object.conditional, other.object_object.conditional)
    assert (
        compute_probability_ratio(other.object_object)[0, 1]
        > 3
        > 0.3
        > compute_probability_ratio(other.object_object)[0, 3]
    )
    assert (
        compute_probability_ratio(other.scene_object)[get_scene_names().index("living_room"), 0] > 3
    )


def test_classes_outside_coco_get_pairs_too():
    pairs = load_shipped_seed(("faucet", "towel", "road")).object_object
    assert compute_probability_ratio(pairs)[0, 1] > 1 > compute_probability_ratio(pairs)[0, 2]


def test_a_car_does_not_favour_a_truck_over_another_car():
    car, truck = compute_probability_ratio(load_shipped_seed(("car", "truck")).object_object)[0]
    assert car == pytest.approx(truck)
    assert truck > 1


@pytest.mark.parametrize("labels", [("LABEL_0",), ("猫", "", "x", "x")])
def test_unknown_classes_are_neutral(labels):
    seed = load_shipped_seed(labels)
    assert not seed.scene_object.confidence.any()
    assert not seed.object_object.confidence.any()


def test_two_labels_for_one_class_leave_its_row_as_it_was():
    once = load_shipped_seed(("dining table", "chair")).object_object.conditional
    twice = load_shipped_seed(("dining table", "chair", "desk")).object_object.conditional
    assert twice[0] == pytest.approx(once[0, [0, 1, 0]])
