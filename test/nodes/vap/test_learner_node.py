"""The learner's services and its memory, in a graph that runs in other processes."""

import shutil
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.parameter import Parameter
from sensor_msgs.msg import Image
from std_srvs.srv import SetBool, Trigger
from vision_msgs.msg import Detection2DArray, LabelInfo

from bio_vision import Pipeline
from bio_vision.cameras import open_source
from bio_vision.cli.main import main
from bio_vision.memory.contents import Contents
from bio_vision.memory.report import draw_contact_sheet, read_current_contents
from bio_vision.nodes.conversions.detections import msg_to_labels, msg_to_tracks
from bio_vision.nodes.conversions.images import msg_to_image
from bio_vision.nodes.runtime.topics import LATCHED_QOS, LOCKSTEP_TRACKS_QOS
from bio_vision.settings import load_settings
from test.nodes.fakes import FAKE_DETECTOR_ARGUMENTS, STAGES_ONLY, start_fake_detector

FORMAT_1 = Path(__file__).parents[2] / "memory" / "format-1"


def test_tracked_object_can_be_relabeled_forgotten_and_rolled_back(observer, tmp_path):
    memory = tmp_path / "site"
    messages = observer.collect_messages(Detection2DArray, "tracks", 1)
    # Live, a busy machine would drop so many frames that the cup changes its id.
    observer.launch_graph(
        f"memory:={memory}", "scene_model:=", "cpu_budget:=0.05", "lockstep:=true"
    )

    def get_track_ids(label):
        return [
            t.id for message in messages[-1:] for t in msg_to_tracks(message) if t.label == label
        ]

    def get_summary():
        return observer.call_service(Trigger, "learner/show").message

    observer.wait_until(
        lambda: sum("cup" in [t.label for t in msg_to_tracks(m)] for m in messages) > 5
    )
    assert observer.call_service(SetBool, "learner/pause", data=True).success
    observer.wait_until(lambda: len(get_track_ids("cup")) == 1)
    (cup,) = get_track_ids("cup")
    assert observer.change_state("camera", "deactivate")
    status, _, stderr = observer.run_command("teach", "my cup", "--id", cup, "--individual")
    assert status == 0, stderr
    assert observer.change_state("camera", "activate")
    observer.wait_until(
        lambda: (
            (cup, "cup", "my cup") in [(t.id, t.label, t.name) for t in msg_to_tracks(messages[-1])]
        )
    )
    assert observer.change_state("camera", "deactivate")
    status, _, stderr = observer.run_command("teach", "my espresso", "--id", cup)
    assert status == 0 and "photo" in stderr, stderr  # The result of the self-check.
    assert read_current_contents(memory).user_labels == ("my espresso",)
    assert observer.change_state("camera", "activate")
    observer.wait_until(lambda: get_track_ids("my espresso") and not get_track_ids("cup"))
    assert observer.change_state("camera", "deactivate")
    assert "my espresso (taught)" in get_summary() and "paused" in get_summary()
    assert not observer.node.count_publishers("learner/examples")

    for service, arguments, cause in (
        ("teach", {"name": "x", "id": 10**6}, "no crop of track"),
        ("teach", {"nmae": "x"}, "the arguments are name, id, images"),
        ("forget", {}, "everything: true"),
    ):
        parameters = [Parameter(name, value=v).to_parameter_msg() for name, v in arguments.items()]
        response = observer.call_service(
            SetParametersAtomically, f"learner/{service}", parameters=parameters
        )
        assert not response.result.successful and cause in response.result.reason

    assert observer.run_command("memory", "forget", "--class", "my_espresso")[0] == 0
    assert "(taught)" not in get_summary()
    assert (
        observer.call_service(Trigger, "learner/rollback").success and "(taught)" in get_summary()
    )
    assert observer.interrupt_and_wait() == 0 and "Traceback" not in observer.log
    assert read_current_contents(memory).user_labels == ("my espresso",)


def test_lockstep_graph_and_pipeline_give_the_same_tracks_from_a_memory(observer, tmp_path):
    pipeline_memory, graph_memory, clip = tmp_path / "ours", tmp_path / "theirs", tmp_path / "clip"
    clip.mkdir()
    for index, frame in enumerate(islice(open_source("sim"), 6)):
        cv2.imwrite(str(clip / f"{index}.png"), frame.image)
    for memory in (pipeline_memory, graph_memory):
        shutil.copytree(FORMAT_1, memory)
    with Pipeline(load_settings(memory=str(pipeline_memory), scene_model="")) as pipeline:
        expected = [pipeline.update(i, round(stamp, 9)) for i, stamp in open_source(str(clip))]
    assert "espresso" in [track.label for track in expected[0]]

    messages = observer.collect_messages(Detection2DArray, "tracks", LOCKSTEP_TRACKS_QOS)
    arguments = f"source:={clip}", f"memory:={graph_memory}", "scene_model:=", STAGES_ONLY
    observer.launch_graph(
        *arguments, "lockstep:=true", "composed:=false", "wait_for_subscribers:=tracks"
    )
    observer.wait_for_messages(messages, len(expected))
    assert observer.wait_for_exit() == 0, observer.log
    assert [[(t.id, t.label, t.score) for t in msg_to_tracks(m)] for m in messages] == [
        [(t.id, t.label, t.score) for t in tracks] for tracks in expected
    ]


def test_teaching_sends_pixels_and_forgetting_replaces_the_published_sheet(observer, tmp_path):
    memory, photo = tmp_path / "site", tmp_path / "tin.png"
    cv2.imwrite(str(photo), np.random.default_rng(0).integers(0, 256, (600, 800, 3), np.uint8))
    sheets = observer.collect_messages(Image, "learner/examples", LATCHED_QOS)
    observer.launch_graph(
        f"memory:={memory}",
        "source:=topic:/none",
        "publish_examples:=true",
        *FAKE_DETECTOR_ARGUMENTS,
    )
    parameters = [Parameter("name", value="x"), Parameter("images", value=[str(photo)])]
    parameters = [parameter.to_parameter_msg() for parameter in parameters]
    result = observer.call_service(
        SetParametersAtomically, "learner/teach", parameters=parameters
    ).result
    assert not result.successful and "not a path" in result.reason

    status, _, stderr = observer.run_command("teach", "tin", photo)
    assert status == 0, stderr
    assert main(["teach", "tin", str(photo), "--memory", str(tmp_path / "offline")]) == 0
    [online], [offline] = (
        read_current_contents(path).examples for path in (memory, tmp_path / "offline")
    )
    assert np.array_equal(online.crop, offline.crop)

    assert observer.call_service(Trigger, "learner/show").success
    observer.wait_until(lambda: sheets)
    assert np.array_equal(
        msg_to_image(sheets[0]), draw_contact_sheet(read_current_contents(memory))
    )
    assert observer.run_command("memory", "forget")[0] == 0
    observer.wait_until(
        lambda: np.array_equal(msg_to_image(sheets[-1]), draw_contact_sheet(Contents()))
    )


@pytest.mark.parametrize(("task", "is_unknown"), [("espresso", False), ("tea tin", True)])
def test_task_warns_only_if_the_memory_lacks_its_class(observer, tmp_path, task, is_unknown):
    shutil.copytree(FORMAT_1, tmp_path / "site")
    start_fake_detector(observer)
    labels = observer.collect_messages(LabelInfo, "labels", LATCHED_QOS)
    observer.launch_graph(
        f"memory:={tmp_path / 'site'}", f"task:={task}", STAGES_ONLY, *FAKE_DETECTOR_ARGUMENTS
    )
    observer.wait_until(lambda: labels and "espresso" in msg_to_labels(labels[-1]))
    observer.wait_for_status(
        "tracker", lambda status: ("not applied" in status.message) == is_unknown
    )
    assert ("not applied" in observer.log) == is_unknown


def test_teach_responds_once_the_class_is_in_effect(observer, tmp_path):
    # Fills the cache of embeddings, which can take longer than the service call's timeout.
    arguments = ["teach", "pear", "--text", "a pear", "--memory", str(tmp_path / "offline")]
    assert main(arguments) == 0
    observer.launch_graph("memory:=none", "source:=topic:/none", *FAKE_DETECTOR_ARGUMENTS)
    values = {"name": "pear", "text": "a pear"}
    parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
    result = observer.call_service(
        SetParametersAtomically, "learner/teach", parameters=parameters
    ).result
    assert result.successful and result.reason == "taught 'pear' from the text 'a pear'"
    assert observer.set_parameters("tracker", task="pear").successful
