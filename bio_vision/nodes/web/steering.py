"""Moves the mount by one step for each of the page's commands."""

import math
import time

import numpy as np

from bio_vision.cameras.mount import Mount, Pose
from bio_vision.core.errors import InputError
from bio_vision.mounts.factory import ScaledMount
from bio_vision.nodes.camera.joint_mount import JointMount
from bio_vision.nodes.runtime.base_node import GraphNode

DIRECTIONS = {
    "left": (1, 0, 0),
    "right": (-1, 0, 0),
    "up": (0, -1, 0),
    "down": (0, 1, 0),
    "in": (0, 0, 1),
    "out": (0, 0, -1),
}
STEP_VIEW_RATIO, STEP_ZOOM_FACTOR, STEP_DURATION_S = 0.12, 1.25, 0.35
STEP_TIMEOUT_S = 2.0
"""A step is discarded if no joint state arrives in this time, so that it never runs late."""
SUBSCRIPTION_TIMEOUT_S = 10.0


class ManualSteering:
    """Keeps to the gaze's limits. Each step is finite, so a lost connection stops the mount."""

    def __init__(self, node: GraphNode) -> None:
        self._node = node
        self._pending_direction: str | None = None
        self._requested_s = -math.inf
        self._joint_mount = JointMount(node, self._on_pose, self._is_in_use)
        self._mount: Mount = self._joint_mount
        if node.settings.mount == "joints":  # MountController applies the scales for the others.
            self._mount = ScaledMount(self._joint_mount, node.settings)
        node.periodic_callbacks.append(self._discard_overdue_step)

    def request_step(self, direction: str) -> None:
        """Queues a step, which starts from the next joint state. Any thread may call it."""
        self._requested_s, self._pending_direction = time.monotonic(), direction

    def _is_in_use(self) -> bool:
        return time.monotonic() - self._requested_s < SUBSCRIPTION_TIMEOUT_S

    def _discard_overdue_step(self) -> None:
        if self._pending_direction and time.monotonic() - self._requested_s > STEP_TIMEOUT_S:
            self._pending_direction = None
            self._node.warn(f"cannot steer: {self._joint_mount.missing_joints_message}")

    def _on_pose(self, _: float) -> None:
        self._discard_overdue_step()
        direction, self._pending_direction = self._pending_direction, None
        if direction is not None:
            try:
                self._mount.move(*self._plan_step(self._mount.pose(), direction))
            except InputError as error:
                self._node.warn(f"cannot steer: {error}")

    def _plan_step(self, pose: Pose, direction: str) -> tuple[Pose, float]:
        settings, (pan_sign, tilt_sign, zoom_sign) = self._node.settings, DIRECTIONS[direction]
        step_deg = STEP_VIEW_RATIO * settings.field_of_view / pose.zoom
        step_rad = math.radians(step_deg)
        goal = np.add(pose, (pan_sign * step_rad, tilt_sign * step_rad, 0))
        goal[2] *= STEP_ZOOM_FACTOR**zoom_sign
        low = (*np.radians([settings.min_pan, settings.min_tilt]), 1)
        high = (*np.radians([settings.max_pan, settings.max_tilt]), settings.max_zoom)
        # A joint that is already outside its limits is not pulled back by more than a step.
        goal = goal.clip(np.minimum(low, pose), np.maximum(high, pose))
        return Pose.from_array(goal), max(STEP_DURATION_S, step_deg / settings.max_speed)
