import numpy as np

from bio_vision.core.boxes import warp_boxes_clamped


def test_a_box_far_out_of_view_is_never_turned_inside_out():
    box = np.array([[400.0, 100, 460, 200]])
    lean = np.array([[1, 0, 20], [0, 1, 0], [-8e-5, 0, 1]])
    for _ in range(400):
        box = warp_boxes_clamped(box, lean, (480, 360))
        assert (box[:, 2:] > box[:, :2]).all()
