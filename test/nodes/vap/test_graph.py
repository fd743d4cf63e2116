"""The whole VAP graph on a real clip, observed from another process."""

import subprocess

import numpy as np
import pytest
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from bio_vision import Pipeline
from bio_vision.cameras import open_source
from bio_vision.nodes.conversions.detections import msg_to_tracks
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.runtime.topics import LOCKSTEP_TRACKS_QOS
from bio_vision.settings import load_settings

EARLY_REFIT = {"refit_examples": 1, "refit_after_s": 0}
SMALL_DETECTOR_INPUT = {"detector_area": 480 * 352}
LOCKSTEP_ARGUMENTS = "lockstep:=true", "wait_for_subscribers:=tracks"


@pytest.fixture(scope="module")
def clip(data, tmp_path_factory):
    source = data / "video" / "MOT16-09" / "video.mp4"
    path = tmp_path_factory.mktemp("clip") / "video.mp4"
    subprocess.run(["ffmpeg", "-v", "error", "-i", source, "-frames:v", "75", path], check=True)
    return path


@pytest.fixture(scope="module")
def expected_frames(clip):
    with (
        open_source(str(clip)) as source,
        Pipeline(load_settings(**EARLY_REFIT, **SMALL_DETECTOR_INPUT)) as pipeline,
    ):
        frames = ((image, round(stamp, 9)) for image, stamp in source)  # Headers hold nanoseconds.
        return [(stamp, pipeline.update(image, stamp)) for image, stamp in frames]


def test_a_subscriber_gets_the_people_in_a_clip_and_ctrl_c_ends_it_cleanly(observer, data):
    messages = observer.collect_messages(Detection2DArray, "tracks")
    # A fixed camera and separate people, whose tracks survive a detector that load delays.
    observer.launch_graph(f"source:={data / 'video' / 'PETS09-S2L1' / 'video.mp4'}", "loop:=true")

    def find_crowded_frames():
        return [m for m in messages if sum(t.label == "person" for t in msg_to_tracks(m)) >= 3]

    observer.wait_until(lambda: len(find_crowded_frames()) >= 10)
    assert observer.interrupt_and_wait() == 0
    assert "Traceback" not in observer.log
    assert {m.header.frame_id for m in messages} == {f"{observer.namespace}_camera_optical"}


@pytest.mark.parametrize("mode", ["composed:=true", "composed:=false"])
def test_in_lockstep_the_graph_gives_the_pipelines_tracks_across_a_refit(
    observer, clip, expected_frames, mode
):
    messages = observer.collect_messages(Detection2DArray, "tracks", LOCKSTEP_TRACKS_QOS)
    svms = observer.collect_messages(Image, "_internal/svm", LOCKSTEP_TRACKS_QOS)
    arguments = [f"{name}:={value}" for name, value in (EARLY_REFIT | SMALL_DETECTOR_INPUT).items()]
    observer.launch_graph(f"source:={clip}", *LOCKSTEP_ARGUMENTS, "memory:=none", mode, *arguments)
    observer.wait_for_messages(messages, len(expected_frames))
    assert observer.wait_for_exit() == 0, observer.log

    assert [stamp_to_seconds(m.header.stamp) for m in messages] == [
        stamp for stamp, _ in expected_frames
    ]
    refits = [stamp_to_seconds(svm.header.stamp) for svm in svms if svm.width]
    assert any(stamp < expected_frames[-20][0] for stamp in refits)
    assert sum(len(tracks) for _, tracks in expected_frames) > 100
    for message, (_, expected) in zip(messages, expected_frames, strict=True):
        tracks = msg_to_tracks(message)
        assert [(t.id, t.label, t.score) for t in tracks] == [
            (t.id, t.label, t.score) for t in expected
        ]
        # A message holds the box's centre, so its corner comes back through a subtraction.
        np.testing.assert_allclose([t.box for t in tracks], [t.box for t in expected], atol=1e-9)
