"""The settings of the ASM-3D graph."""

import math
from typing import ClassVar, Literal, Self

from pydantic import model_validator

from bio_vision.asm3d.joint_limits import JointLimits
from bio_vision.asm3d.recipe import Task
from bio_vision.asm3d.settings import ControllerSettings
from bio_vision.core.setting_field import SettingGroup, setting
from bio_vision.nodes.names import add_namespace_prefix
from bio_vision.nodes.settings import ClockSettings, check_topics
from bio_vision.sim.cube.objects import EDGE_LENGTH, SIDE_COUNT, Body
from bio_vision.web.settings import TokenSettings, WebSettings


class ObjectSettings(SettingGroup):
    dataset: str = setting(
        "mnist", "mnist, rgb-mnist, quickdraw, defects, or a directory of photos."
    )
    shape: Literal["cube", "cylinder"] = setting("cube", "The object.")
    faces: int = setting(4, "4 for the sides, 6 for the top and bottom too.", low=4, high=6)
    memory: str = setting(
        "", "Identify the parts that this memory was taught, not a face's target."
    )
    views: str = setting(
        "",
        "Simulate with recorded views, OBJECT/eELEVATION_aAZIMUTH.jpg. Without `memory`, each "
        "object is taught from its five teaching views.",
    )
    orbit_joint: str = setting("", "The joint that sets the azimuth; by default NAMESPACE_orbit.")
    elevation_joint: str = setting(
        "",
        "The joint that raises the camera, for six faces or parts; by default "
        "NAMESPACE_elevation. Parts need none if `min_elevation` equals `max_elevation`.",
    )
    min_azimuth: float | None = setting(
        None, "The lower limit of `orbit_joint`. By default it is endless.", unit="deg"
    )
    max_azimuth: float | None = setting(None, "Its upper limit.", unit="deg")
    min_elevation: float = setting(
        -90.0,
        "The lower limit of `elevation_joint`. 0 is level, and 90 looks straight down.",
        low=-90,
        high=90,
        unit="deg",
    )
    max_elevation: float = setting(90.0, "Its upper limit.", low=-90, high=90, unit="deg")
    camera_namespace: str = setting(
        "auto",
        "The namespace of the camera's and the mount's topics, relative to the node's. auto is "
        "orbit if the launch runs both the simulator and active_camera, and otherwise none.",
    )

    @property
    def joint_limits(self) -> JointLimits:
        low = -math.inf if self.min_azimuth is None else self.min_azimuth
        high = math.inf if self.max_azimuth is None else self.max_azimuth
        return JointLimits((low, high), (self.min_elevation, self.max_elevation))

    @property
    def has_parts(self) -> bool:
        return bool(self.memory or self.views)

    @property
    def body(self) -> Body:
        return Body(self.shape, self.faces)

    def get_joint_names(self, namespace: str) -> list[str]:
        orbit = self.orbit_joint or add_namespace_prefix(namespace, "orbit")
        elevation = self.elevation_joint or add_namespace_prefix(namespace, "elevation")
        is_turntable = self.min_elevation == self.max_elevation
        has_elevation = not is_turntable if self.has_parts else self.faces > SIDE_COUNT
        return [orbit, elevation] if has_elevation else [orbit]

    @model_validator(mode="after")
    def _check_faces(self) -> Self:
        if self.faces not in (4, 6):
            raise ValueError("faces must be 4 or 6")
        return self

    @model_validator(mode="after")
    def _check_mount(self) -> Self:
        limits = self.joint_limits
        for name, (low, high) in (
            ("azimuth", limits.azimuth_deg),
            ("elevation", limits.elevation_deg),
        ):
            if low > high:
                raise ValueError(f"min_{name} is {low}, which exceeds max_{name}, {high}")
        if self.camera_namespace:
            check_topics("camera_namespace", self.camera_namespace)
        return self


class SearchSettings(ControllerSettings, ObjectSettings):
    policy: Literal["saccade", "paper"] = setting("saccade", "The policy that moves the camera.")
    weights: str = setting("", "A weights file from training. It overrides `policy`.")
    autostart: bool = setting(True, "Search once at the start, without a call to `search`.")
    image_topic: str = setting(
        "image_raw", "The camera's images, raw or compressed. The default is in `camera_namespace`."
    )
    object_frame: str = setting(
        "", "The frame at the object's centre, with z up; by default NAMESPACE_base."
    )
    face_radius: float = setting(EDGE_LENGTH / 2, "From that centre to a face.", low=0, unit="m")
    lockstep: ClassVar[bool] = False
    compressed: ClassVar[bool] = False

    @property
    def task(self) -> Task:
        return Task(self.dataset, self.policy, self.body)

    @property
    def topic_rotation_deg(self) -> int:
        """An orbit camera is upright."""
        return 0

    @model_validator(mode="after")
    def _check_topic(self) -> Self:
        check_topics("image_topic", self.image_topic)
        return self


class SimulatorSettings(ObjectSettings):
    sim: Literal["opengl", "gazebo"] = setting("opengl", "The renderer.")
    data: str = setting(
        "", "The directory that holds mnist/ and quickdraw/; else they are downloaded."
    )
    cube: int = setting(0, "The index of the first test object.", low=0)
    seed: int = setting(0, "Seeds the clutter, the target's face and the start.", low=0)
    empty: bool = setting(False, "Omit the target.")
    rate_hz: float = setting(
        30.0, "Images and joint states per second.", low=1, high=1000, unit="Hz"
    )

    @model_validator(mode="after")
    def _check_views(self) -> Self:
        if self.views and (self.empty or self.sim != "opengl"):
            raise ValueError("empty and sim apply to cubes, not to views")
        return self


class Asm3dSettings(TokenSettings, WebSettings, SearchSettings, SimulatorSettings, ClockSettings):
    pass
