"""Conversions from the ASM-3D object and orbit camera to poses, transforms and markers."""

from collections.abc import Iterable

import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, TransformStamped, Vector3
from scipy.spatial.transform import Rotation
from std_msgs.msg import ColorRGBA, Header
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker

from bio_vision.core.arrays import Array
from bio_vision.sim.cube.objects import EDGE_LENGTH, Body
from bio_vision.sim.cube.orbit import ORBIT_RADIUS, compute_camera_axes, pose_to_position


def orbit_pose_to_msg(pose_rad: Array, radius: float) -> Pose:
    """Returns the pose at `radius` from the origin, with its x axis pointing outward."""
    (position,) = _positions_to_points(pose_to_position(pose_rad[None], radius))
    return Pose(position=position, orientation=_axes_to_quaternion(compute_camera_axes(pose_rad)))


def build_camera_transform(pose_rad: Array, header: Header, optical_frame: str) -> TFMessage:
    """Returns the transform of the optical frame: z toward the origin, y down."""
    transform = TransformStamped(header=header, child_frame_id=optical_frame)
    x, y, z = pose_to_position(pose_rad).tolist()
    back, right, up = compute_camera_axes(pose_rad)
    transform.transform.translation = Vector3(x=x, y=y, z=z)
    transform.transform.rotation = _axes_to_quaternion(np.array([right, -up, -back]))
    return TFMessage(transforms=[transform])


def build_cube_marker(faces: Array, body: Body, header: Header) -> Marker:
    """Builds one cube per texture pixel, since a textured marker would need a mesh file."""
    size = faces.shape[1]
    rows, columns = np.indices((size, size)).reshape(2, -1)
    centers = body.compute_surface_points((np.column_stack([columns, rows]) + 0.5) / size).reshape(
        -1, 3
    )
    colors = np.broadcast_to(faces, (*faces.shape[:-1], 3)).reshape(-1, 3) / 255
    return Marker(
        header=header,
        ns="cube",
        type=Marker.CUBE_LIST,
        scale=Vector3(x=EDGE_LENGTH / size, y=EDGE_LENGTH / size, z=EDGE_LENGTH / size),
        color=ColorRGBA(a=1.0),
        points=_positions_to_points(centers),
        colors=[ColorRGBA(r=r, g=g, b=b, a=1.0) for b, g, r in colors.tolist()],
    )


def build_path_marker(poses_rad: Iterable[Array], header: Header) -> Marker:
    return Marker(
        header=header,
        ns="path",
        type=Marker.SPHERE_LIST,
        scale=Vector3(x=ORBIT_RADIUS / 40, y=ORBIT_RADIUS / 40, z=ORBIT_RADIUS / 40),
        color=ColorRGBA(r=1.0, g=0.6, a=1.0),
        points=_positions_to_points(pose_to_position(np.array(list(poses_rad)))),
    )


def _axes_to_quaternion(xyz_axes: Array) -> Quaternion:
    x, y, z, w = Rotation.from_matrix(xyz_axes.T).as_quat().tolist()
    return Quaternion(x=x, y=y, z=z, w=w)


def _positions_to_points(positions: Array) -> list[Point]:
    return [Point(x=x, y=y, z=z) for x, y, z in positions.tolist()]
