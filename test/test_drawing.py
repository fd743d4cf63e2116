import math

import numpy as np
import pytest

from bio_vision.core.records import Track
from bio_vision.drawing import annotate, get_track_color


def make_blank_image(height=480, width=640):
    return np.full((height, width, 3), 90, np.uint8)


def test_box_and_caption_are_drawn_on_a_copy_without_covering_the_object():
    image = make_blank_image()
    annotated = annotate(image, [Track(3, "cat", 0.9, (100, 100, 200, 150))], None)
    assert (image == 90).all()
    assert (annotated[105:245, 105:295] == 90).all()
    assert tuple(annotated[250, 300]) == get_track_color(3)
    assert (annotated[80:98, 100:180] == get_track_color(3)).all(2).mean() > 0.5


def test_id_label_score_and_scene_each_change_the_image():
    box = (100, 100, 200, 150)
    variants = [
        ([Track(1, "cat", 0.9, box)], None),
        ([Track(2, "cat", 0.9, box)], None),
        ([Track(1, "cup", 0.9, box)], None),
        ([Track(1, "cat", 0.5, box)], None),
        ([Track(1, "cat", 0.9, box)], ("patio", 0.5)),
        ([Track(1, "cat", 0.9, box)], ("street", 0.5)),
    ]
    assert len({annotate(make_blank_image(), *variant).tobytes() for variant in variants}) == len(
        variants
    )


def test_adjacent_captions_do_not_overlap():
    first, second = (Track(n, "person", 0.9, (100 + 9 * n, 100, 50, 150)) for n in (1, 2))
    alone = annotate(make_blank_image(), [first], None)
    both = annotate(make_blank_image(), [first, second], None)
    assert (alone[80:96] == both[80:96]).all()


@pytest.mark.parametrize("size", [(1, 1), (24, 32), (480, 640), (2160, 3840)])
def test_degenerate_boxes_are_drawn_at_any_image_size(size):
    boxes = [(0, 0, 9, 0), (-50, -50, 1e12, 1e12), (1e6, 0, 9, 9), (math.nan, 0, 9, 9)]
    tracks = [Track(n, "tasse à café", 1, box) for n, box in enumerate(boxes)]
    annotated = annotate(make_blank_image(*size), tracks, ("patio", 0.5))
    assert annotated.shape == (*size, 3)
    assert (annotated != 90).any()


def test_uncertain_scene_is_not_drawn():
    assert (annotate(make_blank_image(), [], ("embassy", 0.32)) == 90).all()
