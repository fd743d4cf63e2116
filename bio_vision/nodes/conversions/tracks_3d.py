"""Conversions from 3D tracks to Detection3DArray messages and RViz markers."""

from collections.abc import Sequence

from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from std_msgs.msg import Header
from vision_msgs.msg import (
    Detection3D,
    Detection3DArray,
    ObjectHypothesis,
    ObjectHypothesisWithPose,
)
from visualization_msgs.msg import Marker, MarkerArray

from bio_vision.depth.placing import Track3D
from bio_vision.depth.transforms import RigidTransform
from bio_vision.nodes.conversions.markers import build_caption_marker, build_track_marker

MIN_MARKER_SIZE_M = 0.05


def tracks_3d_to_msg(
    tracks: Sequence[Track3D], transform: RigidTransform, image_header: Header
) -> Detection3DArray:
    header = Header(stamp=image_header.stamp, frame_id=transform.frame)
    x, y, z, w = transform.rotation.as_quat().tolist()
    orientation = Quaternion(x=x, y=y, z=z, w=w)
    detections = []
    for track_3d in tracks:
        x, y, z = transform(track_3d.position).tolist()
        hypothesis = ObjectHypothesis(class_id=track_3d.track.label, score=track_3d.track.score)
        result = ObjectHypothesisWithPose(hypothesis=hypothesis)
        detection = Detection3D(header=header, results=[result], id=str(track_3d.track.id))
        detection.bbox.center = Pose(position=Point(x=x, y=y, z=z), orientation=orientation)
        result.pose.pose = detection.bbox.center
        x, y, z = track_3d.size.tolist()
        detection.bbox.size = Vector3(x=x, y=y, z=z)
        detections.append(detection)
    return Detection3DArray(header=header, detections=detections)


def tracks_3d_to_markers(tracks: Sequence[Track3D], message: Detection3DArray) -> MarkerArray:
    markers = [Marker(header=message.header, action=Marker.DELETEALL)]
    for track_3d, detection in zip(tracks, message.detections, strict=True):
        box = build_track_marker(track_3d.track, message.header, ns="boxes", type=Marker.CUBE)
        box.pose, box.color.a = detection.bbox.center, 0.4
        box.scale.x, box.scale.y, box.scale.z = track_3d.size.clip(MIN_MARKER_SIZE_M).tolist()
        markers += [box, build_caption_marker(track_3d.track, message.header, box.pose.position)]
    return MarkerArray(markers=markers)
