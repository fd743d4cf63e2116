"""Publishes the topics under `target/`: the gaze node's in 2D, and the depth node's in 3D."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from geometry_msgs.msg import Point, PointStamped, Vector3, Vector3Stamped
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header, String
from vision_msgs.msg import Detection2DArray

from bio_vision.core.arrays import Array
from bio_vision.core.records import TrackTable, select_rows
from bio_vision.depth.motion_filter import MotionFilter
from bio_vision.depth.placing import Track3D
from bio_vision.depth.synchronizer import QUEUE_SIZE
from bio_vision.depth.transforms import RigidTransform
from bio_vision.gaze.controller import Gaze
from bio_vision.gaze.target_report import TargetState
from bio_vision.nodes.arrays import record_of, record_to_msg
from bio_vision.nodes.conversions.detections import tracks_to_msg
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.runtime.base_node import GraphNode
from bio_vision.nodes.runtime.subscriptions import subscribe_while
from bio_vision.nodes.runtime.topics import LATCHED_QOS, has_subscribers

TARGET_TOPIC = "_internal/target"


@dataclass(frozen=True)
class TargetRecord:
    track_id: Array
    camera_quaternion: Array
    """The optical frame in the frame of the message's header."""


class DepthFrame(NamedTuple):
    stamp: float
    tracks: Sequence[Track3D]
    transform: RigidTransform
    """From the optical frame to the fixed frame."""


class TargetPublisher:
    def __init__(self, node: GraphNode, frame_id: str) -> None:
        """`frame_id` names the mount's base frame."""
        self._frame_id, self._state = frame_id, ""
        self._state_publisher = node.advertise(String, "target/state", LATCHED_QOS)
        self._detection_publisher = node.advertise(Detection2DArray, "target/detection")
        self._bearing_publisher = node.advertise(Vector3Stamped, "target/bearing")
        self._record_publisher = node.advertise(ImageMessage, TARGET_TOPIC)
        node.deactivate_callbacks.append(lambda: self._publish_state(TargetState.NONE))

    def _publish_state(self, state: TargetState) -> None:
        if state != self._state:
            self._state = state
            self._state_publisher.publish(String(data=state.value))

    def publish_empty(self, state: TargetState, image_header: Header) -> None:
        self._publish_state(state)
        if has_subscribers(self._detection_publisher):
            self._detection_publisher.publish(Detection2DArray(header=image_header))

    def publish_target(self, gaze: Gaze, tracks: TrackTable, image_header: Header) -> None:
        """Publishes the target of `gaze`, whose last update was with `tracks`."""
        if (report := gaze.target_report) is None:
            self.publish_empty(gaze.target_state, image_header)
            return
        self._publish_state(gaze.target_state)
        header = Header(stamp=image_header.stamp, frame_id=self._frame_id)
        if has_subscribers(self._detection_publisher):
            row = select_rows(tracks, tracks.track_id == report.track.id)
            self._detection_publisher.publish(tracks_to_msg(row, gaze.labels, image_header))
        if has_subscribers(self._bearing_publisher):
            self._bearing_publisher.publish(_vector_to_msg(report.direction, header))
        if has_subscribers(self._record_publisher):
            record = TargetRecord(np.array(report.track.id), report.camera_rotation.as_quat())
            self._record_publisher.publish(record_to_msg(record, header))


class TargetMotionPublisher:
    """Joins the gaze's target with the 3D tracks of the same stamp. Either may arrive first."""

    def __init__(self, node: GraphNode) -> None:
        self._position_publisher = node.advertise(PointStamped, "target/position")
        self._velocity_publisher = node.advertise(Vector3Stamped, "target/velocity")
        self._targets: deque[ImageMessage] = deque(maxlen=QUEUE_SIZE)
        self._frames: deque[DepthFrame] = deque(maxlen=QUEUE_SIZE)
        self._filter = MotionFilter()
        self._filter_key: tuple[int, str] | None = None
        """The track id and the frame that the filter's state refers to."""
        subscribe_while(node, self.has_subscribers, ImageMessage, TARGET_TOPIC, self._on_target)

    def has_subscribers(self) -> bool:
        return any(map(has_subscribers, (self._position_publisher, self._velocity_publisher)))

    def add_frame(self, frame: DepthFrame) -> None:
        self._frames.append(frame)
        self._publish_matches()

    def _on_target(self, message: ImageMessage) -> None:
        self._targets.append(message)
        self._publish_matches()

    def _publish_matches(self) -> None:
        for message in list(self._targets):
            stamp = stamp_to_seconds(message.header.stamp)
            if any(frame.stamp == stamp for frame in self._frames):
                # Both queues are in order, so the entries before a match have none.
                while self._targets.popleft() is not message:
                    pass
                while (frame := self._frames.popleft()).stamp != stamp:
                    pass
                self._publish_motion(message, frame)

    def _publish_motion(self, message: ImageMessage, frame: DepthFrame) -> None:
        if (target := record_of(TargetRecord, message)) is None:
            return
        track_id, header = int(target.track_id), message.header
        camera_rotation, to_fixed = Rotation.from_quat(target.camera_quaternion), frame.transform
        if to_fixed.is_static:  # /tf lacks the mount's motion, which the gaze has measured.
            to_fixed = RigidTransform(header.frame_id, np.zeros(3), camera_rotation)
        if self._filter_key != (track_id, to_fixed.frame):
            self._filter, self._filter_key = MotionFilter(), (track_id, to_fixed.frame)
        measurement, range_m = None, 0.0
        for track_3d in frame.tracks:
            if track_3d.track.id == track_id:
                measurement = to_fixed(track_3d.position)
                range_m = float(np.linalg.norm(track_3d.position))
        if (estimate := self._filter.update(frame.stamp, measurement, range_m)) is None:
            return
        position, velocity = estimate
        fixed_to_base = camera_rotation * to_fixed.rotation.inv()
        self._velocity_publisher.publish(_vector_to_msg(fixed_to_base.apply(velocity), header))
        x, y, z = fixed_to_base.apply(position - to_fixed.translation).tolist()
        self._position_publisher.publish(PointStamped(header=header, point=Point(x=x, y=y, z=z)))


def _vector_to_msg(vector: Array, header: Header) -> Vector3Stamped:
    x, y, z = vector.tolist()
    return Vector3Stamped(header=header, vector=Vector3(x=x, y=y, z=z))
