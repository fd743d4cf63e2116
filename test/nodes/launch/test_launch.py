"""Launch arguments, settings, signals and the default memory directory."""

import hashlib
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from rcl_interfaces.msg import ParameterEvent
from rcl_interfaces.srv import DescribeParameters, GetParameters
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray, LabelInfo

from bio_vision.core.errors import InputError
from bio_vision.core.records import Observations
from bio_vision.nodes.conversions.detections import (
    labels_to_msg,
    msg_to_tracks,
    observations_to_msg,
)
from bio_vision.nodes.launch.entry_point import load_graph_settings
from bio_vision.nodes.launch.plan import plan_launch
from bio_vision.nodes.names import LISTED_SETTINGS
from bio_vision.nodes.reference import generate_documents
from bio_vision.nodes.runtime.dds import PROFILE_VARIABLES, get_dds_environment
from bio_vision.nodes.runtime.topics import LATCHED_QOS
from bio_vision.nodes.settings import VapSettings, load_setting_group
from bio_vision.nodes.vap.learner_node import resolve_default_memory_directory
from test.nodes.fakes import FAKE_DETECTOR_ARGUMENTS

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["source:=missing.mp4"], "missing.mp4"),
        (["source:=missing.mp4", "composed:=false", "only:=camera,itc"], "missing.mp4"),
        (["source:=ftp://me:hunter2@127.0.0.1/cam"], "127.0.0.1"),
        (["detector:=no/such/model.onnx"], "no/such/model"),
        (["lokstep:=true", "composed:=false"], "lockstep"),
        (["composed:=perhaps"], "composed"),
        (["namespace:=front-camera"], "front-camera"),
        (["without:=nose"], "nose"),
        (["source=sim"], "name:=value"),
    ],
)
def test_bad_input_gives_one_line_that_names_the_cause(observer, arguments, cause):
    observer.launch_graph(*arguments)
    assert observer.wait_for_exit() == 2
    (line,) = [line for line in observer.log.splitlines() if not line.startswith("preparing")]
    assert cause in line
    assert "hunter2" not in line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"source": "topic:/no spaces"}, "source: '/no spaces' is not the name of a topic"),
        ({"wait_for_subscribers": "tracks, 3d"}, "wait_for_subscribers: '3d'"),
        ({"trajectory_topic": ""}, "trajectory_topic"),
        ({"joint_states_topic": "a//b"}, "joint_states_topic"),
        ({"depth_topic": "a-b"}, "depth_topic"),
        ({"detector": "topic:"}, "detector"),
        ({"detector": "topic:external_detections", "lockstep": "true"}, "lockstep cannot wait"),
        ({"web_token": "short"}, "web_token must be 16"),
        ({"frame_timeout_s": "-1"}, "frame_timeout_s"),
        ({"config": "missing.yaml"}, "missing.yaml"),
    ],
)
def test_a_bad_setting_is_refused_before_any_node_starts(arguments, cause):
    with pytest.raises(InputError, match=cause):
        load_graph_settings("vap", plan_launch("vap", arguments).options)


def test_parameters_show_the_settings_and_no_password(observer, tmp_path):
    config = tmp_path / "site.yaml"
    config.write_text("source: rtsp://me:hunter2@127.0.0.1/cam\nframe_timeout_s: 3\n")
    observer.launch_graph(f"config:={config}", "only:=attention,learner", *FAKE_DETECTOR_ARGUMENTS)
    names = ["frame_timeout_s"]
    (value,) = observer.call_service(GetParameters, "attention/get_parameters", names=names).values
    (descriptor,) = observer.call_service(
        DescribeParameters, "attention/describe_parameters", names=names
    ).descriptors
    assert value.double_value == 3
    assert descriptor.description == VapSettings.model_fields["frame_timeout_s"].description
    assert descriptor.floating_point_range[0].from_value > 0

    (source,) = observer.call_service(
        GetParameters, "attention/get_parameters", names=["source"]
    ).values
    (memory,) = observer.call_service(
        GetParameters, "learner/get_parameters", names=["memory"]
    ).values
    assert source.string_value == "rtsp://***@127.0.0.1/cam"
    assert Path(memory.string_value).parent == tmp_path / "bio_vision/memory" / observer.namespace
    assert "hunter2" not in memory.string_value + observer.log


def test_memory_directory_depends_on_namespace_and_source_but_not_password():
    identities = [
        ("/a", "sim"),
        ("/b", "sim"),
        ("/a", "0"),
        ("/a", "topic:/x/y"),
        ("/a", "topic:/x_y"),
    ]
    assert len({resolve_default_memory_directory(*identity) for identity in identities}) == len(
        identities
    )
    old, new = (
        resolve_default_memory_directory("/a", f"rtsp://me:{password}@127.0.0.1/1")
        for password in ("old", "new")
    )
    assert old == new


def test_memory_named_after_a_stream_key_is_renamed_and_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    digest = hashlib.sha256(b"rtsp://***@127.0.0.1/Zq8KEY").hexdigest()[:8]
    legacy_directory = tmp_path / f"bio_vision/memory/a/rtsp-127-0-0-1-Zq8KEY-{digest}"
    legacy_directory.mkdir(parents=True)
    (legacy_directory / "memory.json").write_text("stored")
    directory = resolve_default_memory_directory("/a", "rtsp://me:secret@127.0.0.1/Zq8KEY")
    assert (directory / "memory.json").read_text() == "stored"
    assert "Zq8KEY" not in str(directory)
    assert directory != resolve_default_memory_directory(
        "/a", "rtsp://me:secret@127.0.0.1/otherKEY"
    )


def test_external_detections_replace_the_classifier(observer):
    node, labels = observer.node, ("person", "cup")
    node.create_publisher(LabelInfo, "labels", LATCHED_QOS).publish(labels_to_msg(labels))
    info = node.create_publisher(CameraInfo, "camera_info", 1)
    detections = node.create_publisher(Detection2DArray, "detections", 10)
    cup = Observations.from_boxes([[100, 100, 160, 200]], [[0, 0.95]], (640, 480))

    def publish_frame():
        header = Header(stamp=node.get_clock().now().to_msg())
        info.publish(CameraInfo(width=640, height=480))
        detections.publish(observations_to_msg(cup, labels, header))

    node.create_timer(0.05, publish_frame)
    messages = observer.collect_messages(Detection2DArray, "tracks")
    observer.launch_graph("only:=itc,tracker")
    observer.wait_until(lambda: messages and messages[-1].detections)
    (track,) = msg_to_tracks(messages[-1])
    assert track.label == "cup"
    assert track.box == pytest.approx((100, 100, 60, 100), abs=2)


@pytest.mark.parametrize(
    ("arguments", "is_following"),
    [
        ({}, True),
        ({"web": "true", "namespace": "front", "memory": "none", "config": ""}, True),
        ({"gaze": "false"}, False),
        ({"source": "/dev/video0", "mount": "/dev/video0"}, False),
        ({"trajectory_topic": "/head_controller/joint_trajectory"}, False),
        ({"without": "camera"}, False),
        ({"config": str(ROOT / "config/vap.yaml")}, False),
    ],
)
def test_only_a_launch_of_the_plain_simulator_follows_unasked(arguments, is_following):
    settings = load_graph_settings("vap", plan_launch("vap", arguments).options)
    assert (settings.gaze, settings.task) == (is_following, "person" * is_following)
    included_options = plan_launch("vap", arguments, is_included=True).options
    assert not load_graph_settings("vap", included_options).gaze


def test_listed_settings_show_their_real_defaults():
    for name, (default, _) in LISTED_SETTINGS["vap"].items():
        assert VapSettings(**{name: default}).model_dump() == VapSettings().model_dump()


def test_web_node_runs_only_on_request():
    arguments = {"composed": "false", "only": "itc"}
    assert plan_launch("vap", arguments).executables == ["itc_node"]
    assert plan_launch("vap", arguments | {"web": "true"}).executables == ["itc_node", "web_node"]
    assert "web_node" not in plan_launch("vap", {"composed": "false"}).executables


def test_included_launch_ignores_unknown_arguments():
    options = plan_launch("vap", {"robot": "r2", "loop": "true"}, is_included=True).options
    assert load_graph_settings("vap", options).loop


@pytest.mark.parametrize("variable", PROFILE_VARIABLES)
def test_user_dds_profile_takes_precedence(monkeypatch, variable):
    for name in PROFILE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    assert get_dds_environment(has_external_images=False)
    monkeypatch.setenv(variable, "theirs.xml")
    assert not get_dds_environment(has_external_images=False)


def test_the_generated_reference_is_current():
    for path, text in generate_documents().items():
        assert (ROOT / path).read_text() == text, "run `make reference`"


def test_the_example_configuration_holds_the_defaults(tmp_path):
    lines = generate_documents()["config/vap.yaml"].splitlines()
    uncommented = [line[2:] for line in lines if line.split(":")[0][2:] in VapSettings.model_fields]
    (tmp_path / "all.yaml").write_text("\n".join(uncommented))
    loaded = load_setting_group(VapSettings, tmp_path / "all.yaml", {})
    assert loaded.model_fields_set == set(VapSettings.model_fields)
    assert loaded.model_dump() == VapSettings().model_dump()
    assert load_setting_group(VapSettings, ROOT / "config/vap.yaml", {}) == VapSettings()


@pytest.mark.parametrize("is_composed", [True, False])
def test_sighup_ends_the_launch_as_sigterm_does(observer, is_composed):
    observer.launch_graph("only:=itc,depth", f"composed:={is_composed}")
    for node in ("itc", "depth"):
        observer.wait_for_status(node, lambda _: True)
    children = psutil.Process(observer.process.pid).children()
    observer.process.send_signal(signal.SIGHUP)
    assert observer.wait_for_exit() == 0
    assert not any(child.is_running() for child in children)


def test_launch_under_nohup_survives_sighup(observer):
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    observer.launch_graph("only:=depth")
    signal.signal(signal.SIGHUP, previous_handler)
    observer.wait_for_status("depth", lambda _: True)
    observer.process.send_signal(signal.SIGHUP)
    for _ in range(2):
        observer.wait_for_status("depth", lambda _: True)
    assert observer.process.poll() is None


def test_rviz_gets_the_users_qt_environment(observer, tmp_path, monkeypatch):
    dump, rviz = tmp_path / "environment", tmp_path / "rviz2"
    rviz.write_text(f"#!/bin/sh\nenv > {dump}.tmp && mv {dump}.tmp {dump}\n")
    rviz.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("QT_QPA_FONTDIR", "/own/fonts")
    monkeypatch.delenv("QT_QPA_PLATFORM_PLUGIN_PATH", raising=False)
    observer.launch_graph("only:=depth", "rviz:=true")
    observer.wait_until(dump.exists)
    assert "QT_QPA_FONTDIR=/own/fonts\n" in dump.read_text()
    assert "QT_QPA_PLATFORM_PLUGIN_PATH" not in dump.read_text()


def test_password_in_a_ros_parameter_is_never_published(observer, request):
    events = observer.collect_messages(ParameterEvent, "/parameter_events")
    request.addfinalizer((closed_port := socket.socket()).close)
    closed_port.bind(("127.0.0.1", 0))
    host = f"127.0.0.1:{closed_port.getsockname()[1]}"
    address = f"rtsp://me:hunter2@{host}/cam"
    command = [
        sys.executable,
        "-m",
        "bio_vision.nodes.launch.entry_point",
        "camera_node",
        "--ros-args",
    ]
    command += ["-r", f"__ns:=/{observer.namespace}", "-p", f"source:={address}"]
    with (observer.directory / "log").open("w") as log:
        observer.process = subprocess.Popen(command, stderr=log)
    (source,) = observer.call_service(
        GetParameters, "camera/get_parameters", names=["source"]
    ).values
    assert source.string_value == f"rtsp://***@{host}/cam"
    assert "hunter2" not in str(events)
