"""Builds the camera's transforms for /tf and /tf_static."""

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Quaternion, TransformStamped
from scipy.spatial.transform import Rotation
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from bio_vision.cameras.mount import Pose
from bio_vision.cameras.rotation import get_roll_matrix
from bio_vision.mounts.kinematics import OPTICAL_ROTATION, compute_link_rotations
from bio_vision.nodes.names import add_namespace_prefix

BASE_FRAME = "base"
"""The mount's base, with x forward and z up."""
ROTATED_FRAME = "camera_rotated_optical"
"""The optical frame of another node's images after `rotate`."""
VIEW_FRAME = "view"
"""RViz's fixed frame, with x forward and z up. It is a leaf, so it fits into any tf tree."""


def build_transform(parent: str, child: str, rotation: Rotation, stamp: Time) -> TransformStamped:
    transform = TransformStamped(header=Header(stamp=stamp, frame_id=parent), child_frame_id=child)
    x, y, z, w = rotation.as_quat().tolist()
    transform.transform.rotation = Quaternion(x=x, y=y, z=z, w=w)
    return transform


def build_mount_transforms(
    namespace: str, pose: Pose, stamp: Time, has_swapped_axes: bool = False
) -> TFMessage:
    """The chain from the mount's base to the optical frame."""
    rotations = compute_link_rotations(pose, has_swapped_axes)
    frames = [
        add_namespace_prefix(namespace, n)
        for n in (BASE_FRAME, "pan_link", "camera", "camera_optical")
    ]
    links = zip(frames, frames[1:], rotations, strict=False)
    return TFMessage(transforms=[build_transform(*link, stamp) for link in links])


def build_base_view_transforms(namespace: str) -> TFMessage:
    """The view frame of a mount that publishes /tf. It stays still while the camera turns."""
    base = add_namespace_prefix(namespace, BASE_FRAME)
    view = add_namespace_prefix(namespace, VIEW_FRAME)
    return TFMessage(transforms=[build_transform(base, view, Rotation.identity(), Time())])


def build_optical_view_transforms(namespace: str, frame: str, rotation_deg: int = 0) -> TFMessage:
    """The view frame below the optical frame `frame`, through ROTATED_FRAME if it is rotated."""
    transforms = []
    if rotation_deg:
        roll = Rotation.from_matrix(get_roll_matrix(rotation_deg)).inv()
        transforms.append(
            build_transform(frame, add_namespace_prefix(namespace, ROTATED_FRAME), roll, Time())
        )
        frame = transforms[0].child_frame_id
    view = build_transform(
        frame, add_namespace_prefix(namespace, VIEW_FRAME), OPTICAL_ROTATION.inv(), Time()
    )
    return TFMessage(transforms=[*transforms, view])
