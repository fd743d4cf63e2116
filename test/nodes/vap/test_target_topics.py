"""The topics under target/ over DDS, with a fake depth camera and tracker."""

import math
from itertools import count

import numpy as np
import psutil
import pytest
from geometry_msgs.msg import PointStamped, Vector3Stamped
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.parameter import Parameter
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import Header, String
from std_srvs.srv import SetBool
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, LabelInfo

from bio_vision.core.records import TrackTable
from bio_vision.mounts.kinematics import OPTICAL_ROTATION
from bio_vision.nodes.arrays import record_to_msg
from bio_vision.nodes.conversions.detections import labels_to_msg
from bio_vision.nodes.conversions.images import matrix_to_msg
from bio_vision.nodes.conversions.stamps import seconds_to_stamp
from bio_vision.nodes.conversions.transforms import build_transform
from bio_vision.nodes.runtime.topics import INTERNAL_QOS, LATCHED_QOS
from bio_vision.nodes.vap.stage import INDIVIDUALS, TRACK_TABLE
from bio_vision.vap.tracker.naming import Individuals


class FakeRobot:
    """Track 7 is 16 px right of the center of a 64x48 image, at 2 m. Track 8 is larger."""

    def __init__(self, observer):
        self._observer, self._frame_indices = observer, count(1)
        self.columns = {"track_id": [7, 8], "is_confirmed": True}
        self.focal_px = self.speed_m_s = self.pan_rad = 0.0
        create_publisher = observer.node.create_publisher
        create_publisher(LabelInfo, "labels", LATCHED_QOS).publish(labels_to_msg(("person",)))
        self._tables = create_publisher(Image, TRACK_TABLE.topic, INTERNAL_QOS)
        self._infos = create_publisher(CameraInfo, "camera_info", 1)
        self._depths = create_publisher(Image, "range", 1)
        self._joints = create_publisher(JointState, "joint_states", 1)
        self._transforms = create_publisher(TFMessage, "/tf", 10)
        self.states = observer.collect_messages(String, "target/state", LATCHED_QOS)
        observer.node.create_timer(0.05, self.publish_frame)

    def publish_frame(self):
        stamp = next(self._frame_indices) / 20
        header = Header(stamp=seconds_to_stamp(stamp), frame_id="optical")
        self._joints.publish(
            JointState(header=header, name=["pan", "tilt"], position=[self.pan_rad, 0])
        )
        if self.speed_m_s:
            transform = build_transform("odom", "optical", OPTICAL_ROTATION, header.stamp)
            transform.transform.translation.x = self.speed_m_s * stamp
            self._transforms.publish(TFMessage(transforms=[transform]))
        k = [self.focal_px, 0, 31.5, 0, self.focal_px, 23.5, 0, 0, 1]
        self._infos.publish(CameraInfo(header=header, k=k))
        depth_m = np.full((48, 64), 8.0)
        depth_m[14:34, 40:56] = 2
        self._depths.publish(matrix_to_msg(depth_m, header))
        boxes = [[40, 14, 56, 34], [4, 4, 24, 44]]
        table = TrackTable.from_columns(np.full((2, 1), 0.9), (64, 48), boxes=boxes, **self.columns)
        self._tables.publish(record_to_msg(table, header))

    def wait_for_state(self, state):
        self._observer.wait_until(lambda: self.states and self.states[-1].data == state)

    def request_follow(self, **values):
        parameters = [Parameter(key, value=values[key]).to_parameter_msg() for key in values]
        return self._observer.call_service(
            SetParametersAtomically, "gaze/follow", parameters=parameters
        ).result


def wait_for_vector(observer, messages, expected, field="vector"):
    def get_latest():
        return [getattr(getattr(each, field), axis) for each in messages[-1:] for axis in "xyz"]

    observer.wait_until(lambda: get_latest() == pytest.approx(expected, abs=0.01), get_latest)


def test_requested_target_is_published_without_a_mount_and_never_replaced(observer):
    robot = FakeRobot(observer)
    detections = observer.collect_messages(Detection2DArray, "target/detection")
    bearings = observer.collect_messages(Vector3Stamped, "target/bearing")
    gaze_states = observer.collect_messages(String, "gaze/state", LATCHED_QOS)
    observer.launch_graph(
        *("only:=gaze,depth", "composed:=false", "source:=topic:usb", "field_of_view:=90"),
        *("task:=person", "let_go_s:=0", "search_s:=600"),
    )
    robot.wait_for_state("none")
    assert "no mount" in robot.request_follow(id=7).reason
    robot.wait_for_state("tracked")
    wait_for_vector(observer, bearings, np.divide((2, -1, 0), math.sqrt(5)))
    assert bearings[-1].header.frame_id == f"{observer.namespace}_view"
    robot.focal_px = 16.0
    wait_for_vector(observer, bearings, np.divide((1, -1, 0), math.sqrt(2)))

    robot.columns["time_since_update_s"] = [0.2, 0]
    robot.wait_for_state("predicted")
    robot.columns["is_confirmed"] = [False, True]
    robot.wait_for_state("lost")
    observer.wait_until(lambda: gaze_states[-1].data == "searching for 7")
    observer.wait_until(lambda: not detections[-1].detections)

    children = psutil.Process(observer.process.pid).children()
    (process,) = (child for child in children if "gaze_node" in child.cmdline())
    process.kill()
    observer.wait_until(lambda: gaze_states[-1].data == "lost 7")
    robot.columns |= {"is_confirmed": True, "time_since_update_s": 0}
    robot.wait_for_state("tracked")
    assert {each.id for message in detections for each in message.detections} == {"7"}
    assert observer.call_service(SetBool, "gaze/enable", data=False).success
    robot.wait_for_state("none")


def test_name_is_followed_under_any_id_and_only_while_a_track_has_it(observer):
    robot = FakeRobot(observer)
    detections = observer.collect_messages(Detection2DArray, "target/detection")
    individuals = Individuals(np.array(["Owner", "guest"]), np.eye(2, dtype=np.float32))
    observer.node.create_publisher(Image, INDIVIDUALS.topic, INTERNAL_QOS).publish(
        record_to_msg(individuals, Header())
    )
    observer.launch_graph("only:=gaze", "source:=topic:usb", "task:=person")
    robot.wait_for_state("none")
    observer.wait_until(lambda: "Owner, guest" in robot.request_follow(name="ownr").reason)
    assert not robot.request_follow(name="owner", id=7).successful
    assert observer.run_command("follow", "owner")[0] == 0
    robot.wait_for_state("lost")
    for names, expected_ids in (["Owner", ""], ["7"]), (["", "guest"], []), (["", "Owner"], ["8"]):
        robot.columns["name"] = names
        observer.wait_until(
            lambda ids=expected_ids: detections and [d.id for d in detections[-1].detections] == ids
        )


def test_position_is_relative_to_the_base_and_velocity_to_the_fixed_frame(observer):
    robot = FakeRobot(observer)
    robot.focal_px, robot.pan_rad = 64.0, math.pi / 2
    positions = observer.collect_messages(PointStamped, "target/position")
    velocities = observer.collect_messages(Vector3Stamped, "target/velocity")
    observer.launch_graph(
        *("only:=gaze,depth", "source:=topic:usb", "depth_topic:=range"),
        *("mount:=joints", "pan_joint:=pan", "tilt_joint:=tilt"),
    )
    robot.wait_for_state("none")
    assert robot.request_follow(id=7).successful
    wait_for_vector(observer, positions, (0.5, 2, 0), "point")
    wait_for_vector(observer, velocities, (0, 0, 0))
    assert positions[-1].header.frame_id == f"{observer.namespace}_base"

    robot.speed_m_s, robot.pan_rad = 0.7, 0.0
    wait_for_vector(observer, velocities, (0.7, 0, 0))
    wait_for_vector(observer, positions, (2, -0.5, 0), "point")
