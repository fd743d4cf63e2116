"""A digital pan-tilt-zoom mount: a crop window over a fixed camera or a video."""

import math
from collections.abc import Iterator
from itertools import chain

import cv2
import numpy as np

from bio_vision.cameras.mount import SimulatedMount
from bio_vision.cameras.source import Frame, Source
from bio_vision.core.arrays import Array
from bio_vision.core.errors import InputError
from bio_vision.core.frame import downscale_image

MAX_SPEED_RAD_S = 4.0


class VirtualMount(SimulatedMount):
    """The window's offset is proportional to pan and tilt, and it stays inside the image."""

    max_zoom = 8.0
    servo_lag_s = 0.0

    def __init__(
        self, source: Source, window_ratio: float, max_width_px: int, fov_rad: float
    ) -> None:
        """Read the first frame of `source` to get its size.

        Args:
            window_ratio: The window's size at zoom 1, as a fraction of each side of the source.
            max_width_px: A wider window is scaled down to this.
            fov_rad: The source's horizontal field of view.
        """
        self._source, self._window_ratio = source, window_ratio
        self.name, self.rate_hz, self.live = source.name, source.rate_hz, source.live
        self.frame_count, self.files = source.frame_count, source.files
        self._frames = iter(source)
        first_frame = next(self._frames, None)
        if first_frame is None:
            raise InputError(f"cannot read {source.name}: it has no frames")
        self._frames, self._stamp = chain([first_frame], self._frames), first_frame.stamp
        self._source_size = np.array(first_frame.image.shape[1::-1])
        scale = min(1, max_width_px / (window_ratio * self._source_size[0]))
        self._output_size = np.maximum(
            np.rint(self._source_size * window_ratio * scale).astype(int), 1
        )
        self._px_per_rad = self._source_size[0] / 2 / math.tan(fov_rad / 2)
        self.focal_px = float(self._px_per_rad * scale)
        super().__init__(tuple(self._source_size / 2 / self._px_per_rad), MAX_SPEED_RAD_S)

    @property
    def problem(self) -> str | None:  # type: ignore[override]
        return self._source.problem

    @property
    def window(self) -> Array:
        """The last frame's window as xyxy, in pixels of the source's first frame."""
        pan_rad, tilt_rad, zoom = self._pose
        center = self._source_size / 2 + self._px_per_rad * np.array([-pan_rad, tilt_rad])
        half_size = self._source_size * self._window_ratio / zoom / 2
        return np.concatenate([center - half_size, center + half_size])

    def __iter__(self) -> Iterator[Frame]:
        for image, stamp in self._frames:
            pose = self._advance_servos(max(stamp - self._stamp, 1 / self.rate_hz))
            max_angles_rad = (
                self._source_size * (1 - self._window_ratio / pose[2]) / 2 / self._px_per_rad
            )
            self._pose = np.append(pose[:2].clip(-max_angles_rad, max_angles_rad), pose[2])
            self._stamp = stamp
            yield Frame(self._crop_window(image), stamp)

    def close(self) -> None:
        self._source.close()

    def _crop_window(self, image: Array) -> Array:
        image = downscale_image(
            image,
            min(1, self._output_size[0] * self._pose[2] / self._window_ratio / image.shape[1]),
        )
        start, end = self.window.reshape(2, 2) * image.shape[1::-1] / self._source_size
        step = (end - start) / self._output_size
        output_to_source = np.column_stack([np.diag(step), start + step / 2 - 0.5])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        size = self._output_size.tolist()
        return cv2.warpAffine(image, output_to_source, size, None, flags, cv2.BORDER_REPLICATE)
