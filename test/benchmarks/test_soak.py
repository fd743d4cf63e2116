from itertools import islice

import numpy as np

from benchmarks.performance.soak import generate_frames, run_interval
from bio_vision import Pipeline
from bio_vision.cameras import open_source
from bio_vision.settings import Settings


def test_each_interval_repeats_the_same_frames_with_every_fault():
    images = [np.full((8, 8, 3), 200 + n, np.uint8) for n in range(7)]
    frames = list(islice(generate_frames(images, 25, 100), 200))
    for (first, _), (repeated, _) in zip(frames[:100], frames[100:], strict=True):
        assert np.array_equal(first, repeated)
    assert {len(image) for image, _ in frames} == {0, 8, 10}
    assert {image.max() // 50 for image, _ in frames if image.size} == {0, 1, 4}
    assert (np.diff([stamp for _, stamp in frames]) < 0).sum() == 2


def test_pipeline_continues_through_every_fault(tmp_path):
    images = [frame.image[::2, ::2].copy() for frame in islice(open_source("sim"), 5)]
    settings = Settings(scene_model="", detector_area=320 * 240)
    with Pipeline(settings) as pipeline:
        stats = run_interval(pipeline, islice(generate_frames(images, 25, 20), 20), tmp_path)
    assert stats.rejected_frame_count == 1
    assert stats.mean_track_count > 0
    assert 0 < stats.private_mb < stats.resident_mb
