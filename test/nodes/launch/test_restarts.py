"""Nodes that are killed, in a launch that serves two cameras."""

import fcntl
import signal
from pathlib import Path

import cv2
import psutil
import pytest
from rcl_interfaces.srv import GetParameters
from sensor_msgs.msg import Image
from std_srvs.srv import SetBool
from vision_msgs.msg import Detection2DArray

from bio_vision.core.errors import InputError
from bio_vision.memory.report import read_current_contents
from bio_vision.nodes.arrays import record_of
from bio_vision.nodes.launch.entry_point import load_graph_settings
from bio_vision.nodes.launch.plan import (
    EXIT_BAD_INPUT,
    MAX_EXIT_COUNT,
    LaunchOptions,
    RestartPolicy,
    plan_launch,
)
from bio_vision.nodes.runtime import shared_memory
from bio_vision.nodes.runtime.topics import LATCHED_QOS
from bio_vision.vap.context.stage import Expectation
from test.nodes.fakes import FAKE_DETECTOR_ARGUMENTS, NOISE_IMAGE, STAGES_ONLY, start_fake_detector


def test_killed_nodes_restart_and_each_camera_keeps_its_own_memory(observer, tmp_path):
    front, rear = (f"{observer.namespace}/{name}" for name in ("front", "rear"))
    cv2.imwrite(str(tmp_path / "wall.png"), NOISE_IMAGE)
    centers_x = start_fake_detector(observer, "front/")
    centers_x.append(200.0)
    tracks = observer.collect_messages(Detection2DArray, "front/tracks", 1)
    rear_tracks = observer.collect_messages(Detection2DArray, "rear/tracks", 1)
    expectations = observer.collect_messages(Image, "front/_internal/expectation", LATCHED_QOS)
    observer.launch_graph(
        f"namespace:={front},{rear}",
        *(f"source:={tmp_path / 'wall.png'}", "loop:=true", *FAKE_DETECTOR_ARGUMENTS),
        *(f"{front}.memory:={tmp_path / 'front'}", f"{rear}.memory:={tmp_path / 'rear'}"),
        *("composed:=false", STAGES_ONLY),
    )

    def get_pair_count():
        return (
            record_of(Expectation, expectations[-1]).site_pair_counts.sum() if expectations else 0
        )

    def kill_and_wait_for_restart(node, signal_number):
        children = psutil.Process(observer.process.pid).children()
        (process,) = (child for child in children if f"{node}_node" in child.cmdline())
        process.send_signal(signal_number)
        observer.wait_for_status(
            f"front/{node}",
            lambda status: (status.values["restarts"], status.message) == ("1", "running"),
        )

    observer.wait_until(
        lambda: get_pair_count() > 1.5 and tracks and len(tracks[-1].detections) == 2
    )
    ids = {detection.id for detection in tracks[-1].detections}
    centers_x.clear()
    kill_and_wait_for_restart("tracker", signal.SIGKILL)
    kill_and_wait_for_restart("context", signal.SIGKILL)
    expectations = observer.collect_messages(Image, "front/_internal/expectation", LATCHED_QOS)
    observer.wait_until(lambda: get_pair_count() > 1.5)

    kill_and_wait_for_restart("learner", signal.SIGTERM)
    tracks.clear(), rear_tracks.clear(), centers_x.append(60.0)
    observer.wait_until(lambda: rear_tracks and tracks and tracks[-1].detections)
    assert tracks[-1].detections[0].id not in ids and not rear_tracks[-1].detections
    assert observer.interrupt_and_wait() == 0 and "Traceback" not in observer.log
    assert read_current_contents(tmp_path / "front").counts.pairs.sum() > 1.5
    assert not read_current_contents(tmp_path / "rear").counts.pairs.any()


def test_respawned_nodes_keep_their_runtime_changes(observer):
    observer.launch_graph(
        *("only:=attention,learner,itc", "composed:=false", *FAKE_DETECTOR_ARGUMENTS),
        f"{observer.namespace}.ignore:=0,0,0.1,0.1",
    )
    assert observer.set_parameters("attention", ignore="0,0,1,0.5").successful
    assert not observer.set_parameters("attention", ignore="invalid").successful
    assert observer.call_service(SetBool, "learner/pause", data=True).success
    assert observer.change_state("itc", "deactivate")
    children = psutil.Process(observer.process.pid).children()
    state_directory = Path(LaunchOptions.from_environment(children[0].environ()).state_directory)
    for child in children:
        child.kill()

    def wait_for_respawn(node, key="restarts"):
        return observer.wait_for_status(
            node, lambda status: status.values["restarts"] == "1" and key in status.values
        )

    assert wait_for_respawn("learner", "learning").values["learning"] == "paused"
    assert wait_for_respawn("itc").message == "inactive"
    wait_for_respawn("attention")
    response = observer.call_service(GetParameters, "attention/get_parameters", names=["ignore"])
    assert response.values[0].string_value == "0,0,1,0.5"
    assert observer.interrupt_and_wait() == 0 and not state_directory.exists()


def test_process_is_not_restarted_after_success_bad_input_or_repeated_crashes():
    for status in (0, EXIT_BAD_INPUT):
        assert RestartPolicy(LaunchOptions()).on_exit(status) is None
    policy = RestartPolicy(LaunchOptions())
    *restart_options, final_options = (policy.on_exit(1) for _ in range(MAX_EXIT_COUNT))
    assert [options.restart_count for options in restart_options] == [1, 2, 3, 4]
    assert final_options is None


def test_only_our_own_abandoned_shared_memory_is_freed(tmp_path, monkeypatch):
    monkeypatch.setattr(shared_memory, "SHARED_MEMORY_DIRECTORY", tmp_path)
    dead, alive, unmarked = (tmp_path / f"fastdds_{digit * 16}" for digit in "123")
    for segment in (dead, alive, unmarked):
        segment.touch()
        segment.with_name(f"{segment.name}_el").touch()
    with open(f"{dead}_el"), open(f"{alive}_el") as lock:  # noqa: PTH123
        fcntl.flock(lock, fcntl.LOCK_EX)
        shared_memory.mark_own_segments()
        shared_memory.free_abandoned_segments()
    assert alive.exists() and unmarked.exists() and not list(tmp_path.glob(f"*{dead.name}*"))


def test_a_setting_can_be_for_one_camera_and_an_argument_overrides_the_file(tmp_path):
    config = tmp_path / "robot.yaml"
    config.write_text("front.source: a.mp4\nsource: b.mp4\nrear.loop: true\nfront.task: cat\n")
    arguments = {"namespace": "front, /rear", "config": str(config), "task": "dog"}
    options = plan_launch("vap", arguments | {"rear.task": "cow"}).options
    front, rear = (load_graph_settings("vap", options, camera=name) for name in options.cameras)
    assert (front.source, front.loop, front.task) == ("a.mp4", False, "dog")
    assert (rear.source, rear.loop, rear.task) == ("b.mp4", True, "cow")

    with pytest.raises(InputError, match="no camera: they are front, rear"):
        load_graph_settings(
            "vap", plan_launch("vap", arguments | {"back.task": "cow"}).options, camera="front"
        )
    with pytest.raises(InputError, match="a name of its own"):
        plan_launch("vap", {"namespace": "front,/front"})
