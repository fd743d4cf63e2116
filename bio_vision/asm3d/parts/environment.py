"""The part search on recorded views, as a Gymnasium environment.

gymnasium.make("bio_vision.asm3d.environment:PartSearch-v0", views="DIR")
"""

import math
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from bio_vision.asm3d.joint_limits import NO_LIMITS, JointLimits
from bio_vision.asm3d.model.actions import apply_action
from bio_vision.asm3d.parts.parameters import PartRace
from bio_vision.asm3d.parts.where import MOVES_RAD
from bio_vision.cameras.photos import read_photo
from bio_vision.core.arrays import Array
from bio_vision.core.errors import InputError
from bio_vision.sim.cube.orbit import wrap_angle
from bio_vision.sim.recorded_views import Episode, load_recorded_objects

type Observation = dict[str, Array]


class PartSearch(gymnasium.Env[Observation, Array]):
    """Move a camera around a real object, and name it.

    An observation has `view`, a BGR photo, and `pose`: the azimuth from the start, and the
    elevation, in radians. An action is (move, answer), as in `CubeSearch`, with one more answer:
    `len(classes) + 1` is "not found". The info dict has the correct answer as `label`, and the
    number of `views`.

    Args:
        views: A directory of `OBJECT/eELEVATION_aAZIMUTH.jpg`, all of one size.
        untaught: The objects that are no class, for which "not found" is correct.
        limits: The mount's joint limits.
        render_mode: "rgb_array" or None.

    Attributes:
        classes: The class name of each answer.
        teaching_paths: For each class, the photos that teach it. The camera never reaches them.
        moves_rad: (moves, 2): each move's relative azimuth and absolute elevation.

    Raises:
        InputError: The directory is malformed, or `untaught` names no object of it.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(
        self,
        views: str | Path,
        untaught: tuple[str, ...] = (),
        limits: JointLimits = NO_LIMITS,
        render_mode: str | None = None,
    ) -> None:
        self._objects, self._limits = load_recorded_objects(Path(views)), limits
        if unknown_names := set(untaught) - {each.name for each in self._objects}:
            raise InputError(f"{views} has no object named {min(unknown_names)!r}")
        self.teaching_paths = {
            each.name: each.teaching_paths for each in self._objects if each.name not in untaught
        }
        self.classes, self.moves_rad = tuple(self.teaching_paths), MOVES_RAD
        self.render_mode = render_mode
        self._view = read_photo(self._objects[0].view_paths[0])
        self.action_space = spaces.MultiDiscrete([len(MOVES_RAD), len(self.classes) + 2])
        self.observation_space: Any = spaces.Dict(
            view=spaces.Box(0, 255, self._view.shape, np.uint8),
            pose=spaces.Box(-math.pi, math.pi, (2,), np.float32),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start an episode with a random object, at a random view."""
        super().reset(seed=seed)
        index = int(self.np_random.integers(len(self._objects)))
        target = self._objects[index]
        self._episode = Episode(index, target, int(self.np_random.integers(len(target.view_paths))))
        is_taught = target.name in self.classes
        self._label = self.classes.index(target.name) if is_taught else len(self.classes) + 1
        self._view_count = 0
        self._move_camera(self._episode.start_rad)
        return self._get_observation(), self._get_info()

    def step(self, action: Array) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Apply (move, answer). Return observation, reward, terminated, truncated and info."""
        move, answer = action
        is_terminated = bool(answer != len(self.classes))
        is_truncated = not is_terminated and self._view_count == PartRace.max_views
        if not (is_terminated or is_truncated):
            self._move_camera(apply_action(self._pose_rad, MOVES_RAD[move]))
        reward = float(answer == self._label)
        return self._get_observation(), reward, is_terminated, is_truncated, self._get_info()

    def render(self) -> Any:
        """Return the current view as an RGB image, or None without `render_mode`."""
        return self._view[..., ::-1].copy() if self.render_mode else None

    def _move_camera(self, goal_rad: Array) -> None:
        self._pose_rad = self._limits.project_pose(goal_rad)
        path = self._episode.find_view_path(self._pose_rad)
        if (view := read_photo(path)).shape != self._view.shape:
            raise InputError(f"{path} has the shape {view.shape}; expected {self._view.shape}")
        self._view, self._view_count = view, self._view_count + 1

    def _get_observation(self) -> Observation:
        return {"view": self._view.copy(), "pose": wrap_angle(self._pose_rad).astype(np.float32)}

    def _get_info(self) -> dict[str, Any]:
        return {"label": self._label, "views": self._view_count}
