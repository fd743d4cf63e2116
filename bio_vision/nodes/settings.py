"""The settings of the VAP graph: those of the stages, plus those that only the nodes use."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import ConfigDict, model_validator

from bio_vision.core.errors import InputError
from bio_vision.core.setting_field import SettingGroup, setting, validate_settings
from bio_vision.depth.settings import DepthSettings
from bio_vision.gaze.settings import GazeSettings
from bio_vision.nodes.names import LAUNCH_ARGUMENTS, split_names
from bio_vision.settings import Settings, read_settings_file
from bio_vision.vap.search_labels import OrbitSearchSettings
from bio_vision.web.settings import TokenSettings, WebSettings

TOPIC_PATTERN = re.compile(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)

LIVE_SETTINGS = (
    *("frame_timeout_s", "jpeg_quality", "loop"),
    *("ignore", "cpu_budget", "max_proposals", "context_half_life"),
    *("scene_weight", "company_weight", "gist_weight", "ambiguity_center", "ambiguity_width"),
    *("itc_gain", "itc_sharpness", "neutral_presence", "itc_min_support"),
    *("report_score", "lost_after_s", "max_distance", "task", "learn", "refit_examples"),
    *("look_closer", "idle", "max_zoom", "max_speed", "response_s", "let_go_s", "override_s"),
    *("search_s", "camera_delay_s", "mount_delay_s"),
)
"""Settings that can change at run time. Each is read at every use, or is in a node's
`dynamic_settings`.
"""


class ClockSettings(SettingGroup):
    use_sim_time: bool = setting(
        False, "Take the time from /clock, as a simulator or a bag gives it."
    )


class FlowSettings(SettingGroup):
    # `source: 0` is a device, though YAML reads it as a number.
    model_config = ConfigDict(coerce_numbers_to_str=True)

    source: str = setting(
        "sim",
        "sim, sim:PHOTO, gazebo, a video file, a directory of images, a rosbag2, a device, an "
        "RTSP or HTTP address, or topic:/name.",
    )
    lockstep: bool = setting(
        False,
        "Drop no frame and wait for every result, which gives exactly the tracks of "
        "`Pipeline`. For files and the simulator, with all seven nodes.",
    )
    frame_timeout_s: float = setting(
        1.0,
        "How long attention waits for a frame's tracks before it takes the next frame anyway.",
        low=0.01,
        high=60,
        unit="s",
    )
    compressed: bool = setting(
        False,
        "Images travel on the source's /compressed topic, which our camera then publishes as JPEG. "
        "For a camera on another host.",
    )

    @property
    def image_topic(self) -> str:
        is_topic = self.source.startswith("topic:")
        return self.source.removeprefix("topic:") if is_topic else "image_raw"

    @model_validator(mode="after")
    def _check_lockstep(self) -> Self:
        if self.lockstep and self.source.startswith("topic:"):
            raise ValueError("lockstep needs a source that can be paused; a topic: source cannot")
        if self.lockstep and self.compressed:
            raise ValueError("lockstep needs lossless images; set compressed to false")
        return self


class CameraSettings(FlowSettings):
    loop: bool = setting(
        False, "Repeat a file, except in lockstep. Otherwise the launch ends with the file."
    )
    wait_for_tracks: bool = setting(
        True,
        "Repeat the first frame of a file or the simulator until tracks are published, so that "
        "nothing is missed while the models load.",
    )
    jpeg_quality: int = setting(90, "The quality of compressed images.", low=1, high=100)
    wait_for_subscribers: str = setting(
        "",
        "Comma-separated topics. The camera holds its first frame until each has a "
        "subscriber, so that a recording misses nothing.",
    )


class JointSettings(SettingGroup):
    pan_joint: str = setting("", "The pan joint's name. By default NAMESPACE_pan.")
    tilt_joint: str = setting("", "The tilt joint's name. By default NAMESPACE_tilt.")
    zoom_joint: str = setting(
        "", "The zoom joint's name. By default NAMESPACE_zoom. Its position is the magnification."
    )
    trajectory_topic: str = setting(
        "joint_trajectory", "The command topic of the mount's controller."
    )
    joint_states_topic: str = setting("joint_states", "The topic of the mount's joint states.")
    publish_tf: bool = setting(
        False, "Publish /tf for a real mount, as is done for a simulated one."
    )


class VapSettings(
    TokenSettings,
    WebSettings,
    OrbitSearchSettings,
    DepthSettings,
    JointSettings,
    GazeSettings,
    CameraSettings,
    ClockSettings,
    Settings,
):
    model_config = ConfigDict(frozen=False)  # LIVE_SETTINGS are assigned at run time.

    @property
    def detector_topic(self) -> str | None:
        return self.detector.removeprefix("topic:") if self.detector.startswith("topic:") else None

    @property
    def topic_rotation_deg(self) -> int:
        """The rotation that subscribers of `image_topic` apply. The camera node rotates its own."""
        return self.rotate if self.source.startswith("topic:") else 0

    @model_validator(mode="after")
    def _check_topics(self) -> Self:
        check_topics("source", self.image_topic)
        check_topics("wait_for_subscribers", *split_names(self.wait_for_subscribers))
        check_topics("trajectory_topic", self.trajectory_topic)
        check_topics("joint_states_topic", self.joint_states_topic)
        if self.depth_topic:
            check_topics("depth_topic", self.depth_topic)
        if self.detector_topic is not None:
            check_topics("detector", self.detector_topic)
        return self

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.lockstep and self.detector_topic is not None:
            raise ValueError("lockstep cannot wait for a detector on a topic")
        if self.lockstep and self.orbit_search:
            raise ValueError("lockstep cannot wait for orbit_search")
        if self.mount == "virtual" and self.source.startswith("topic:"):
            raise ValueError("the virtual mount cannot be used with a topic: source")
        return self


def check_topics(setting_name: str, *topics: str) -> None:
    for topic in topics:
        if not TOPIC_PATTERN.fullmatch(topic):
            raise ValueError(f"{setting_name}: {topic!r} is not the name of a topic")


def load_setting_group[Group: SettingGroup](
    group_type: type[Group],
    path: Path | None,
    overrides: dict[str, object],
    camera: str = "",
    cameras: Sequence[str] = (),
) -> Group:
    """Loads and validates a graph's settings.

    Args:
        group_type: The graph's settings class.
        path: A YAML settings file, or None.
        overrides: Values that take precedence over the file.
        camera: The namespace whose `CAMERA.name` values apply.
        cameras: The namespaces of all cameras in the launch.

    Raises:
        InputError: The file is unreadable, or a setting is unknown or invalid.
    """
    values: dict[str, object] = {}
    for layer in (read_settings_file(path) if path else {}, overrides):
        parts = {name: name.rpartition(".") for name in layer}
        values |= {name: layer[name] for name in layer if parts[name][0] not in cameras}
        values |= {parts[name][2]: layer[name] for name in layer if parts[name][0] == camera}
    for name in values if cameras else ():
        if "." in name:
            raise InputError(f"setting {name!r} is for no camera: they are {', '.join(cameras)}")
    return validate_settings(group_type, values, LAUNCH_ARGUMENTS)
