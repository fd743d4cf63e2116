"""The search through the ROS graph, against the simulator node."""

import json
import os
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import Image, JointState
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory
from vision_msgs.msg import Classification
from visualization_msgs.msg import MarkerArray

from bio_vision.asm3d.datasets import load_dataset
from bio_vision.asm3d.evaluation.evaluator import Evaluator
from bio_vision.asm3d.evaluation.metrics import Outcome
from bio_vision.asm3d.model.weights import load_weights
from bio_vision.asm3d.recipe import Task
from bio_vision.core.errors import InputError
from bio_vision.nodes.asm3d.active_camera_node import HALT_DURATION_S
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.launch.entry_point import load_graph_settings
from bio_vision.nodes.launch.plan import plan_launch
from bio_vision.nodes.runtime.topics import LATCHED_QOS
from bio_vision.sim.cube.objects import Body
from bio_vision.sim.cube.opengl_renderer import CubeRenderer
from bio_vision.sim.cube.orbit import (
    clip_elevation,
    compute_angle_between,
    direction_to_pose,
    pose_to_position,
)

SEARCH_COUNT = int(os.environ.get("BIO_VISION_SEARCHES", 10))
FAST_ARGUMENTS = ("orbit_speed:=5000", "rate_hz:=100", "settle_s:=0.001")


def launch_search(observer, data, *arguments):
    observer.launch_graph(f"data:={data}", *arguments, graph="asm3d")
    return observer.collect_messages(Classification, "search_result", LATCHED_QOS)


@pytest.mark.parametrize(("policy", "faces"), [("paper", 4), ("saccade", 4), ("saccade", 6)])
def test_graph_matches_offline_search_and_stops_at_the_face(observer, data, policy, faces):
    results = launch_search(observer, data, *FAST_ARGUMENTS, f"policy:={policy}", f"faces:={faces}")
    poses = observer.collect_messages(PoseStamped, "face_pose", LATCHED_QOS)
    joint_states = observer.collect_messages(JointState, "orbit/joint_states", 1)
    network, race = load_weights(Task("mnist", policy, Body(faces=faces)))
    with closing(CubeRenderer(1, network.recipe.body)) as renderer:
        trace = Evaluator(network, renderer).search_split(
            load_dataset("mnist", data).test, SEARCH_COUNT, race
        )
    offline = Outcome(trace, race)
    for cube_index in range(SEARCH_COUNT):
        if cube_index:
            assert (
                json.loads(observer.call_service(Trigger, "next_cube").message)["cube"]
                == cube_index
            )
            assert observer.call_service(Trigger, "search").success
        observer.wait_until(lambda: results)
        result = results.pop()
        if not offline.is_found[cube_index]:
            assert result.results[0].class_id == "not found"
            continue
        assert result.results[0].class_id == str(offline.predicted_label[cube_index])
        joint_states.clear()
        observer.wait_until(lambda: poses and len(joint_states) > 1)
        position = poses.pop().pose.position
        face_rad = trace.face_rad[cube_index, offline.view_count[cube_index] - 1]
        assert [position.x, position.y, position.z] == pytest.approx(
            pose_to_position(face_rad, 0.5), abs=0.02
        )
        camera_rad = np.array([*joint_states[-1].position, 0][:2])
        reported_rad = clip_elevation(
            direction_to_pose(np.array([position.x, position.y, position.z]))
        )
        assert compute_angle_between(camera_rad, reported_rad) < 0.01
    assert observer.interrupt_and_wait() == 0


def test_defect_free_part_gives_not_found_and_rviz_topics_are_published(observer, data):
    arguments = "dataset:=defects", "shape:=cylinder", "empty:=true", "autostart:=false"
    results = launch_search(observer, data, *FAST_ARGUMENTS, *arguments, "composed:=false")
    marker_lists = [
        observer.collect_messages(MarkerArray, name, LATCHED_QOS)
        for name in ("orbit/markers", "camera_path")
    ]
    glimpses = observer.collect_messages(Image, "glimpse")
    steps = observer.collect_messages(Classification, "search_step")
    observer.wait_until(lambda: all(marker_lists))
    while not (
        glimpses and steps
    ):  # A whole search may pass before the node has discovered this subscriber.
        result_count = len(results)
        assert result_count < 50
        observer.call_service(Trigger, "search")
        observer.wait_until(lambda result_count=result_count: len(results) > result_count)
    assert [hypothesis.class_id for hypothesis in results[0].results] == ["not found"]
    observer.wait_until(lambda: steps[-1].header == results[-1].header)
    assert steps[-1].results[0].class_id == "not found"
    assert (glimpses[0].height, glimpses[0].width) == (16, 48)
    assert len(marker_lists[0][0].markers[0].points) == 4 * 48 * 48


def test_cancel_stops_the_mount_and_allows_a_new_search(observer, data):
    results = launch_search(observer, data, "orbit_speed:=1", "empty:=true")
    joint_states = observer.collect_messages(JointState, "orbit/joint_states", 1)
    trajectories = observer.collect_messages(JointTrajectory, "orbit/joint_trajectory")
    observer.wait_until(lambda: joint_states and joint_states[-1].velocity[0])
    assert observer.call_service(Trigger, "cancel").success
    observer.wait_until(lambda: results and not joint_states[-1].velocity[0])
    assert not results[0].results
    assert not observer.call_service(Trigger, "cancel").success
    observer.call_service(Trigger, "search")
    observer.wait_until(lambda: joint_states[-1].velocity[0])
    trajectories.clear()
    assert observer.call_service(Trigger, "cancel").success
    # ros2_control refuses a trajectory without points, so the halt is a short move.
    observer.wait_until(
        lambda: (
            trajectories
            and stamp_to_seconds(trajectories[-1].points[0].time_from_start) == HALT_DURATION_S
        )
    )


def test_bad_input_error_names_the_cause(observer):
    launch_search(observer, "nowhere")
    assert observer.wait_for_exit() == 2
    assert "nowhere" in observer.log.splitlines()[-1]
    with pytest.raises(InputError, match="4 or 6"):
        load_graph_settings("asm3d", plan_launch("asm3d", {"faces": "5"}).options)
    with pytest.raises(InputError, match=r"none\.bin"):
        load_weights(Task("mnist", "saccade", Body()), Path("none.bin"))
