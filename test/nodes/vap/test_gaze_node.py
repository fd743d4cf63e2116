"""The gaze node, and mounts as ROS sees them."""

import math
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from builtin_interfaces.msg import Time
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, JointState
from std_msgs.msg import String
from std_srvs.srv import SetBool
from trajectory_msgs.msg import JointTrajectory
from vision_msgs.msg import Detection2DArray

from bio_vision.cameras.mount import Pose
from bio_vision.core.installed import find_shared_file
from bio_vision.gaze.sightings import compute_bearings
from bio_vision.nodes.conversions.detections import msg_to_tracks
from bio_vision.nodes.conversions.transforms import build_mount_transforms
from bio_vision.nodes.runtime.topics import LATCHED_QOS
from test.mounts.test_protocols import DEVICE_FACTORIES, PASSWORD
from test.nodes.fakes import CAMERA_ONLY, make_trajectory


def test_gaze_follows_on_request_and_yields_to_user_trajectories(observer):
    tracks = observer.collect_messages(Detection2DArray, "tracks")
    states = observer.collect_messages(JointState, "joint_states")
    gaze_states = observer.collect_messages(String, "gaze/state", LATCHED_QOS)
    trajectory_publisher = observer.node.create_publisher(JointTrajectory, "joint_trajectory", 1)
    observer.launch_graph("lockstep:=true", "scene_model:=", "learn:=false", "override_s:=600")

    def get_cup_tracks():
        return [
            track
            for message in tracks[-1:]
            for track in msg_to_tracks(message)
            if track.label == "cup"
        ]

    observer.wait_until(
        lambda: get_cup_tracks() and len(tracks) > 5 and len(states) > 5 and gaze_states
    )
    assert not np.any([state.position[:2] for state in states])
    assert observer.run_command("follow", "99999")[::2] == (
        2,
        "bio-vision: no object has the id 99999\n",
    )
    assert observer.run_command("follow", "cup")[0] == 0
    observer.wait_until(lambda: gaze_states[-1].data.startswith("following"))
    observer.wait_until(lambda: states[-1].position[0] < -0.3)

    cup_state = gaze_states[-1].data
    assert observer.set_parameters("tracker", task="person").successful
    observer.wait_until(
        lambda: gaze_states[-1].data != cup_state and gaze_states[-1].data.startswith("following")
    )

    def is_overridden():
        """Resends the trajectory, since the subscribers may not have matched its publisher."""
        if len(states) > sent_at_counts[-1] + 30:
            sent_at_counts.append(len(states))
            trajectory_publisher.publish(make_trajectory(observer, pan=0.1, tilt=0.0, zoom=1.0))
        return gaze_states[-1].data == "overridden" and np.allclose(
            states[-1].position[:2], [0.1, 0]
        )

    sent_at_counts = [-math.inf]
    observer.wait_until(is_overridden)
    assert observer.call_service(SetBool, "gaze/enable", data=False).success
    observer.wait_until(lambda: gaze_states[-1].data == "off")


def test_network_mount_executes_trajectories_and_camera_info_follows_zoom(observer):
    device = DEVICE_FACTORIES["onvif generic"](None)
    states = observer.collect_messages(JointState, "joint_states")
    infos = observer.collect_messages(CameraInfo, "camera_info")
    trajectory_publisher = observer.node.create_publisher(JointTrajectory, "joint_trajectory", 1)
    driver = observer.node.create_publisher(CameraInfo, "usb/camera_info", 1)
    frames = iter(device.camera)
    lens = CameraInfo(k=[500.0, 0, 320, 0, 500, 240, 0, 0, 1])
    observer.node.create_timer(0.1, lambda: (next(frames), driver.publish(lens)))
    source = f"source:=topic:/{observer.namespace}/usb/image"
    observer.launch_graph(source, f"mount:={device.address}", "mount_zoom:=4", *CAMERA_ONLY)
    observer.wait_until(
        lambda: len(states) > 5 and infos and trajectory_publisher.get_subscription_count()
    )
    assert device.speeds == []

    trajectory_publisher.publish(make_trajectory(observer, pan=0.2, zoom=2.0))
    observer.wait_until(lambda: np.allclose(states[-1].position, [0.2, 0, 2]))
    observer.wait_until(lambda: infos[-1].k[0] == pytest.approx(1000))
    device.close()
    observer.wait_until(lambda: "cannot reach onvif://" in observer.log)
    assert PASSWORD not in observer.log
    assert observer.interrupt_and_wait() == 0


def test_calibration_uses_configured_topics_and_joint_names(observer, tmp_path):
    config = tmp_path / "robot.yaml"
    config.write_text("pan_joint: neck\ntilt_joint: nod\ntrajectory_topic: head/command\n")
    observer.launch_graph(f"config:={config}", *CAMERA_ONLY)
    arguments = "topic:image_raw", "--mount", "joints", "--config", str(config)
    status, stdout, stderr = observer.run_command("calibrate", *arguments)
    assert status == 0, stderr
    calibration = yaml.safe_load(stdout)
    assert calibration["field_of_view"] == pytest.approx(
        2 * math.degrees(math.atan(320 / 560)), rel=0.05
    )
    assert (calibration["pan_scale"], calibration["tilt_scale"]) == pytest.approx((1, 1), rel=0.05)


def test_urdf_matches_the_published_transforms():
    pose = Pose(0.4, -0.2)
    joints = ElementTree.parse(find_shared_file("sim/urdf/head.urdf")).findall("joint")
    links = build_mount_transforms("/bio_vision", pose, Time()).transforms
    for joint, link, angle in zip(joints, links, (*pose[:2], None), strict=True):
        assert joint.find("parent").get("link") == link.header.frame_id
        assert joint.find("child").get("link") == link.child_frame_id
        if angle is None:
            expected_rotation = Rotation.from_euler(
                "xyz", np.double(joint.find("origin").get("rpy").split())
            )
        else:
            expected_rotation = Rotation.from_rotvec(
                angle * np.double(joint.find("axis").get("xyz").split())
            )
        published = [getattr(link.transform.rotation, axis) for axis in "xyzw"]
        assert expected_rotation.approx_equal(Rotation.from_quat(published), atol=1e-5)


@pytest.mark.parametrize("has_swapped_axes", [False, True])
def test_tf_and_the_gaze_agree_on_where_a_pixel_points(has_swapped_axes):
    def get_direction(pose, ray):
        links = build_mount_transforms("/", pose, Time(), has_swapped_axes).transforms
        for link in reversed(links):
            ray = Rotation.from_quat([getattr(link.transform.rotation, a) for a in "xyzw"]).apply(
                ray
            )
        return ray / np.linalg.norm(ray)

    pose = Pose(0.5, -0.4)
    (bearing,) = compute_bearings(np.array([[0.3, 0.2]]), pose, has_swapped_axes)
    expected = get_direction(pose, (0.3, 0.2, 1))
    assert get_direction(Pose(*bearing), (0, 0, 1)) == pytest.approx(expected)
