"""The demo's captions and frames, for recordings that are made up."""

import cv2
import numpy as np
import pytest

from bio_vision.core.records import Track
from bio_vision.nodes.demo.__main__ import render_teaching_photos
from bio_vision.nodes.demo.captions import build_caption
from bio_vision.nodes.demo.recorder import Recording
from bio_vision.nodes.demo.renderer import DemoRenderer
from bio_vision.sim.pan_tilt.demo_scene import CROSSING_S, END_S, FOLLOWING_S, TEACHING_S

STAMPS_S = 0, CROSSING_S, TEACHING_S - 0.1, FOLLOWING_S - 0.1, END_S


def make_recording(returning_id):
    """Person 2 starts right of person 1, and is left of it as `returning_id` after the crossing."""
    jpeg = cv2.imencode(".jpg", np.zeros((480, 640, 3), np.uint8))[1].tobytes()
    recording = Recording(detector_regions={0: np.array([[0, 0, 640, 480]])}, taught_s=TEACHING_S)
    for index, stamp_s in enumerate(STAMPS_S):
        walker_id, left = (2, 500) if stamp_s <= CROSSING_S else (returning_id, 50)
        recording.tracks[stamp_s] = [
            Track(1, "person", 0.9, (300, 100, 90, 120)),
            Track(walker_id, "person", 0.9, (left, 100, 90, 120)),
        ]
        recording.jpegs[stamp_s], recording.pans_rad[stamp_s] = jpeg, 0.0
        recording.cpu_times_s[stamp_s] = 7.0 + index
    return recording


@pytest.mark.parametrize(
    ("returning_id", "expected"), [(2, "Still #2 on the other side"), (9, "#2 came back as #9")]
)
def test_captions_claim_only_what_was_recorded(returning_id, expected):
    results = [build_caption(make_recording(returning_id), each).result for each in STAMPS_S]
    assert results[2:4] == [expected, "Taught"]


def test_frames_are_720p_and_cpu_time_excludes_the_startup():
    renderer = DemoRenderer(make_recording(2), render_teaching_photos(), call_cpu_s=5)
    assert {renderer.render_frame(each).shape for each in STAMPS_S} == {(720, 1280, 3)}
    assert renderer.compute_cpu_times_s(END_S) == (4, 20)
