import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bio_vision.core.lens import Lens
from bio_vision.core.records import Track
from bio_vision.depth.placing import place
from bio_vision.depth.registration import register_depth
from bio_vision.depth.transforms import RigidTransform

COLOR_SIZE = 640, 480
DEPTH_LENS = Lens(425, 425, 423.5, 239.5)
CORNERS = np.array([[0.7, -0.8], [1.2, 0.8]])
"""Of a board 3 m in front of the color camera. A wall is at 9 m."""


def render_depth(depth_to_color):
    rows, columns = np.mgrid[:480, :848].reshape(2, -1)
    rays = np.column_stack([(columns - 423.5) / 425, (rows - 239.5) / 425, np.ones(len(rows))])
    rays, origin = depth_to_color.rotation.apply(rays), depth_to_color.translation
    board_m, wall_m = ((distance_m - origin[2]) / rays[:, 2] for distance_m in (3, 9))
    hits = origin[:2] + rays[:, :2] * board_m[:, None]
    is_board = ((hits > CORNERS[0]) & (hits < CORNERS[1])).all(1)
    return np.where(is_board, board_m, wall_m).reshape(480, 848).astype(np.float32)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "color_lens",
    [
        Lens(615, 615, 320, 240),
        Lens(615, 615, 320, 240, (-0.4, 0.0, 0.0, 0.0, 0.0)),
        Lens(300, 300, 320, 240, (0.02, 0.0, 0.0, 0.0), is_fisheye=True),
    ],
)
@pytest.mark.parametrize(("baseline_m", "yaw_deg"), [(0, 0), (0.015, 0), (-0.3, 8)])
def test_registered_depth_gives_the_true_position(color_lens, baseline_m, yaw_deg):
    rotation = Rotation.from_euler("y", yaw_deg, degrees=True)
    depth_to_color = RigidTransform("color", np.array([baseline_m, 0, 0]), rotation)
    depth_m = render_depth(depth_to_color)
    depth_m[::7, ::5], depth_m[1::7, ::5] = 0, np.nan
    registered = register_depth(depth_m, DEPTH_LENS, depth_to_color, color_lens, COLOR_SIZE)
    start, end = color_lens.project(CORNERS / 3)
    track = Track(1, "person", 0.9, (*start, *(end - start)))
    (track_3d,) = place([track], registered, color_lens, COLOR_SIZE)
    assert track_3d.position == pytest.approx((0.95, 0, 3), abs=0.04)


def test_aligned_depth_is_used_unchanged_at_any_resolution():
    lens, depth_m = Lens(615, 615, 320, 240, (0.1,)), np.ones((240, 320), np.float32)
    identity = RigidTransform.identity("color")
    assert register_depth(depth_m, lens.resize(0.5, 0.5), identity, lens, COLOR_SIZE) is depth_m
