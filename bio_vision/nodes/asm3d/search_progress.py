"""Publishes a search's views and poses so far. They are latched, for a viewer that joins late."""

from collections.abc import Sequence

import cv2
import numpy as np
from builtin_interfaces.msg import Duration
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from bio_vision.core.arrays import Image
from bio_vision.nodes.conversions.images import image_to_msg
from bio_vision.nodes.conversions.stamps import seconds_to_stamp, stamp_to_seconds
from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.nodes.runtime.topics import LATCHED_QOS

THUMBNAIL_WIDTH_PX = 200


class SearchProgressPublisher:
    def __init__(self, node: GraphNode, joint_names: list[str]) -> None:
        self._joint_names = joint_names
        self._views_publisher = node.advertise(ImageMessage, "search_thumbnails", LATCHED_QOS)
        self._path_publisher = node.advertise(JointTrajectory, "search_path", LATCHED_QOS)
        self.reset()

    def reset(self) -> None:
        self._thumbnails: list[Image] = []
        self._points: list[JointTrajectoryPoint] = []

    def publish_view(self, image: Image, pose_rad: Sequence[float], header: Header) -> None:
        stamp_s = stamp_to_seconds(header.stamp)
        if not self._thumbnails:
            height = max(1, THUMBNAIL_WIDTH_PX * image.shape[0] // image.shape[1])
            self._start_s, self._size = stamp_s, (THUMBNAIL_WIDTH_PX, height)
        self._thumbnails.append(cv2.resize(image, self._size, interpolation=cv2.INTER_AREA))
        elapsed = seconds_to_stamp(stamp_s - self._start_s)
        self._points.append(
            JointTrajectoryPoint(
                positions=pose_rad[: len(self._joint_names)],
                time_from_start=Duration(sec=elapsed.sec, nanosec=elapsed.nanosec),
            )
        )
        self._views_publisher.publish(image_to_msg(np.stack(self._thumbnails), header))
        self._path_publisher.publish(
            JointTrajectory(header=header, joint_names=self._joint_names, points=self._points)
        )
