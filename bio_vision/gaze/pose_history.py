"""Recent mount poses, to look up the pose at a frame's capture time."""

from collections import deque

import numpy as np

from bio_vision.cameras.mount import Pose
from bio_vision.core.arrays import Array

MAX_AGE_S = 5.0


class PoseHistory:
    def __init__(self) -> None:
        self._samples: deque[tuple[float, ...]] = deque()

    def __bool__(self) -> bool:
        return bool(self._samples)

    def add_pose(self, pose: Pose, stamp: float) -> None:
        if self._samples and stamp < self.latest_stamp:
            self._samples.clear()
        self._samples.append((stamp, *pose))
        while self._samples[0][0] < stamp - MAX_AGE_S:
            self._samples.popleft()

    @property
    def latest_stamp(self) -> float:
        return self._samples[-1][0]

    @property
    def latest_pose(self) -> Pose:
        return Pose(*self._samples[-1][1:])

    def interpolate_pose(self, stamp: float) -> Pose:
        return Pose.from_array(self.interpolate_poses(np.array([stamp]))[0])

    def interpolate_poses(self, stamps: Array) -> Array:
        """Return the (N, 3) pan, tilt and zoom at `stamps`."""
        sample_stamps, *axes = np.transpose(self._samples)
        return np.column_stack([np.interp(stamps, sample_stamps, axis) for axis in axes])
