"""The gaze and the simulated mount, by joint_trajectory_controller's default rules."""

import math
from itertools import count

import numpy as np
import pytest
from action_msgs.msg import GoalStatus, GoalStatusArray
from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Header, String
from trajectory_msgs.msg import JointTrajectory
from vision_msgs.msg import LabelInfo

from bio_vision.core.errors import InputError
from bio_vision.nodes.arrays import record_to_msg
from bio_vision.nodes.conversions.detections import labels_to_msg
from bio_vision.nodes.conversions.stamps import seconds_to_stamp, stamp_to_seconds
from bio_vision.nodes.conversions.trajectories import check_trajectory_complete
from bio_vision.nodes.runtime.topics import INTERNAL_QOS, LATCHED_QOS
from bio_vision.nodes.vap.stage import TRACK_TABLE
from test.gaze.conftest import LABELS, GazeSimulation
from test.mounts.test_protocols import FakeViscaCamera
from test.nodes.fakes import CAMERA_ONLY, make_trajectory

JOINTS = ["lift", "tilt", "pan"]
FRAME_PERIOD_S, SERVO_LAG_S = 1 / 30, 0.1
TARGET_DEG = 20


class FakeRobot:
    """A pan-tilt mount on a lift joint, under one controller, with a person at TARGET_DEG."""

    def __init__(self, observer, person_speed_deg_s=0):
        node = observer.node
        node.declare_parameter("joints", JOINTS)
        node.create_publisher(LabelInfo, "labels", LATCHED_QOS).publish(labels_to_msg(LABELS))
        self._states = node.create_publisher(JointState, "joint_states", 1)
        self._tracks = node.create_publisher(Image, TRACK_TABLE.topic, INTERNAL_QOS)
        node.create_subscription(JointTrajectory, "head/joint_trajectory", self._on_trajectory, 1)
        node.create_timer(FRAME_PERIOD_S, self._publish_frame)
        self._scene = GazeSimulation(
            lambda time_s, _: (1, "person", 0.99, TARGET_DEG + person_speed_deg_s * (time_s % 0.5))
        )
        self._frame_indices = count(1)
        self.is_powered, self.stamp_s = False, 0.0
        self.positions = np.array([0.4, 0.0, 0.0])
        self._times_s, self._setpoints = np.zeros(1), np.array([self.positions])
        self.accepted_count = 0

    def _on_trajectory(self, message):
        try:
            check_trajectory_complete(message, JOINTS)
        except InputError:
            return
        self.accepted_count += 1
        columns = [list(message.joint_names).index(name) for name in JOINTS]
        points = [np.take(point.positions, columns) for point in message.points]
        self._setpoints = np.array([self.positions, *points])
        self._times_s = np.array(
            [0, *(stamp_to_seconds(point.time_from_start) for point in message.points)]
        )

    def _publish_frame(self):
        for _ in range(4 * self.is_powered):
            self._times_s = self._times_s - FRAME_PERIOD_S / 4
            setpoint = np.array([np.interp(0, self._times_s, axis) for axis in self._setpoints.T])
            gain = 1 - math.exp(-FRAME_PERIOD_S / 4 / SERVO_LAG_S)
            self.positions = self.positions + gain * (setpoint - self.positions)
        self.stamp_s = stamp_s = next(self._frame_indices) * FRAME_PERIOD_S
        header = Header(stamp=seconds_to_stamp(stamp_s))
        self._states.publish(JointState(header=header, name=JOINTS, position=self.positions))
        pose = self._scene.mount.pose()._replace(pan_rad=self.positions[2])
        self._tracks.publish(record_to_msg(self._scene.build_tracks(stamp_s, pose), header))


def collect_gaze_states(observer, robot, duration_s, *arguments):
    """Returns the gaze's states during `duration_s` of the robot's frames."""
    states = observer.collect_messages(String, "gaze/state", LATCHED_QOS)
    observer.launch_graph(
        "only:=gaze", "gaze:=true", "pan_joint:=pan", "tilt_joint:=tilt", *arguments
    )
    observer.wait_until(lambda: states and not states[-1].data.startswith(("starting", "waiting")))
    end_s = robot.stamp_s + duration_s
    observer.wait_until(lambda: robot.stamp_s > end_s)
    return {state.data for state in states}


def test_paused_simulator_is_not_reported_as_a_stall(observer):
    states = collect_gaze_states(observer, FakeRobot(observer), 3, "source:=sim", "task:=person")
    assert "following 1" in states and "stalled" not in states


@pytest.mark.parametrize(("arguments", "is_followed"), [((), True), (["task:=tea tin"], False)])
def test_moving_object_is_not_followed_while_the_task_is_unknown(observer, arguments, is_followed):
    robot = FakeRobot(observer, person_speed_deg_s=10)
    assert ("following 1" in collect_gaze_states(observer, robot, 1, *arguments)) == is_followed


def test_gaze_drives_a_controller_with_an_extra_joint_and_reports_a_stall(observer):
    robot = FakeRobot(observer)
    states = observer.collect_messages(String, "gaze/state", LATCHED_QOS)
    status_topic = "head/follow_joint_trajectory/_action/status"
    action_status = observer.node.create_publisher(GoalStatusArray, status_topic, LATCHED_QOS)
    observer.launch_graph(
        *("only:=gaze", "source:=topic:usb", "mount:=joints", "gaze:=true", "task:=person"),
        *("pan_joint:=pan", "tilt_joint:=tilt", "trajectory_topic:=head/joint_trajectory"),
        "override_s:=0.5",
    )
    status = observer.wait_for_status("gaze", lambda status: "does not move" in status.message)
    assert status.level == DiagnosticStatus.WARN
    observer.wait_until(lambda: states and states[-1].data == "stalled" and robot.accepted_count)

    robot.is_powered = True
    observer.wait_until(
        lambda: math.degrees(robot.positions[2]) == pytest.approx(TARGET_DEG, abs=1)
    )
    assert robot.positions[0] == pytest.approx(0.4)
    assert states[-1].data == "following 1"

    for goal_status, expected_state in (
        (GoalStatus.STATUS_EXECUTING, "overridden"),
        (GoalStatus.STATUS_SUCCEEDED, "following 1"),
    ):
        action_status.publish(GoalStatusArray(status_list=[GoalStatus(status=goal_status)]))
        observer.wait_until(lambda expected=expected_state: states[-1].data == expected)


def test_simulated_mount_rejects_partial_and_empty_trajectories(observer):
    states = observer.collect_messages(JointState, "joint_states")
    trajectory_publisher = observer.node.create_publisher(JointTrajectory, "joint_trajectory", 1)
    observer.launch_graph(*CAMERA_ONLY)
    observer.wait_until(lambda: states and trajectory_publisher.get_subscription_count())
    complete = make_trajectory(observer, pan=0.0, tilt=0.1, zoom=1.0)
    for message, cause in (
        (make_trajectory(observer, pan=0.3), "expected all of"),
        (JointTrajectory(joint_names=complete.joint_names), "no points"),
    ):
        trajectory_publisher.publish(message)
        observer.wait_for_status("camera", lambda status, cause=cause: cause in status.message)
    trajectory_publisher.publish(complete)
    observer.wait_until(lambda: np.allclose(states[-1].position, [0, 0.1, 1]))
    assert not any(state.position[0] for state in states)


def test_visca_trajectory_survives_a_full_buffer_and_a_dead_motor_is_reported(observer):
    device = FakeViscaCamera()
    device.command_slots, frames = [], iter(device.camera)
    states = observer.collect_messages(JointState, "joint_states")
    trajectory_publisher = observer.node.create_publisher(JointTrajectory, "joint_trajectory", 1)
    motor = observer.node.create_timer(0.1, lambda: next(frames))
    observer.launch_graph(
        "source:=topic:usb", f"mount:={device.address}", "mount_zoom:=4", *CAMERA_ONLY
    )
    observer.wait_until(lambda: states and trajectory_publisher.get_subscription_count())
    trajectory_publisher.publish(make_trajectory(observer, pan=0.2, zoom=2.0))
    observer.wait_until(lambda: np.allclose(states[-1].position, [0.2, 0, 2], atol=0.002))
    assert device.rejected_count

    motor.cancel()
    trajectory_publisher.publish(make_trajectory(observer, pan=-0.2))
    observer.wait_for_status("camera", lambda status: "does not move" in status.message)
    device.close()
