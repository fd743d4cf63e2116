"""The cube search as a Gymnasium environment.

gymnasium.make("bio_vision.asm3d.environment:CubeSearch-v0", dataset="mnist", split="test")
"""

import math
from pathlib import Path
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces

from bio_vision.asm3d.datasets import load_dataset
from bio_vision.asm3d.model.actions import apply_action, build_action_table
from bio_vision.asm3d.recipe import Task, make_recipe
from bio_vision.core.arrays import Array, Image
from bio_vision.sim.cube.objects import Body, make_cubes
from bio_vision.sim.cube.opengl_renderer import CubeRenderer
from bio_vision.sim.cube.orbit import VIEW_SIZE, pose_to_position, wrap_angle

type Observation = dict[str, Array]


class CubeSearch(gymnasium.Env[Observation, Array]):
    """Move a camera around an object, and classify the target on one of its faces.

    An observation has `view`, a (75, 100, channels) uint8 image, and `pose`, the camera's azimuth
    and elevation in radians. An action is (move, answer). An answer that is a class index
    terminates the episode, with reward 1 if it is correct. The answer `len(classes)` applies the
    move instead, or truncates the episode at the view limit. The info dict has the true `label`,
    the `bearing` (target pose minus camera pose, in radians) and the number of `views`.

    Args:
        dataset: "mnist", "rgb-mnist", "quickdraw", "defects", or a directory of photos.
        split: The split that targets are drawn from.
        data: The directory that contains mnist/ and quickdraw/. By default they are downloaded.
        policy: The action space: "paper" for left, stay and right, or "saccade".
        shape: The object's shape.
        faces: 4 for the sides, or 6 to add the top and bottom, which requires "saccade".
        render_mode: "rgb_array" or None.

    Attributes:
        classes: The class name of each answer.
        moves_rad: (moves, 2): each move's relative azimuth and absolute elevation.

    Raises:
        InputError: The data set cannot be loaded, the options conflict, or EGL is unavailable.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(
        self,
        dataset: str = "mnist",
        split: Literal["train", "validation", "test"] = "train",
        data: str | Path | None = None,
        policy: Literal["paper", "saccade"] = "paper",
        shape: Literal["cube", "cylinder"] = "cube",
        faces: int = 4,
        render_mode: str | None = None,
    ) -> None:
        self._split = getattr(load_dataset(dataset, Path(data) if data else None), split)
        self._recipe = make_recipe(Task(dataset, policy, Body(shape, faces)), {})
        self.moves_rad = build_action_table(self._recipe)
        self._renderer = CubeRenderer(self._split.channels, self._recipe.body)
        self.classes, self.render_mode = self._split.classes, render_mode
        self.action_space = spaces.MultiDiscrete([len(self.moves_rad), len(self.classes) + 1])
        self.observation_space: Any = spaces.Dict(
            view=spaces.Box(0, 255, (*VIEW_SIZE, self._split.channels), np.uint8),
            pose=spaces.Box(-math.pi, math.pi, (2,), np.float32),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start an episode with a new object and a random camera pose.

        Args:
            seed: Seeds the environment's random generator.
            options: `image` is the target's index in the split; `empty` omits the target.
        """
        super().reset(seed=seed)
        options = options or {}
        indices = np.array([options.get("image", self.np_random.integers(len(self._split)))])
        empty = options.get("empty", False)
        self._cube = make_cubes(
            self._split, self._recipe.body, indices, self.np_random, empty=empty
        )
        self._pose_rad, self._view_count = self._cube.start_rad, 1
        return self._get_observation(), self._get_info()

    def step(self, action: Array) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Apply (move, answer). Return observation, reward, terminated, truncated and info."""
        move, answer = action
        is_terminated = bool(answer < len(self.classes))
        is_truncated = not is_terminated and self._view_count == self._recipe.max_views
        if not (is_terminated or is_truncated):
            self._pose_rad = apply_action(self._pose_rad, self.moves_rad[move])
            self._view_count += 1
        info = self._get_info()
        reward = float(is_terminated and answer == info["label"])
        return self._get_observation(), reward, is_terminated, is_truncated, info

    def render(self) -> Any:
        """Return the current view as a (75, 100, 3) uint8 image, or None without `render_mode`."""
        if not self.render_mode:
            return None
        return np.broadcast_to(self._render_view(), (*VIEW_SIZE, 3)).copy()

    def close(self) -> None:
        self._renderer.close()

    def _render_view(self) -> Image:
        return self._renderer.render(self._cube.faces, pose_to_position(self._pose_rad))[0]

    def _get_observation(self) -> Observation:
        pose_rad = wrap_angle(self._pose_rad[0]).astype(np.float32)
        return {"view": self._render_view(), "pose": pose_rad}

    def _get_info(self) -> dict[str, Any]:
        return {
            "label": int(self._cube.label[0]),
            "bearing": wrap_angle(self._cube.target_rad - self._pose_rad)[0],
            "views": self._view_count,
        }


gymnasium.register("CubeSearch-v0", entry_point=f"{__name__}:CubeSearch")
gymnasium.register("PartSearch-v0", entry_point="bio_vision.asm3d.parts.environment:PartSearch")
