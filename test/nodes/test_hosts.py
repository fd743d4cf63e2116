"""The camera and its mount on one host, and the other nodes on another."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory
from vision_msgs.msg import Detection2DArray

from bio_vision.nodes.runtime.dds import init_ros
from test.nodes.conftest import Observer
from test.nodes.fakes import (
    CAMERA_ONLY,
    FAKE_DETECTOR_ARGUMENTS,
    make_trajectory,
    start_fake_detector,
)
from test.nodes.hosts import create_host_pair

ROBOT_PID_VARIABLE = "BIO_VISION_TEST_ROBOT"


@pytest.mark.skipif(
    not all(map(shutil.which, ("ip", "nsenter", "unshare"))), reason="needs iproute2 and util-linux"
)
def test_tracks_and_mount_recover_after_link_outage(tmp_path):
    """Creates the hosts, then reruns itself on the server host."""
    if ROBOT_PID_VARIABLE in os.environ:
        with init_ros(), closing(Observer(tmp_path, None, "robot")) as observer:
            return run_server_checks(observer, os.environ[ROBOT_PID_VARIABLE])
    # Discovery may use the whole subnet, since that is only the two hosts.
    environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "ROS_STATIC_PEERS": ""}
    with create_host_pair(tmp_path) as (robot, server):
        launch_arguments = "bio_vision", "launch", "vap", "namespace:=robot", "compressed:=true"
        robot.start_process(sys.executable, "-m", *launch_arguments, *CAMERA_ONLY, env=environment)
        pytest_arguments = "pytest", "-q", __file__, f"--basetemp={tmp_path / 'server'}"
        environment[ROBOT_PID_VARIABLE] = str(robot.pid)
        assert (
            server.start_process(sys.executable, "-m", *pytest_arguments, env=environment).wait()
            == 0
        )


def run_server_checks(observer, robot_pid):
    link_command = ["nsenter", "--target", robot_pid, "--net", "ip", "link", "set", "veth0"]
    start_fake_detector(observer)
    tracks = observer.collect_messages(Detection2DArray, "tracks", 1)
    states = observer.collect_messages(JointState, "joint_states", 1)
    trajectory_publisher = observer.node.create_publisher(JointTrajectory, "joint_trajectory", 1)
    observer.launch_graph(
        "without:=camera,context,learner", "compressed:=true", *FAKE_DETECTOR_ARGUMENTS
    )

    def check_tracking_and_mount(pan_rad):
        tracks.clear()
        observer.wait_until(lambda: tracks and tracks[-1].detections)
        publish_trajectory = partial(
            trajectory_publisher.publish,
            make_trajectory(observer, 0.2, pan=pan_rad, tilt=0.0, zoom=1.0),
        )
        timer = observer.node.create_timer(0.5, publish_trajectory)
        observer.wait_until(lambda: states and np.isclose(states[-1].position[0], pan_rad))
        timer.cancel()

    check_tracking_and_mount(0.1)
    assert observer.node.count_subscribers("image_raw") == 0
    subprocess.run([*link_command, "down"], check=True)
    observer.wait_for_status("attention", lambda status: status.level == DiagnosticStatus.ERROR)
    subprocess.run([*link_command, "up"], check=True)
    check_tracking_and_mount(-0.1)
    assert observer.interrupt_and_wait() == 0 and "Traceback" not in observer.log
