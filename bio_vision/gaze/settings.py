"""Settings of the gaze controller."""

from typing import Literal, Self

from pydantic import model_validator

from bio_vision.core.setting_field import setting
from bio_vision.mounts.settings import MountSettings


class GazeSettings(MountSettings):
    """Keyword arguments are the gaze and mount settings of docs/settings.md.

    Raises:
        ValueError: A value is out of range, or the home pose is outside the joint limits.

    """

    gaze: bool = setting(
        False, "Whether the gaze follows a target and moves the mount from the start."
    )
    look_closer: bool = setting(True, "Center and zoom in on tracks whose class is uncertain.")
    idle: Literal["home", "patrol", "stay"] = setting("home", "What to do without a target.")
    home_pan: float = setting(0.0, "Pan of the home pose. Positive is left.", unit="deg")
    home_tilt: float = setting(0.0, "Tilt of the home pose. Positive is down.", unit="deg")
    min_pan: float = setting(-90.0, "The gaze's right pan limit.", low=-180, unit="deg")
    max_pan: float = setting(90.0, "The gaze's left pan limit.", high=180, unit="deg")
    min_tilt: float = setting(-45.0, "The gaze's upper tilt limit.", low=-90, unit="deg")
    max_tilt: float = setting(45.0, "The gaze's lower tilt limit.", high=90, unit="deg")
    max_zoom: float = setting(6.0, "The gaze's zoom limit.", low=1)
    max_speed: float = setting(60.0, "The gaze's speed limit for each joint.", low=1, unit="deg/s")
    response_s: float = setting(
        0.65,
        "The duration of each move. Longer is smoother, and tolerates more uncalibrated delay.",
        low=0.1,
        high=5,
        unit="s",
    )
    camera_delay_s: float = setting(
        0.0, "The delay from an image's exposure to its stamp.", low=-2, high=2, unit="s"
    )
    mount_delay_s: float = setting(
        0.0, "The delay from a command to the mount's motion.", low=0, high=2, unit="s"
    )
    let_go_s: float = setting(
        3.0,
        "A target that the gaze chose is released if it is not observed for this long.",
        low=0,
        high=60,
        unit="s",
    )
    search_s: float = setting(
        10.0,
        "How long the mount searches for a requested id or name that is lost.",
        low=0,
        unit="s",
    )
    override_s: float = setting(
        10.0, "The gaze pauses for this long after another publisher's move ends.", low=0, unit="s"
    )

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        for joint in ("pan", "tilt"):
            low, home, high = (
                getattr(self, f"{prefix}_{joint}") for prefix in ("min", "home", "max")
            )
            if not low <= home <= high:
                raise ValueError(f"home_{joint} must be between min_{joint} and max_{joint}")
        return self
