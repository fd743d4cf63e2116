"""Lifecycle, parameters, diagnostics and invalid input, on a graph with a fake detector."""

from pathlib import Path

import numpy as np
import psutil
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray
from visualization_msgs.msg import Marker, MarkerArray

from bio_vision.nodes.conversions.images import image_to_msg
from bio_vision.nodes.conversions.stamps import seconds_to_stamp, stamp_to_seconds
from bio_vision.nodes.runtime import shared_memory
from bio_vision.nodes.runtime.diagnostics import NodeDiagnostics
from bio_vision.nodes.runtime.topics import INTERNAL_QOS
from test.nodes.conftest import create_observer
from test.nodes.fakes import FAKE_DETECTOR_ARGUMENTS, NOISE_IMAGE, start_fake_detector

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR


def get_lifecycle_state(observer, node):
    return observer.call_service(GetState, f"{node}/get_state").current_state.label


def get_dropped_count(status):
    return int(status.values["dropped_frames"])


class FakeCamera:
    """A best-effort camera in the test's own process, whose stamps and size can be changed."""

    def __init__(self, observer):
        self.stamp, self.step_s, self.image, self.corruption = 1000.0, 0.1, NOISE_IMAGE, None
        self.publisher = observer.node.create_publisher(Image, "usb", qos_profile_sensor_data)
        self.timer = observer.node.create_timer(0.1, self.publish)

    def publish(self):
        self.stamp += self.step_s
        message = image_to_msg(
            self.image, Header(stamp=seconds_to_stamp(self.stamp), frame_id="eye")
        )
        if self.corruption:
            setattr(message, *self.corruption)
        self.publisher.publish(message)


@pytest.fixture(scope="module")
def shared_graph(tmp_path_factory):
    with create_observer(tmp_path_factory.mktemp("graph")) as observer:
        observer.centers_x = start_fake_detector(observer)
        observer.camera = FakeCamera(observer)
        observer.tracks = observer.collect_messages(Detection2DArray, "tracks")
        observer.launch_graph("source:=topic:usb", *FAKE_DETECTOR_ARGUMENTS)
        observer.wait_for_status("tracker", lambda _: True)
        yield observer
        open_paths = [file.path for file in psutil.Process(observer.process.pid).open_files()]
        locks = [
            Path(path)
            for path in open_paths
            if shared_memory.LOCK_FILE_PATTERN.fullmatch(Path(path).name)
        ]
        assert observer.interrupt_and_wait() == 0
        assert "Traceback" not in observer.log
        assert locks and not any(lock.exists() for lock in locks)  # Its shared memory is freed.


@pytest.fixture
def graph(shared_graph):
    """The module's shared graph, reset to one tracked nut."""
    camera = shared_graph.camera
    camera.step_s, camera.image, camera.corruption = 0.1, NOISE_IMAGE, None
    shared_graph.centers_x[:] = [60.0]
    camera.timer.reset()
    camera.stamp = max(camera.stamp, 1000)
    wait_for_tracks(shared_graph, camera.stamp)
    initial_subscriptions = set(shared_graph.node.subscriptions)
    yield shared_graph
    for subscription in set(shared_graph.node.subscriptions) - initial_subscriptions:
        shared_graph.node.destroy_subscription(subscription)


def wait_for_tracks(graph, after_s, before_s=np.inf):
    """Returns the ids of the next non-empty tracks stamped between `after_s` and `before_s`."""

    def find_messages():
        return [
            m
            for m in graph.tracks
            if m.detections and after_s < stamp_to_seconds(m.header.stamp) < before_s
        ]

    graph.tracks.clear()
    graph.wait_until(find_messages)
    return {detection.id for detection in find_messages()[0].detections}


def test_diagnostics_give_each_stages_rate_and_the_learners_state(graph):
    for node in ("attention", "classifier", "itc", "tracker", "learner"):
        graph.wait_for_status(
            node, lambda status: status.level == OK and float(status.values["rate_hz"]) > 0
        )
    learner = graph.wait_for_status("learner", lambda status: "examples" in status.values).values
    assert (learner["learning"], learner["taught"]) == ("on", "")
    assert graph.namespace in learner["memory"]

    assert graph.set_parameters("learner", learn=False).successful
    graph.wait_for_status("learner", lambda status: status.values["learning"] == "paused")


def test_a_parameter_takes_effect_while_the_graph_runs_and_a_bad_one_is_refused(graph):
    for node, invalid_values in (
        ("tracker", {"report_score": 2.0}),
        ("tracker", {"max_distance": float("nan")}),
        ("gaze", {"idle": "dance"}),
        ("attention", {"detector": "another"}),
    ):
        assert not graph.set_parameters(node, **invalid_values).successful
    # An integer for a float setting.
    assert graph.set_parameters("tracker", lost_after_s=9).successful

    proposals = graph.collect_messages(Detection2DArray, "proposals", 1)
    graph.centers_x[:] = [60.0, 160.0, 260.0]
    graph.wait_until(lambda: graph.tracks and len(graph.tracks[-1].detections) == 3)
    graph.wait_until(lambda: proposals and len(proposals[-1].detections) >= 3)
    assert graph.set_parameters("attention", max_proposals=1).successful
    graph.wait_until(lambda: len(proposals[-1].detections) == 1)
    assert graph.set_parameters("attention", max_proposals=300).successful


def test_inactive_node_unsubscribes_and_resumes_at_the_current_frame(graph):
    assert get_lifecycle_state(graph, "attention") == "active"
    assert not graph.change_state("attention", "configure")
    invalid_transition = Transition(id=Transition.TRANSITION_CLEANUP)
    assert not graph.call_service(
        ChangeState, "attention/change_state", transition=invalid_transition
    ).success
    assert graph.change_state("attention", "deactivate")
    assert get_lifecycle_state(graph, "attention") == "inactive"
    graph.wait_until(lambda: graph.camera.publisher.get_subscription_count() == 0)
    graph.wait_for_status("attention", lambda status: status.message == "inactive")
    graph.wait_for_status(
        "tracker", lambda status: status.level == WARN and "no frames" in status.message
    )

    graph.tracks.clear()
    paused_until = graph.camera.stamp
    assert graph.change_state("attention", "activate")
    graph.wait_until(lambda: len(graph.tracks) > 1)  # One frame may have been in flight.
    assert stamp_to_seconds(graph.tracks[1].header.stamp) >= paused_until


def test_tracking_continues_without_context_and_learner(graph):
    assert all(graph.change_state(node, "deactivate") for node in ("context", "learner"))
    wait_for_tracks(graph, graph.camera.stamp + 1)
    assert all(graph.change_state(node, "activate") for node in ("context", "learner"))


def test_dropped_frames_of_a_fast_camera_are_counted(graph):
    before = get_dropped_count(graph.wait_for_status("attention", lambda _: True))
    graph.camera.timer.cancel()
    graph.camera.step_s, start_s = 0.001, graph.camera.stamp
    assert graph.change_state("tracker", "deactivate")  # Each frame now takes frame_timeout_s.
    for _ in range(100):
        graph.camera.publish()
    assert graph.change_state("tracker", "activate")
    graph.tracks.clear()
    graph.camera.step_s = 0.1
    graph.camera.timer.reset()
    graph.wait_for_status("attention", lambda status: get_dropped_count(status) >= before + 50)
    graph.wait_until(
        lambda: graph.tracks and stamp_to_seconds(graph.tracks[-1].header.stamp) > start_s + 0.15
    )
    assert (
        sum(start_s < stamp_to_seconds(m.header.stamp) < start_s + 0.1 for m in graph.tracks) < 50
    )


@pytest.mark.parametrize(
    ("corruption", "cause"),
    [(("height", 999), "too few"), (("encoding", "sepia"), "sepia"), (("width", 0), "0x240")],
)
def test_a_bad_frame_is_dropped_and_its_cause_is_named(graph, corruption, cause):
    lines_before = graph.log.count("dropping a frame of usb")
    graph.camera.corruption = corruption
    first_status = graph.wait_for_status(
        "attention", lambda status: status.level == WARN and cause in status.message
    )
    graph.wait_for_status(
        "attention", lambda status: get_dropped_count(status) >= get_dropped_count(first_status) + 8
    )
    graph.camera.corruption = None
    wait_for_tracks(graph, graph.camera.stamp)
    assert max(lines_before, 1) <= graph.log.count("dropping a frame of usb") < lines_before + 8


def test_backward_stamps_restart_tracks_and_repeated_stamps_do_not_block(graph):
    ids = wait_for_tracks(graph, graph.camera.stamp)
    graph.camera.stamp = 10
    assert wait_for_tracks(graph, 10, 1000).isdisjoint(ids)

    graph.camera.step_s = 0
    frozen_stamp = seconds_to_stamp(graph.camera.stamp)
    graph.wait_until(lambda: [m.header.stamp for m in graph.tracks[-5:]] == [frozen_stamp] * 5)


def test_stamps_that_stay_at_zero_become_the_time_of_arrival(graph):
    now_s = stamp_to_seconds(graph.node.get_clock().now().to_msg())
    graph.camera.stamp = graph.camera.step_s = 0
    wait_for_tracks(graph, now_s)


def test_tracking_continues_after_a_resolution_change(graph):
    annotated = graph.collect_messages(Image, "image_annotated", 1)
    graph.camera.image = NOISE_IMAGE[:151, :201]
    graph.wait_until(
        lambda: annotated and (annotated[-1].width, annotated[-1].height) == (201, 151)
    )
    wait_for_tracks(graph, graph.camera.stamp)


def test_empty_scene_expires_tracks_and_publishes_empty_arrays(graph):
    graph.centers_x.clear()
    graph.camera.image = np.zeros_like(NOISE_IMAGE)
    graph.wait_until(lambda: [m.detections for m in graph.tracks[-5:]] == [[]] * 5)


def test_markers_and_annotated_image_are_valid_for_rviz(graph):
    markers = graph.collect_messages(MarkerArray, "markers", 1)
    annotated = graph.collect_messages(Image, "image_annotated", 1)
    graph.wait_until(lambda: annotated and markers and len(markers[-1].markers) == 3)
    delete_all, box, caption = markers[-1].markers
    assert (delete_all.action, box.type) == (Marker.DELETEALL, Marker.LINE_STRIP)
    assert caption.text.endswith(" nut") and 0 < caption.scale.x < caption.scale.z
    assert {message.header.frame_id for message in (box, caption, annotated[-1])} == {"eye"}
    assert annotated[-1].encoding == "bgr8"


def test_restarted_tracker_triggers_a_search_in_a_static_scene(graph):
    graph.camera.step_s = 0  # No search is then scheduled.
    frozen_stamp = seconds_to_stamp(graph.camera.stamp)
    requests = graph.collect_messages(Image, "image_salient")
    graph.wait_until(lambda: [m.header.stamp for m in graph.tracks[-10:]] == [frozen_stamp] * 10)
    graph.wait_until(list(graph.node.subscriptions)[-1].get_publisher_count)
    requests.clear()
    tracker = graph.node.create_publisher(Image, "_internal/object_files", INTERNAL_QOS)
    graph.wait_until(lambda: requests)
    graph.node.destroy_publisher(tracker)


def test_stalled_image_topic_is_an_error(graph):
    graph.camera.timer.cancel()
    graph.wait_for_status(
        "attention", lambda status: status.level == ERROR and "no images on usb" in status.message
    )


def test_a_warning_that_repeats_is_logged_once_and_does_not_hide_another():
    diagnostics = NodeDiagnostics(None)
    texts = [f"dropping a frame of {size} bytes" for size in (1, 2)] + ["waiting for images"]
    assert [diagnostics.record_warning(text) for text in texts * 2] == [
        True,
        False,
        True,
        False,
        False,
        False,
    ]
