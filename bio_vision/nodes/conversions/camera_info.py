"""Conversions between camera intrinsics and sensor_msgs/CameraInfo."""

from copy import deepcopy

import numpy as np
from sensor_msgs.msg import CameraInfo, RegionOfInterest
from std_msgs.msg import Header

from bio_vision.cameras.rotation import get_roll_matrix
from bio_vision.core.arrays import Image
from bio_vision.core.lens import Lens

FISHEYE_MODELS = ("equidistant", "fisheye")
POLYNOMIAL_MODELS = ("plumb_bob", "rational_polynomial", "")
REQUIRED_CALIBRATION = (
    "a focal length and a plumb_bob, rational_polynomial or equidistant distortion model"
)
"""What `msg_to_intrinsics` needs, for error messages."""


def get_info_topic(image_topic: str) -> str:
    """Where image_transport publishes the camera_info of a resolved image topic."""
    raw_topic = image_topic.removesuffix("/compressed").removesuffix("/compressedDepth")
    return raw_topic.rpartition("/")[0] + "/camera_info"


def build_camera_info(image: Image, focal_px: float, header: Header) -> CameraInfo:
    """Builds a pinhole calibration. `focal_px` of 0 leaves the matrices zero: uncalibrated."""
    height, width = image.shape[:2]
    info = CameraInfo(header=header, height=height, width=width)
    if focal_px:
        x, y = (width - 1) / 2, (height - 1) / 2
        info.distortion_model, info.d = "plumb_bob", [0.0] * 5
        info.k[:] = [focal_px, 0, x, 0, focal_px, y, 0, 0, 1]
        info.r[:] = [1, 0, 0, 0, 1, 0, 0, 0, 1]
        info.p[:] = [focal_px, 0, x, 0, 0, focal_px, y, 0, 0, 0, 1, 0]
    return info


def msg_to_intrinsics(
    info: CameraInfo, source: str = "", image_size: tuple[int, int] | None = None
) -> Lens | None:
    """Returns the intrinsics in published-image pixels, or None without REQUIRED_CALIBRATION.

    Args:
        source: The image's topic. Only its name says that an image is rectified.
        image_size: The image's width and height, in case it was resized after calibration.
    """
    is_rectified = "image_rect" in source and info.p[0] > 0
    (fx, _, cx), (_, fy, cy) = (info.p if is_rectified else info.k).reshape(3, -1)[:2, :3].tolist()
    distortion = tuple(info.d) if any(info.d) and not is_rectified else ()
    is_fisheye = info.distortion_model in FISHEYE_MODELS and not is_rectified
    is_supported = is_fisheye or not distortion or info.distortion_model in POLYNOMIAL_MODELS
    if not (
        is_supported and fx > 0 and fy > 0 and np.isfinite((fx, fy, cx, cy, *distortion)).all()
    ):
        return None
    binning_x, binning_y = _get_binning(info)
    cx, cy = cx - info.roi.x_offset, cy - info.roi.y_offset
    lens = Lens(
        fx / binning_x, fy / binning_y, cx / binning_x, cy / binning_y, distortion, is_fisheye
    )
    width, height = get_image_size(info)
    if image_size and width and height:
        return lens.resize(image_size[0] / width, image_size[1] / height)
    return lens


def rotate_camera_info(info: CameraInfo, rotation_deg: int) -> CameraInfo:
    """The calibration of the image after `rotate_image`, in that image's own optical frame."""
    roll = get_roll_matrix(90)
    for _ in range(rotation_deg // 90):
        previous, info = info, deepcopy(info)
        info.width, info.height = previous.height, previous.width
        info.binning_x, info.binning_y = previous.binning_y, previous.binning_x
        if (roi := previous.roi).height:
            info.roi = RegionOfInterest(
                x_offset=max(previous.height - roi.y_offset - roi.height, 0),
                y_offset=roi.x_offset,
                width=roi.height,
                height=roi.width,
                do_rectify=roi.do_rectify,
            )
        to_pixels = np.array([[0, -1, previous.height - 1], [1, 0, 0], [0, 0, 1]])
        info.k[:] = (to_pixels @ previous.k.reshape(3, 3) @ roll.T).ravel()
        info.r[:] = (roll @ previous.r.reshape(3, 3) @ roll.T).ravel()
        projection = to_pixels @ previous.p.reshape(3, 4)
        info.p[:] = np.column_stack([projection[:, :3] @ roll.T, projection[:, 3]]).ravel()
        if info.distortion_model in POLYNOMIAL_MODELS and len(info.d) >= 4:
            info.d[2], info.d[3] = previous.d[3], -previous.d[2]  # (p2, p1) rotates as a vector.
    return info


def get_image_size(info: CameraInfo) -> tuple[int, int]:
    """Returns the published image's width and height, after the ROI and binning."""
    binning_x, binning_y = _get_binning(info)
    return (info.roi.width or info.width) // binning_x, (
        info.roi.height or info.height
    ) // binning_y


def _get_binning(info: CameraInfo) -> tuple[int, int]:
    return info.binning_x or 1, info.binning_y or 1
