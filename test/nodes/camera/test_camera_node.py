"""The camera node, on the simulated mount and on external camera topics."""

import array
import itertools
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
from builtin_interfaces.msg import Duration, Time
from rclpy.qos import qos_profile_sensor_data
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, JointState
from tf2_msgs.msg import TFMessage
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint
from vision_msgs.msg import Detection2DArray

from bio_vision.cameras import open_source
from bio_vision.nodes.conversions.detections import msg_to_tracks
from bio_vision.nodes.conversions.images import msg_to_image
from test.nodes.fakes import CAMERA_ONLY

EXTERNAL_CAMERA_SCRIPT = """
import sys, time, rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image

rclpy.init()
qos = qos_profile_sensor_data if sys.argv[2] == "best_effort" else 5
publisher = rclpy.create_node("external_camera").create_publisher(Image, sys.argv[1], qos)
image = Image(height=720, width=1280, step=3840, encoding="rgb8")
image.data.frombytes(bytes(720 * 3840))
while rclpy.ok():
    image.header.stamp.sec += 1
    publisher.publish(image)
    time.sleep(0.1)
"""


def test_mount_follows_trajectory_and_tf_predicts_the_image_shift(observer):
    images = observer.collect_messages(Image, "image_raw", 10)
    infos = observer.collect_messages(CameraInfo, "camera_info")
    states = observer.collect_messages(JointState, "joint_states")
    transforms = observer.collect_messages(TFMessage, "/tf")
    trajectory_publisher = observer.node.create_publisher(JointTrajectory, "joint_trajectory", 1)
    observer.launch_graph(*CAMERA_ONLY)
    observer.wait_until(lambda: images and infos and states and transforms)
    observer.wait_until(trajectory_publisher.get_subscription_count)
    initial_image = msg_to_image(images[-1])

    names = [f"{observer.namespace}_{joint}" for joint in ("zoom", "tilt", "pan")]
    points = [
        JointTrajectoryPoint(
            positions=[1.0, 0.0, -0.1], time_from_start=Duration(nanosec=200_000_000)
        ),
        JointTrajectoryPoint(
            positions=[1.0, 0.05, 0.1], time_from_start=Duration(nanosec=500_000_000)
        ),
    ]
    trajectory_publisher.publish(JointTrajectory(joint_names=names, points=points))
    observer.wait_until(lambda: np.allclose(states[-1].position, [0.1, 0.05, 1]))
    assert states[-1].name == names[::-1]
    # Servo lag cuts the corner at the first point.
    assert -0.1 < min(state.position[0] for state in states) < -0.06
    del images[:], transforms[:]
    observer.wait_until(lambda: len(images) > 12 and len(transforms) > 12)

    frame, rotation = f"{observer.namespace}_base", Rotation.identity()
    for transform in transforms[-1].transforms:
        assert transform.header.frame_id == frame
        quaternion = transform.transform.rotation
        frame = transform.child_frame_id
        rotation = rotation * Rotation.from_quat(
            [quaternion.x, quaternion.y, quaternion.z, quaternion.w]
        )
    assert frame == images[-1].header.frame_id
    # A patch of the tower, above the people, who move.
    match = cv2.matchTemplate(
        msg_to_image(images[-1]), initial_image[60:110, 60:220], cv2.TM_CCOEFF_NORMED
    )
    shift = np.subtract(cv2.minMaxLoc(match)[3], (60, 60))
    intrinsics = infos[-1].k.reshape(3, 3)
    ray = Rotation.from_quat([-0.5, 0.5, -0.5, 0.5]).apply(
        np.linalg.solve(intrinsics, [140, 85, 1])
    )
    projected = intrinsics @ rotation.inv().apply(ray)
    expected_shift = projected[:2] / projected[2] - [140, 85]
    assert np.abs(expected_shift).min() > 20
    assert shift == pytest.approx(expected_shift, abs=4)


def test_the_first_frame_waits_for_a_subscriber(observer):
    observer.launch_graph("lockstep:=true", "wait_for_subscribers:=image_raw", *CAMERA_ONLY)
    observer.wait_until(lambda: "waiting for a subscriber to image_raw" in observer.log)
    images = observer.collect_messages(
        Image, "image_raw", 1
    )  # Volatile, and no second frame will come.
    observer.wait_until(lambda: images)
    assert images[0].header.stamp == Time()


@pytest.mark.parametrize("reliability", ["reliable", "best_effort"])
def test_large_images_arrive_from_a_publisher_with_no_dds_profile(observer, reliability):
    from bio_vision.nodes.runtime.dds import PROFILE_VARIABLES, get_dds_environment

    with pytest.MonkeyPatch.context() as patch:
        for name in PROFILE_VARIABLES:
            patch.delenv(name, raising=False)
        default_environment = dict(os.environ)
        profile = get_dds_environment(has_external_images=True)
    if reliability == "best_effort" and "udp" not in str(profile):
        pytest.skip("net.core.rmem_max is under 4 MB")
    topic = f"/{observer.namespace}/usb/image"
    republished = observer.collect_messages(Image, "image_raw", 10)
    observer.launch_graph(f"source:=topic:{topic}", *CAMERA_ONLY)
    command = [sys.executable, "-c", EXTERNAL_CAMERA_SCRIPT, topic, reliability]

    def has_ten_consecutive_frames():
        numbers = [image.header.stamp.sec for image in republished[-10:]]
        return len(numbers) == 10 and numbers[-1] - numbers[0] == 9

    with subprocess.Popen(command, env=default_environment) as camera:
        try:
            observer.wait_until(has_ten_consecutive_frames)
        finally:
            camera.terminate()
    assert (republished[-1].width, republished[-1].height) == (1280, 720)


def test_unstamped_compressed_images_give_tracks_and_corrupt_ones_a_warning(observer, data):
    with open_source(str(data / "video" / "TUD-Campus" / "video.mp4")) as source:
        jpeg = cv2.imencode(".jpg", next(iter(source)).image)[1].tobytes()
    # A still image, so that detections that a busy machine delivers late still apply.
    frames = itertools.cycle([b"broken"] * 10 + [jpeg] * 70)
    node, topic = observer.node, f"/{observer.namespace}/usb/image"
    camera = node.create_publisher(CompressedImage, f"{topic}/compressed", qos_profile_sensor_data)

    def publish_frame():
        if camera.get_subscription_count():
            camera.publish(CompressedImage(format="jpeg", data=array.array("B", next(frames))))

    node.create_timer(0.04, publish_frame)
    tracks = observer.collect_messages(Detection2DArray, "tracks")
    annotated = observer.collect_messages(Image, "image_annotated", 2)
    observer.launch_graph(f"source:=topic:{topic}", "scene_model:=")
    observer.wait_until(lambda: annotated and tracks and len(msg_to_tracks(tracks[-1])) >= 3)
    observer.wait_until(lambda: "cannot be decoded" in observer.log)
    assert "person" in {track.label for message in tracks for track in msg_to_tracks(message)}
    assert "Traceback" not in observer.log
