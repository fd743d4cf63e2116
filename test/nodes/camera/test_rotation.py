"""`rotate` on another node's camera: images, camera_info, /tf and depth agree."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray, LabelInfo

from bio_vision.nodes.arrays import record_to_msg
from bio_vision.nodes.conversions.detections import labels_to_msg
from bio_vision.nodes.conversions.images import image_to_msg, msg_to_image
from bio_vision.nodes.conversions.stamps import seconds_to_stamp
from bio_vision.nodes.runtime.topics import INTERNAL_QOS, LATCHED_QOS
from bio_vision.nodes.vap.stage import TRACK_TABLE
from test.nodes.vap.test_depth_node import make_depth_message, make_track_table


@pytest.mark.parametrize(("rotate", "has_depth_info"), [(90, True), (180, False), (270, False)])
def test_object_keeps_its_position_in_the_drivers_frame(observer, rotate, has_depth_info):
    create_publisher = observer.node.create_publisher
    create_publisher(LabelInfo, "labels", LATCHED_QOS).publish(labels_to_msg(("person",)))
    color = create_publisher(Image, "rgb/image", 1)
    depth = create_publisher(Image, "aligned/image", 1)
    infos = [create_publisher(CameraInfo, f"{n}/camera_info", 1) for n in ("rgb", "aligned")]
    tracks = create_publisher(Image, TRACK_TABLE.topic, INTERNAL_QOS)
    image, millimetres = np.zeros((48, 64, 3), np.uint8), np.full((48, 64), 8000, "<u2")
    image[4:24, 40:56], millimetres[4:24, 40:56] = 255, 2000
    frame_indices = count(1)

    def publish_frame():
        header = Header(stamp=seconds_to_stamp(next(frame_indices) / 10), frame_id="optical")
        for info in infos[: 1 + has_depth_info]:
            matrix = [64, 0, 27.5, 0, 80, 23.5, 0, 0, 1]
            info.publish(CameraInfo(header=header, width=64, height=48, k=matrix))
        color.publish(image_to_msg(image, header))
        depth.publish(make_depth_message(Image, millimetres, "16UC1", header))

    def track_bright_box(message):
        rotated = msg_to_image(message)
        assert np.array_equal(rotated, np.rot90(image, -rotate // 90))
        pixels = np.argwhere(rotated[..., 0])[:, ::-1]
        boxes = np.array([[*pixels.min(0), *pixels.max(0) + 1], [0, 0, 2, 2]], np.float32)
        table = replace(make_track_table(), boxes=boxes, image_size=np.array(rotated.shape[1::-1]))
        tracks.publish(record_to_msg(table, message.header))

    observer.node.create_timer(0.1, publish_frame)
    observer.node.create_subscription(Image, "image_raw", track_bright_box, 1)
    results = observer.collect_messages(Detection3DArray, "tracks_3d")
    static = observer.collect_messages(TFMessage, "/tf_static", LATCHED_QOS)
    observer.launch_graph(
        *("only:=camera,depth", "source:=topic:rgb/image", "depth_topic:=aligned/image"),
        f"rotate:={rotate}",
    )
    observer.wait_until(lambda: static and results and results[-1].detections)
    position = results[-1].detections[0].bbox.center.position
    assert results[-1].header.frame_id == "optical"
    assert (position.x, position.y, position.z) == pytest.approx((0.625, -0.25, 2))

    # RViz's saved view looks along x of the fixed frame, with z up.
    _, view = static[-1].transforms
    assert view.child_frame_id == f"{observer.namespace}_view"
    assert view.header.frame_id == f"{observer.namespace}_camera_rotated_optical"
    rotation = Rotation.from_quat([getattr(view.transform.rotation, axis) for axis in "xyzw"])
    assert rotation.apply([(1, 0, 0), (0, 0, 1)]) == pytest.approx(
        np.array([(0, 0, 1), (0, -1, 0)])
    )


def test_rotate_is_refused_where_camera_info_is_the_drivers(observer):
    observer.launch_graph("only:=camera", "source:=topic:image_raw", "rotate:=180")
    assert observer.wait_for_exit() == 2
    assert "another namespace" in observer.log
