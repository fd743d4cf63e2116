"""The depth node over DDS, with a fake camera, tracker and /tf."""

from itertools import count

import cv2
import numpy as np
import pytest
from geometry_msgs.msg import TransformStamped
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray, LabelInfo
from visualization_msgs.msg import Marker, MarkerArray

from bio_vision.core.records import TrackTable
from bio_vision.mounts.kinematics import OPTICAL_ROTATION
from bio_vision.nodes.arrays import record_to_msg
from bio_vision.nodes.conversions.detections import labels_to_msg
from bio_vision.nodes.conversions.stamps import seconds_to_stamp
from bio_vision.nodes.conversions.transforms import build_transform
from bio_vision.nodes.runtime.topics import INTERNAL_QOS, LATCHED_QOS
from bio_vision.nodes.vap.stage import TRACK_TABLE


def make_track_table():
    boxes = [[40, 14, 56, 34], [4, 14, 20, 34]]
    scores = np.full((2, 1), 0.9)
    return TrackTable.from_columns(
        scores, (64, 48), track_id=[7, 8], is_confirmed=True, boxes=boxes
    )


def make_depth_message(message_type, millimetres, encoding, header):
    if message_type is Image:
        size = {"height": 48, "width": 64, "step": 128}
        return Image(header=header, data=millimetres.tobytes(), encoding=encoding, **size)
    png = cv2.imencode(".png", millimetres)[1].tobytes() if encoding == "16UC1" else b""
    return message_type(
        header=header, format=f"{encoding}; compressedDepth png", data=bytes(12) + png
    )


@pytest.mark.parametrize(
    ("message_type", "topic"), [(Image, "range"), (CompressedImage, "range/compressedDepth")]
)
def test_tracks_are_in_metres_and_use_the_fixed_frame_once_tf_has_it(observer, message_type, topic):
    tracks = observer.collect_messages(Detection3DArray, "tracks_3d")
    markers = observer.collect_messages(MarkerArray, "markers_3d")
    create_publisher = observer.node.create_publisher
    optical_frame = f"{observer.namespace}_optical"
    labels = create_publisher(LabelInfo, "labels", LATCHED_QOS)
    info = create_publisher(CameraInfo, "camera_info", 1)
    track_tables = create_publisher(Image, "_internal/object_files", INTERNAL_QOS)
    depths = create_publisher(message_type, topic, 1)
    static_tf = create_publisher(TFMessage, "/tf_static", LATCHED_QOS)
    labels.publish(labels_to_msg(("person",)))
    millimetres = np.full((48, 64), 8000, "<u2")
    millimetres[14:34, 40:56], millimetres[14:34, 4:20] = 2000, 0
    encoding, stamps = ["bgr8"], count(1)

    def publish_frame():
        header = Header(stamp=seconds_to_stamp(next(stamps) / 10), frame_id=optical_frame)
        info.publish(CameraInfo(header=header, k=[64, 0, 31.5, 0, 64, 23.5, 0, 0, 1]))
        depths.publish(make_depth_message(message_type, millimetres, encoding[0], header))
        track_tables.publish(record_to_msg(make_track_table(), header))

    def wait_for_position(frame):
        observer.wait_until(
            lambda: tracks and tracks[-1].header.frame_id == frame and tracks[-1].detections
        )
        (detection,) = tracks[-1].detections  # The other one has no depth.
        assert (detection.id, detection.results[0].hypothesis.class_id) == ("7", "person")
        assert (detection.bbox.size.x, detection.bbox.size.y) == pytest.approx((0.5, 0.625))
        position = detection.bbox.center.position
        return position.x, position.y, position.z

    observer.node.create_timer(0.1, publish_frame)
    observer.launch_graph("only:=depth", f"depth_topic:={topic}")
    observer.wait_until(lambda: tracks and "tracks_3d is empty" in observer.log)
    assert not any(message.detections for message in tracks)

    encoding[0] = "16UC1"
    assert wait_for_position(optical_frame) == pytest.approx((0.5, 0, 2))

    transform = build_transform("map", optical_frame, OPTICAL_ROTATION, seconds_to_stamp(0))
    transform.transform.translation.z = 1.0
    static_tf.publish(TFMessage(transforms=[transform]))
    assert wait_for_position("map") == pytest.approx((2, -0.5, 1))
    observer.wait_until(lambda: markers and markers[-1].markers[-1].header.frame_id == "map")
    _, box, caption = markers[-1].markers
    assert (box.type, caption.text) == (Marker.CUBE, "#7 person")
    assert box.pose.position.x == pytest.approx(2)


def test_unaligned_depth_is_refused_until_it_can_be_registered(observer):
    """The depth camera has half the focal length, and sits 0.25 m right of the color camera."""
    tracks = observer.collect_messages(Detection3DArray, "tracks_3d")
    create_publisher = observer.node.create_publisher
    create_publisher(LabelInfo, "labels", LATCHED_QOS).publish(labels_to_msg(("person",)))
    color_info, depth_info = (
        create_publisher(CameraInfo, f"{n}camera_info", 1) for n in ("", "ir/")
    )
    track_tables = create_publisher(Image, TRACK_TABLE.topic, INTERNAL_QOS)
    depths = create_publisher(Image, "ir/depth", 1)
    millimetres = np.full((48, 64), 9000, "<u2")
    millimetres[19:29, 32:40] = 2000
    stamps, depth_infos = count(1), []

    def publish_frame():
        header = Header(stamp=seconds_to_stamp(next(stamps) / 10), frame_id="color")
        color_info.publish(CameraInfo(k=[64, 0, 31.5, 0, 64, 23.5, 0, 0, 1]))
        for info in depth_infos:
            depth_info.publish(info)
        depth_header = Header(stamp=header.stamp, frame_id="ir")
        depths.publish(make_depth_message(Image, millimetres, "16UC1", depth_header))
        track_tables.publish(record_to_msg(make_track_table(), header))

    observer.node.create_timer(0.1, publish_frame)
    observer.launch_graph("only:=depth", "depth_topic:=ir/depth", "fixed_frame:=color")
    observer.wait_for_status(
        "depth", lambda status: "/tf" in status.message and "aligned_depth" in status.message
    )
    transform = TransformStamped(header=Header(frame_id="color"), child_frame_id="ir")
    transform.transform.translation.x = 0.25
    create_publisher(TFMessage, "/tf_static", LATCHED_QOS).publish(
        TFMessage(transforms=[transform])
    )
    observer.wait_for_status("depth", lambda status: "ir/camera_info" in status.message)
    assert tracks and not any(message.detections for message in tracks)

    depth_infos.append(CameraInfo(k=[32, 0, 31.5, 0, 32, 23.5, 0, 0, 1]))
    observer.wait_until(lambda: tracks[-1].detections)
    position = tracks[-1].detections[0].bbox.center.position
    assert (position.x, position.y, position.z) == pytest.approx((0.5, 0, 2))
