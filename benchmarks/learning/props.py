"""Textured 3D objects that the detector has no class for, rendered into simulator frames."""

from dataclasses import dataclass

import cv2
import numpy as np

from bio_vision.core.arrays import Array, Image
from bio_vision.sim.cutouts import load_package_photo

CAMERA_DISTANCE = 5.0
TEXTURE_PX = 256


@dataclass(frozen=True)
class Prop:
    """An upright prism with a photo as its texture, so that each side differs."""

    texture: tuple[str, str]
    side_count: int
    height: float
    """In diameters."""

    def render(
        self, image: Image, center: Array, width_px: float, yaw_rad: float, pitch_rad: float
    ) -> tuple[Image, Array]:
        """Return a copy of `image` with the prop, lit from the left, and the prop's xyxy box."""
        angles = yaw_rad + 2 * np.pi * np.arange(self.side_count + 1) / self.side_count
        top, bottom = (
            center
            + width_px * _project_points(np.sin(angles) / 2, y, np.cos(angles) / 2, pitch_rad)
            for y in (-self.height / 2, self.height / 2)
        )
        texture = cv2.resize(
            load_package_photo(*self.texture), (TEXTURE_PX,) * 2, interpolation=cv2.INTER_AREA
        )
        image = image.copy()
        cv2.fillConvexPoly(image, np.rint(top).astype(np.int32), texture.mean((0, 1)).tolist())
        for side, strip in enumerate(np.array_split(texture, self.side_count, 1)):
            if top[side + 1, 0] - top[side, 0] < 0.5:
                continue
            corners = np.array([top[side], top[side + 1], bottom[side + 1], bottom[side]], "f")
            texture_corners = (
                np.array([[0, 0], [1, 0], [1, 1], [0, 1]], "f") * strip.shape[1::-1] - 0.5
            )
            homography = cv2.getPerspectiveTransform(texture_corners.astype("f"), corners)
            brightness = 0.75 + 0.3 * np.cos(angles[side] + np.pi / self.side_count + 0.5)
            shaded = cv2.convertScaleAbs(cv2.GaussianBlur(strip, (0, 0), 0.8), alpha=brightness)
            size = image.shape[1::-1]
            face = cv2.warpPerspective(shaded, homography, size, borderMode=cv2.BORDER_REPLICATE)
            mask = np.zeros(image.shape[:2], np.uint8)
            cv2.copyTo(face, cv2.fillConvexPoly(mask, np.rint(corners).astype(np.int32), 1), image)
        points = np.vstack([top, bottom])
        return image, np.append(points.min(0), points.max(0))


PROPS = {
    "tea tin": Prop(("sklearn", "datasets/images/flower.jpg"), 16, 1.3),
    "carton": Prop(("skimage", "data/rocket.jpg"), 4, 1.1),
    "grey block": Prop(("skimage", "data/coins.png"), 4, 0.7),
    "lantern": Prop(("skimage", "data/color.png"), 6, 1.6),
    "drum": Prop(("skimage", "data/ihc.png"), 16, 0.7),
    "night box": Prop(("skimage", "data/hubble_deep_field.jpg"), 4, 0.9),
}
HELD_OUT_PROPS = ("lantern",)
"""No default was tuned on these."""


def _project_points(x: Array, y: float, z: Array, pitch_rad: float) -> Array:
    """Project points for a camera pitched down by `pitch_rad`. z points toward the camera."""
    cos, sin = np.cos(pitch_rad), np.sin(pitch_rad)
    perspective_scale = CAMERA_DISTANCE / (CAMERA_DISTANCE - (z * cos - y * sin))
    return np.column_stack([x, y * cos + z * sin]) * perspective_scale[:, None]
