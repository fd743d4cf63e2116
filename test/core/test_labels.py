import pytest

from bio_vision.core.errors import InputError
from bio_vision.core.labels import get_canonical_label, parse_class_indices, select_trained_classes


@pytest.mark.parametrize(
    ("text", "labels", "expected"),
    [
        ("couch, TV", ("tvmonitor", "sofa"), [1, 0]),
        ("Sofa, motorbike", ("motorcycle", "couch", ""), [1, 0]),
        ("sofa, couch", ("couch", "sofa"), [1, 0]),
    ],
)
def test_synonym_selects_class_unless_name_matches_exactly(text, labels, expected):
    assert parse_class_indices(text, labels) == expected


def test_narrower_name_is_refused_with_its_broader_class():
    assert get_canonical_label("Child") == "person"
    with pytest.raises(InputError, match="'child'; the nearest is 'person'"):
        parse_class_indices("child", ("chair", "person"))


def test_own_classes_are_kept_although_coco_never_annotated_them():
    assert select_trained_classes({1: "door", 0: "N/A", 2: "hat"}) == {1: "door", 2: "hat"}
