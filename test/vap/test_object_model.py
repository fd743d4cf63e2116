"""The per-object appearance models, on synthetic scenes."""

import cv2
import numpy as np
import pytest

from bio_vision.core.frame import PreprocessedFrame
from bio_vision.core.records import Observations, TrackTable
from bio_vision.settings import load_settings
from bio_vision.vap.object_model.search import ObjectSearch
from bio_vision.vap.tracker.stage import ObjectFileTracker
from test.vap.scenes import (
    BLUE,
    CAR_SCORES,
    FLOOR,
    LABELS,
    ORANGE,
    PERSON_SCORES,
    RATE_HZ,
    Scene,
    collect_ids,
    compute_track_iou,
)

BALL = cv2.resize(BLUE, (30, 30))


class MissingDetectorScene(Scene):
    """The detector misses every object after `last_hit_index`."""

    last_hit_index = 8

    def _request_detection(self):
        if self.frame_index > self.last_hit_index:
            self._truth = tuple(each[:0] for each in self._truth)
        super()._request_detection()


def measure_recall(learn):
    """Of a ball that bounces by most of its size in each frame."""
    scene = MissingDetectorScene(latency_frames=0, learn=learn, cpu_budget=1)
    positions = [100] * 4 + [100 + 26 * abs((index + 4) % 8 - 4) for index in range(4 * RATE_HZ)]
    frames = [scene.step((BALL, x, 100, CAR_SCORES)) for x in positions]
    hits = [
        any(compute_track_iou(track, x, 100, 30, 30) > 0.5 for track in tracks)
        for x, tracks in zip(positions, frames, strict=True)
    ]
    assert scene.call_count > 5
    return np.mean(hits[RATE_HZ:])


def test_erratic_object_is_tracked_through_missed_detections_only_with_learning():
    assert measure_recall(learn=True) > 0.8
    assert measure_recall(learn=False) < 0.5


def test_track_ends_when_its_object_disappears():
    scene = Scene(latency_frames=0)
    frames = [scene.step((BALL, 20 + 6 * index, 100, CAR_SCORES)) for index in range(20)]
    assert frames[-1]
    assert not [scene.step() for _ in range(2 * RATE_HZ)][-1]


def test_false_detection_on_the_background_is_not_sustained():
    background = FLOOR.copy()
    background[100:190, 130:166] = ORANGE
    scene = MissingDetectorScene(latency_frames=0, background=background)
    frames = [scene.step((ORANGE, 130, 100, (0.6,)), pan=index) for index in range(5 * RATE_HZ)]
    assert frames[0] and not frames[-1]


@pytest.mark.parametrize(("pixels", "is_same_object"), [(ORANGE, True), (BLUE, False)])
def test_detection_of_another_class_is_assigned_by_appearance(pixels, is_same_object):
    scene = Scene(latency_frames=0)
    [track_id] = collect_ids(scene.step((ORANGE, 130, 100, PERSON_SCORES)) for _ in range(5))
    scene.detector.add_detections(
        scene.frame_index / RATE_HZ, np.float32([[130, 100, 166, 190]]), np.float32([[0, 0, 1, 0]])
    )
    scene.step((pixels, 130, 100, (0, 0, 1)))
    is_detection = scene.proposals.scores.any(1)
    assert scene.proposals.track_id[is_detection].tolist() == [track_id * is_same_object]


def render_ball(x, stamp):
    image = FLOOR[:, :320].copy()
    image[100:130, x : x + 30] = BALL
    return PreprocessedFrame.from_image(image, stamp)


@pytest.mark.parametrize(
    ("shift_px", "expected_shift_px", "expected_confidence"), [(4, 0, 0.4), (20, 20, 1)]
)
def test_match_overrides_weak_flow_only_if_it_is_distant(
    shift_px, expected_shift_px, expected_confidence
):
    search, boxes, scores = ObjectSearch(), np.float32([[100, 100, 130, 130]]), np.ones((1, 1))
    tracks = TrackTable.from_columns(scores, boxes=boxes, track_id=1, is_active=True)
    detections = Observations.from_boxes(boxes, scores, (320, 240))
    search.learn_detections(render_ball(100, 0), tracks, detections)
    located, confidence, is_matched = search.locate_tracks(
        render_ball(100 + shift_px, 0.1), tracks, boxes, np.array([0.4])
    )
    assert is_matched[0] and confidence[0] == expected_confidence
    assert located[0, 0] == pytest.approx(100 + expected_shift_px, abs=1.5)


def test_detection_of_a_user_class_gives_its_track_a_model(monkeypatch):
    scene = Scene(latency_frames=0)
    scores = np.eye(len(scene.attention.labels))[[len(LABELS)]]
    detections = Observations.from_boxes(np.array([[100, 100, 130, 130]]), scores, (320, 240))
    results = iter([detections])
    monkeypatch.setattr(scene.attention.few_shot_detector, "update", lambda *_: next(results, None))
    scene.step((BALL, 100, 100, ()))
    scene.step((BALL, 126, 100, ()))
    assert scene.proposals.is_model_match.any()


def test_recognized_detection_moves_its_track_further_than_an_anonymous_one():
    def measure_error_px(track_id):
        tracker, box = ObjectFileTracker(load_settings(), LABELS), np.array([[100, 100, 160, 160]])
        scores = np.eye(len(LABELS))[:1]
        for index in range(10):
            tracker.update(Observations.from_boxes(box, scores, (320, 240)), index / 100)
        shifted_box = box + np.array([12, 0, 12, 0])
        detections = Observations.from_boxes(shifted_box, scores, (320, 240), track_id=track_id)
        [tracked_box] = tracker.update(detections, 0.1).boxes
        return abs(tracked_box - shifted_box).max()

    assert measure_error_px(track_id=1) < measure_error_px(track_id=0) / 2
