"""Both loops in the real Gazebo. `make test-gazebo` installs it and runs these."""

import gzip
import os
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest
from geometry_msgs.msg import PointStamped, PoseStamped, Vector3Stamped
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.parameter import Parameter
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image, JointState
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Classification, Detection2DArray

from bio_vision.asm3d.datasets import load_dataset
from bio_vision.cameras import open_source
from bio_vision.core.errors import InputError
from bio_vision.core.installed import find_shared_file
from bio_vision.mounts.kinematics import OPTICAL_ROTATION
from bio_vision.nodes.conversions.detections import msg_to_tracks
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.runtime.topics import LATCHED_QOS
from bio_vision.sim.cube.objects import Body, make_test_cube
from bio_vision.sim.cube.orbit import compute_angle_between, direction_to_pose, pose_to_position
from bio_vision.sim.gazebo.client import HOME_VARIABLE
from bio_vision.sim.gazebo.following import LEADER_SPEED_M_S, WALK_DURATION_S
from bio_vision.sim.gazebo.rover import RATE_HZ
from bio_vision.sim.renderer import open_renderer

needs_gazebo = pytest.mark.skipif(HOME_VARIABLE not in os.environ, reason="make test-gazebo")


def list_child_processes(observer):
    children = psutil.Process(observer.process.pid).children(recursive=True)
    assert any("gazebo/server.py" in " ".join(child.cmdline()) for child in children)
    return children


def wait_for_processes(processes):
    def is_running(process):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 60
    while any(map(is_running, processes)) and time.monotonic() < deadline:
        time.sleep(0.1)
    return not any(map(is_running, processes))


@contextmanager
def run_python(*arguments):
    with subprocess.Popen([sys.executable, *map(str, arguments)]) as process:
        try:
            yield
        finally:
            process.terminate()  # A background shell job inherits an ignored SIGINT.


def get_xyz(vector):
    return np.array([vector.x, vector.y, vector.z])


def get_figure_offsets(tf_message):
    """Returns the true (2, 2) forward and left offsets of the leader and the crosser."""
    camera, *figures = (link.transform for link in tf_message.transforms)
    rotation = Rotation.from_quat([*get_xyz(camera.rotation), camera.rotation.w])
    offsets = [get_xyz(figure.translation) - get_xyz(camera.translation) for figure in figures]
    return (OPTICAL_ROTATION * rotation.inv()).apply(offsets)[:, :2]


def test_missing_gazebo_error_names_the_make_target(monkeypatch, tmp_path):
    monkeypatch.setenv(HOME_VARIABLE, str(tmp_path))
    with pytest.raises(InputError, match="make gazebo"):
        open_source("gazebo")


@needs_gazebo
def test_graph_follows_a_crossing_person_and_leaves_no_process(observer):
    tracks = observer.collect_messages(Detection2DArray, "tracks")
    states = observer.collect_messages(JointState, "joint_states")
    source = f"source:=gazebo:{find_shared_file('sim/worlds/crossing.sdf')}"
    observer.launch_graph(source, "gaze:=true", "task:=person", "lockstep:=true", "scene_model:=")
    observer.wait_until(lambda: tracks and states and stamp_to_seconds(states[-1].header.stamp) > 3)
    assert np.degrees(states[-1].position[0]) == pytest.approx(60, abs=8)
    assert (
        len({t.id for message in tracks for t in msg_to_tracks(message) if t.label == "person"})
        == 1
    )
    children = list_child_processes(observer)
    assert observer.interrupt_and_wait() == 0
    assert not any(child.is_running() for child in children)


@needs_gazebo
def test_example_follower_stays_with_its_person_while_another_crosses(observer):
    tracks = observer.collect_messages(Detection2DArray, "tracks")
    positions = observer.collect_messages(PointStamped, "target/position")
    velocities = observer.collect_messages(Vector3Stamped, "target/velocity")
    transforms = observer.collect_messages(TFMessage, "/tf")
    observer.launch_graph(
        *("without:=camera", "source:=rover", "lockstep:=true", "depth_topic:=depth/image"),
        "scene_model:=",
    )
    namespace = f"/{observer.namespace}"
    example = Path(__file__).parents[2] / "examples/follow_person.py"
    remapping = f"bio_vision/target/position:={namespace}/target/position"
    with (
        run_python("-m", "bio_vision.nodes.rover", "--ros-args", "-r", f"__ns:={namespace}"),
        run_python(example, "--ros-args", "-r", remapping, "-p", "use_sim_time:=true"),
    ):
        observer.wait_until(lambda: tracks and tracks[-1].detections)
        person = max(msg_to_tracks(tracks[-1]), key=lambda track: track.box[3])
        request = [Parameter("id", value=person.id).to_parameter_msg()]
        response = observer.call_service(SetParametersAtomically, "gaze/follow", parameters=request)
        assert response.result.successful
        observer.wait_until(lambda: positions)
        observer.wait_for_messages(transforms, len(transforms) + int(RATE_HZ * WALK_DURATION_S) + 9)

    offsets = {
        stamp_to_seconds(message.transforms[0].header.stamp): get_figure_offsets(message)
        for message in transforms
    }
    leader, crosser = np.stack(list(offsets.values()), 1)
    is_between = (crosser[:, 0] > 0) & (crosser[:, 0] < leader[:, 0]) & (abs(crosser[:, 1]) < 0.3)
    errors_m = np.array(
        [
            np.linalg.norm(offsets[stamp] - get_xyz(message.point)[:2], axis=1)
            for message in positions
            if (stamp := stamp_to_seconds(message.header.stamp)) in offsets
        ]
    )
    figures = {
        "max_distance_m": np.linalg.norm(leader, axis=1).max(),
        "crossing_count": np.diff(is_between).sum() / 2,
        "position_count": len(errors_m),
        "wrong_figure_count": errors_m.argmin(1).sum(),
        "median_error_m": np.median(errors_m[:, 0]),
        "median_speed_m_s": np.median([message.vector.x for message in velocities]),
    }
    print(figures)
    assert figures["crossing_count"] == 2
    assert figures["max_distance_m"] < 3
    assert figures["wrong_figure_count"] == 0
    assert figures["median_error_m"] < 0.1
    assert figures["median_speed_m_s"] == pytest.approx(LEADER_SPEED_M_S, abs=0.15)


@needs_gazebo
def test_gazebo_exits_when_the_launch_is_killed(observer):
    images = observer.collect_messages(Image, "image_raw", 1)
    without = "without:=attention,classifier,context,itc,tracker,learner"
    observer.launch_graph("source:=gazebo", without, "wait_for_tracks:=false")
    observer.wait_until(lambda: images)
    children = list_child_processes(observer)
    observer.process.kill()
    assert wait_for_processes(children)


@needs_gazebo
def test_invalid_world_gives_a_one_line_error(tmp_path):
    (tmp_path / "broken.sdf").write_text("<sdf version='1.9'><world")
    expected_error = pytest.raises(InputError, match=r"^Gazebo has stopped: [^\n]+$")
    with open_source(f"gazebo:{tmp_path}/broken.sdf") as camera, expected_error:
        next(iter(camera))


@needs_gazebo
@pytest.mark.parametrize("body", [Body("cube", 6), Body("cylinder", 4)])
def test_gazebo_views_match_opengl_up_to_lighting(body):
    rng = np.random.default_rng(0)
    faces = rng.integers(256, size=(3, body.faces, 4, 4, 3), dtype=np.uint8).repeat(2, 0)
    faces = faces.repeat(7, 2).repeat(7, 3)
    camera_positions = pose_to_position(body.sample_poses((6,), rng))
    views = []
    for sim in ("gazebo", "opengl"):
        with closing(open_renderer(sim, 3, body)) as renderer:
            views.append(renderer.render(faces, camera_positions))
    for gazebo_view, opengl_view in zip(*views, strict=True):
        assert (gazebo_view.any(2) != opengl_view.any(2)).mean() < 0.01
        assert np.corrcoef(gazebo_view[opengl_view > 0], opengl_view[opengl_view > 0])[0, 1] > 0.8


@needs_gazebo
@pytest.mark.parametrize("faces", [4, 6])
def test_the_search_finds_the_digit_on_a_cube_and_leaves_no_process(observer, tmp_path, faces):
    digits = np.zeros((10, 28, 28), np.uint8)
    labels = np.uint8([7, 2, 3, 4, 5, 6, 0, 8, 9, 1])
    for image, label in zip(digits, labels, strict=True):
        cv2.putText(image, str(label), (6, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 255, 2, cv2.LINE_AA)
    (tmp_path / "mnist").mkdir()
    for prefix in ("train", "t10k"):
        for message_type, array in (("images-idx3", digits), ("labels-idx1", labels)):
            idx = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            path = tmp_path / f"mnist/{prefix}-{message_type}-ubyte.gz"
            path.write_bytes(gzip.compress(idx + array.tobytes()))
    results = observer.collect_messages(Classification, "search_result", LATCHED_QOS)
    poses = observer.collect_messages(PoseStamped, "face_pose", LATCHED_QOS)
    task = f"data:={tmp_path}", f"faces:={faces}", "cube:=1"
    observer.launch_graph("sim:=gazebo", *task, "move_timeout_s:=300", graph="asm3d")
    observer.wait_until(lambda: results)
    assert results[0].results[0].class_id == "2"
    observer.wait_until(lambda: poses)
    position = poses[0].pose.position
    cube = make_test_cube(load_dataset("mnist", tmp_path).test, Body(faces=faces), 1, seed=0)
    assert (
        compute_angle_between(
            direction_to_pose(np.array([position.x, position.y, position.z])), cube.target_rad[0]
        )
        < 0.5
    )
    children = list_child_processes(observer)
    assert observer.interrupt_and_wait() == 0
    assert not any(child.is_running() for child in children)
