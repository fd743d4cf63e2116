"""The rotations between a pan-tilt mount's base and its camera's optical frame."""

from scipy.spatial.transform import Rotation

from bio_vision.cameras.mount import Pose

OPTICAL_ROTATION = Rotation.from_quat([-0.5, 0.5, -0.5, 0.5])
"""An optical frame (z forward, y down) in its body frame (x forward, z up)."""


def compute_link_rotations(pose: Pose, has_swapped_axes: bool) -> tuple[Rotation, ...]:
    """Return each link's rotation in its parent: two joints, then the optical frame."""
    joints = Rotation.from_euler("z", pose.pan_rad), Rotation.from_euler("y", pose.tilt_rad)
    return *(reversed(joints) if has_swapped_axes else joints), OPTICAL_ROTATION


def compute_camera_rotation(pose: Pose, has_swapped_axes: bool) -> Rotation:
    """Return the rotation of the optical frame in the base frame."""
    first_joint, second_joint, optical = compute_link_rotations(pose, has_swapped_axes)
    return first_joint * second_joint * optical
