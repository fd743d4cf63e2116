"""The depth node: 2D tracks and a depth image to 3D tracks."""

from functools import cache, partial

from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo
from sensor_msgs.msg import Image as ImageMessage
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray, LabelInfo
from visualization_msgs.msg import MarkerArray

from bio_vision.core.errors import InputError
from bio_vision.depth.placing import Track3D, place
from bio_vision.depth.settings import DepthSettings
from bio_vision.depth.synchronizer import DepthSynchronizer
from bio_vision.depth.transforms import RigidTransform, TransformBuffer
from bio_vision.nodes.conversions.camera_info import REQUIRED_CALIBRATION, msg_to_intrinsics
from bio_vision.nodes.conversions.detections import msg_to_labels
from bio_vision.nodes.conversions.stamps import stamp_to_seconds
from bio_vision.nodes.conversions.tracks_3d import tracks_3d_to_markers, tracks_3d_to_msg
from bio_vision.nodes.runtime.base_node import GraphNode, NodeOptions
from bio_vision.nodes.runtime.image_input import AnyImage
from bio_vision.nodes.runtime.subscriptions import subscribe_while
from bio_vision.nodes.runtime.topics import INTERNAL_QOS, LATCHED_QOS, has_subscribers
from bio_vision.nodes.vap.depth_input import DepthInput
from bio_vision.nodes.vap.stage import TRACK_TABLE
from bio_vision.nodes.vap.target_publisher import DepthFrame, TargetMotionPublisher

TF_QOS = QoSProfile(depth=100)
TF_STATIC_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class DepthNode(GraphNode):
    def __init__(self, options: NodeOptions) -> None:
        super().__init__("depth", options, DepthSettings)
        self._topic = self.settings.depth_topic
        if not self._topic:
            return
        self._synchronizer: DepthSynchronizer[ImageMessage, AnyImage] = DepthSynchronizer()
        self._transforms = TransformBuffer()
        self._info: CameraInfo | None = None
        self._tracks_publisher = self.advertise(Detection3DArray, "tracks_3d")
        self._markers_publisher = self.advertise(MarkerArray, "markers_3d")
        self._target_publisher = TargetMotionPublisher(self)
        self.subscribe(LabelInfo, "labels", self._on_labels, LATCHED_QOS)
        self.subscribe(TFMessage, "/tf_static", partial(self._on_tf, True), TF_STATIC_QOS)
        for arguments in (
            (TFMessage, "/tf", partial(self._on_tf, False), TF_QOS),
            (CameraInfo, "camera_info", self._on_info, qos_profile_sensor_data),
            (ImageMessage, TRACK_TABLE.topic, self._on_track_table, INTERNAL_QOS),
        ):
            subscribe_while(self, self._has_subscribers, *arguments)
        self._depth_input = DepthInput(
            self, self._transforms, self._on_depth, self._has_subscribers
        )

    def _has_subscribers(self) -> bool:
        publishers = self._tracks_publisher, self._markers_publisher
        return any(map(has_subscribers, publishers)) or self._target_publisher.has_subscribers()

    def _on_labels(self, message: LabelInfo) -> None:
        self.labels = msg_to_labels(message)

    def _on_info(self, message: CameraInfo) -> None:
        self._info = message

    def _on_tf(self, is_static: bool, message: TFMessage) -> None:
        for transform in message.transforms:
            translation, rotation = transform.transform.translation, transform.transform.rotation
            position = translation.x, translation.y, translation.z
            pose = *position, rotation.x, rotation.y, rotation.z, rotation.w
            stamp = stamp_to_seconds(transform.header.stamp)
            self._transforms.set_transform(
                transform.header.frame_id, transform.child_frame_id, stamp, pose, is_static
            )
        self._publish_ready()

    def _on_depth(self, message: AnyImage) -> None:
        self._synchronizer.add_depth(stamp_to_seconds(message.header.stamp), message)
        self._publish_ready()

    def _on_track_table(self, message: ImageMessage) -> None:
        if self.labels:
            self._synchronizer.add_tracks(stamp_to_seconds(message.header.stamp), message)
            self._publish_ready()

    def _lookup_transform(self, frame: str, stamp: float) -> RigidTransform:
        if transform := self._transforms.lookup_transform(frame, stamp, self.settings.fixed_frame):
            return transform
        self.warn(f"/tf has no transform from {frame!r} to {self.settings.fixed_frame!r}")
        return RigidTransform.identity(frame)

    def _publish_ready(self) -> None:
        lookup_cached = cache(self._lookup_transform)

        def get_transform(record: ImageMessage) -> RigidTransform:
            return lookup_cached(record.header.frame_id, stamp_to_seconds(record.header.stamp))

        for record, depth in self._synchronizer.pop_ready(
            lambda message: get_transform(message).is_final
        ):
            try:
                tracks_3d = self._project_tracks(record, depth)
            except InputError as error:
                self.warn(f"tracks_3d is empty: {error}")
                tracks_3d = []
            stamp, transform = stamp_to_seconds(record.header.stamp), get_transform(record)
            self._target_publisher.add_frame(DepthFrame(stamp, tracks_3d, transform))
            message = tracks_3d_to_msg(tracks_3d, transform, record.header)
            self._tracks_publisher.publish(message)
            if has_subscribers(self._markers_publisher):
                self._markers_publisher.publish(tracks_3d_to_markers(tracks_3d, message))

    def _project_tracks(self, record: ImageMessage, depth: AnyImage | None) -> list[Track3D]:
        if depth is None:
            raise InputError(f"{self._topic} has no image with a stamp near the color image's")
        track_table = TRACK_TABLE.decode(record)
        # Without tracks there is no image size.
        if track_table is None or not (tracks := track_table.to_tracks(self.labels)):
            return []
        width, height = map(int, track_table.image_size)
        lens = self._info and msg_to_intrinsics(self._info, self.settings.source, (width, height))
        if lens is None:
            raise InputError(f"the color image needs a camera_info with {REQUIRED_CALIBRATION}")
        depth_m = self._depth_input.align_depth(depth, record.header, lens, (width, height))
        return place(tracks, depth_m, lens, (width, height))
