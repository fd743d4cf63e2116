"""A buffer of recent /tf transforms. tf2's own is available only with a ROS install."""

from bisect import bisect_left
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from bio_vision.core.arrays import Array

MAX_SAMPLE_COUNT = 2000
MAX_FRAME_COUNT = 1000
"""Bounds memory use, because some nodes publish a new frame for each detected object."""
MAX_EXTRAPOLATION_S = 1.0
"""A dynamic link is undefined at times further than this from its nearest sample."""


class TransformSample(NamedTuple):
    stamp: float
    parent: str
    translation: Array
    quaternion: Array
    is_static: bool


@dataclass(frozen=True)
class RigidTransform:
    """A rigid transform. Calling it maps a point from a source frame into `frame`."""

    frame: str
    translation: Array
    rotation: Rotation
    is_final: bool = True
    """False if a link was extrapolated, so that its next sample may change the result."""
    is_static: bool = True
    """Whether every link is from /tf_static."""

    @classmethod
    def identity(cls, frame: str) -> "RigidTransform":
        return cls(frame, np.zeros(3), Rotation.identity())

    def __call__(self, point: Array) -> Array:
        return self.rotation.apply(point) + self.translation


class TransformBuffer:
    def __init__(self) -> None:
        self._samples_by_child: dict[str, deque[TransformSample]] = {}

    def set_transform(
        self, parent: str, child: str, stamp: float, pose: ArrayLike, is_static: bool = False
    ) -> None:
        """Store the pose of `child` in `parent`, as (x, y, z, qx, qy, qz, qw). Ignore it if
        invalid.
        """
        pose = np.asarray(pose, float)
        parent, child = parent.lstrip("/"), child.lstrip("/")
        has_valid_names = parent and child and parent != child
        if not (has_valid_names and np.isfinite(pose).all() and pose[3:].any()):
            return
        samples = self._samples_by_child.pop(child, None) or deque()
        self._samples_by_child[child] = samples
        if is_static or (
            samples and stamp < samples[-1].stamp - MAX_EXTRAPOLATION_S
        ):  # A bag has looped.
            samples.clear()
        if len(samples) == MAX_SAMPLE_COUNT:
            samples.popleft()
        index = _find_insertion_index(
            samples, stamp
        )  # As in tf2, late samples are inserted in order.
        if index == len(samples) or samples[index].stamp != stamp:
            samples.insert(index, TransformSample(stamp, parent, pose[:3], pose[3:], is_static))
        if len(self._samples_by_child) > MAX_FRAME_COUNT:
            dynamic_frames = (
                name for name, link in self._samples_by_child.items() if not link[-1].is_static
            )
            del self._samples_by_child[next(dynamic_frames, child)]

    def lookup_transform(self, frame: str, stamp: float, target: str = "") -> RigidTransform | None:
        """Return the transform from `frame` to `target`, or None if they are not connected.

        An empty `target` selects the root of the tree that contains `frame`.
        """
        source_chain = self._lookup_ancestors(frame.lstrip("/"), stamp)
        if not target:
            return list(source_chain.values())[-1]
        for name, target_to_ancestor in self._lookup_ancestors(target.lstrip("/"), stamp).items():
            if name in source_chain:
                inverse_rotation = target_to_ancestor.rotation.inv()
                return RigidTransform(
                    target.lstrip("/"),
                    inverse_rotation.apply(
                        source_chain[name].translation - target_to_ancestor.translation
                    ),
                    inverse_rotation * source_chain[name].rotation,
                    source_chain[name].is_final and target_to_ancestor.is_final,
                    source_chain[name].is_static and target_to_ancestor.is_static,
                )
        return None

    def _lookup_ancestors(self, frame: str, stamp: float) -> dict[str, RigidTransform]:
        """Return the transforms from `frame` to itself and each ancestor, ending with the root."""
        transform = RigidTransform.identity(frame)
        chain = {frame: transform}
        while (link := self._interpolate_link(transform.frame, stamp)) and link.frame not in chain:
            chain[link.frame] = transform = RigidTransform(
                link.frame,
                link(transform.translation),
                link.rotation * transform.rotation,
                link.is_final and transform.is_final,
                link.is_static and transform.is_static,
            )
        return chain

    def _interpolate_link(self, child: str, stamp: float) -> RigidTransform | None:
        if not (samples := self._samples_by_child.get(child)):
            return None
        index = _find_insertion_index(samples, stamp)
        before, after = samples[max(index - 1, 0)], samples[min(index, len(samples) - 1)]
        if (
            not after.is_static
            and min(abs(stamp - before.stamp), abs(after.stamp - stamp)) > MAX_EXTRAPOLATION_S
        ):
            return None
        if before is after or before.parent != after.parent:
            before, fraction = after, 0.0
        else:
            fraction = (stamp - before.stamp) / (after.stamp - before.stamp)
        start = Rotation.from_quat(before.quaternion)
        rotation_vector = (start.inv() * Rotation.from_quat(after.quaternion)).as_rotvec()
        return RigidTransform(
            after.parent,
            before.translation + fraction * (after.translation - before.translation),
            start * Rotation.from_rotvec(fraction * rotation_vector),
            after.is_static or after.stamp >= stamp,
            after.is_static,
        )


def _find_insertion_index(samples: deque[TransformSample], stamp: float) -> int:
    return bisect_left(samples, stamp, key=lambda sample: sample.stamp)
