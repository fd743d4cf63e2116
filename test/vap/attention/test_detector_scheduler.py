"""The scheduler with a fake network that finds red rectangles of at least MIN_SIDE_PX."""

import cv2
import numpy as np
import pytest
from skimage.data import gravel

from bio_vision.core.boxes import compute_iou
from bio_vision.core.records import TrackTable
from bio_vision.models.detector import Detections
from bio_vision.models.detector_profile import DetectorProfile
from bio_vision.settings import load_settings
from bio_vision.vap.attention import detector_scheduler
from bio_vision.vap.attention.config import AttentionConfig
from bio_vision.vap.attention.detector import LocalDetector
from bio_vision.vap.attention.layout_planner import LayoutPlanner
from bio_vision.vap.attention.stage import Attention
from bio_vision.vap.attention.token_bucket import CAPACITY_FRAMES, TokenBucket
from bio_vision.vap.tracker.stage import ObjectFileTracker

RATE_HZ = 15
MIN_SIDE_PX = 24
FREE_SIZE = DetectorProfile(None, 32, 640 * 640, 96, False, 6.5)
FIXED_SIZE = DetectorProfile((640, 640), 32, 640 * 640, 96, False, 6.5)
BACKGROUND = cv2.cvtColor(cv2.resize(gravel() // 2 + 60, (1920, 1080)), cv2.COLOR_GRAY2BGR)


class FakeNetwork:
    labels = ("box",)

    def __init__(self, profile):
        self.profile, self.input_sizes = profile, []

    def detect(self, image):
        self.input_sizes.append(image.shape[1::-1])
        mask = cv2.inRange(image, (0, 0, 120), (40, 40, 255))
        stats = cv2.connectedComponentsWithStats(mask)[2][1:, :4].astype(np.float32)
        stats = stats[stats[:, 2:].min(1) >= MIN_SIDE_PX]
        boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]])
        return Detections(boxes, np.full((len(boxes), 1), 0.99, np.float32))


def run_scene(profile, side, speed, frame_count, **settings):
    """The network, and the IoU of the tracks with one red square in each frame."""
    network, settings = FakeNetwork(profile), load_settings(**settings)
    attention = Attention(settings, True, LocalDetector(network, lockstep=True))
    tracker, table, ious = ObjectFileTracker(settings, attention.labels), None, []
    texture = cv2.resize(gravel()[:32, :32], (side, side)) // 2 + 125
    for index in range(frame_count):
        image, left, stamp = BACKGROUND.copy(), 300 + speed * index, index / RATE_HZ
        image[400 : 400 + side, left : left + side] = texture[..., None] * np.uint8([0, 0, 1])
        table = tracker.update(attention.update(image, stamp, table).proposals, stamp)
        truth = np.array([[left, 400, left + side, 400 + side]])
        ious.append(compute_iou(truth, table.boxes[table.is_confirmed]).max(initial=0))
    return network, np.array(ious)


def compute_total_area(network):
    return np.prod(network.input_sizes, axis=1).sum() / network.profile.nominal_area


@pytest.mark.parametrize("profile", [FREE_SIZE, FIXED_SIZE])
def test_small_moving_object_is_detected_in_an_enlarged_region(profile):
    _, ious = run_scene(profile, side=40, speed=6, frame_count=90)
    assert ious[0] == 0, "the whole frame shows it below MIN_SIDE_PX"
    assert ious[-20:].min() > 0.6


def count_input_sizes():
    """The number of distinct input sizes of the calls for tracks of random sizes."""
    scheduler = detector_scheduler.DetectorScheduler((1920, 1080), FREE_SIZE, AttentionConfig())
    generator, sizes = np.random.default_rng(0), set()
    for _ in range(200):
        corners = generator.uniform(0, 700, (3, 2))
        boxes = np.hstack([corners, corners + generator.uniform(40, 300, (3, 2))])
        tracks = TrackTable.from_columns(
            np.ones((3, 1)), track_id=[1, 2, 3], boxes=boxes, detection_priority=1, detector_score=1
        )
        scheduler.add_budget(None)
        scheduler.advance(1 / RATE_HZ, tracks, None, None, 1)
        if layout := scheduler.schedule_call(tracks)[1]:
            sizes.add(layout.input_size)
    return len(sizes)


def test_calls_reuse_input_sizes(monkeypatch):
    size_count = count_input_sizes()
    monkeypatch.setattr(detector_scheduler, "NEW_SIZE_COST", 0)
    assert 1 < size_count < count_input_sizes()


def test_large_object_is_tracked_with_small_inputs():
    network, ious = run_scene(FREE_SIZE, side=400, speed=12, frame_count=60)
    assert ious.min() > 0.8
    assert np.median(np.prod(network.input_sizes, axis=1)) < FREE_SIZE.nominal_area / 4


def test_fixed_size_network_receives_only_its_size():
    network, _ = run_scene(FIXED_SIZE, side=200, speed=12, frame_count=40)
    assert len(network.input_sizes) > 1 and set(network.input_sizes) == {(640, 640)}


def test_static_scene_costs_less_than_a_moving_one():
    static, moving = (run_scene(FREE_SIZE, 200, speed, 100)[0] for speed in (0, 12))
    assert len(static.input_sizes) < len(moving.input_sizes) / 3


def test_input_area_follows_the_budget():
    frame_count = 80
    areas = {
        budget: compute_total_area(run_scene(FREE_SIZE, 100, 12, frame_count, cpu_budget=budget)[0])
        for budget in (0.12, 0.6)
    }
    assert areas[0.12] < areas[0.6]
    assert all(area <= budget * (frame_count + CAPACITY_FRAMES) for budget, area in areas.items())


def test_default_budget_is_smaller_for_a_larger_network():
    def measure_refill(cost_gflop):
        profile = DetectorProfile(None, 32, 640 * 480, 320, False, cost_gflop)
        bucket = TokenBucket(profile, AttentionConfig())
        bucket.tokens = 0
        bucket.add_tokens(None)
        return bucket.tokens

    assert measure_refill(60) < measure_refill(6.5) / 1.25


def test_enlarged_regions_replace_letterbox_padding():
    image, target = BACKGROUND.copy(), np.array([[900, 500, 960, 560]])
    image[510:550, 910:950] = (0, 0, 200)
    planner = LayoutPlanner((1920, 1080), FIXED_SIZE)
    layout = planner.build_layout(np.array([0, 0, 1920, 1080]), np.array([640, 640]), target)
    detections = FakeNetwork(FIXED_SIZE).detect(layout.render(image))
    boxes, _, scales = layout.map_boxes(detections.boxes, (1920, 1080))
    assert layout.tiles[0].tolist() == [0, 0, 640, 360] and scales[0] > 1
    np.testing.assert_allclose(boxes, [[910, 510, 950, 550]], atol=1)


def test_box_that_a_region_cuts_is_dropped_unless_the_edge_is_the_images():
    planner = LayoutPlanner((1920, 1080), FREE_SIZE)
    layout = planner.build_layout(
        np.array([0, 0, 512, 512]), np.array([256, 256]), np.zeros((0, 4))
    )
    boxes = np.array([[0, 50, 40, 90], [220, 50, 256, 90]], np.float32)
    assert layout.map_boxes(boxes, (1920, 1080))[0].tolist() == [[0, 100, 80, 180]]


@pytest.mark.parametrize("profile", [FREE_SIZE, FIXED_SIZE])
@pytest.mark.parametrize("size", [(1, 1), (2, 300), (3000, 7), (33, 65), (5000, 4000)])
def test_any_image_size_gives_valid_inputs(profile, size):
    network = FakeNetwork(profile)
    attention = Attention(load_settings(), True, LocalDetector(network, lockstep=True))
    for stamp in range(4):
        attention.update(cv2.resize(np.roll(BACKGROUND, 99 * stamp, 1), size), stamp, None)
    assert network.input_sizes and not (np.array(network.input_sizes) % 32).any()
