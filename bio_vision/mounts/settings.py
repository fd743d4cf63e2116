"""Settings of the camera's mount."""

import re
from typing import Self

from pydantic import model_validator

from bio_vision.cameras.address import hide_passwords
from bio_vision.cameras.source import check_rotation
from bio_vision.core.setting_field import SettingGroup, setting

MOUNT_KINDS = "virtual, joints, onvif://user:password@host, visca://host or /dev/videoN"
HARDWARE_ADDRESS = re.compile(r"(onvif|visca)://.+|/dev/(video|v4l/).+")


class MountSettings(SettingGroup):
    mount: str = setting("", f"The pan-tilt mount: {MOUNT_KINDS}. Simulators have their own.")
    rotate: int = setting(
        0,
        "Rotates every image clockwise by 0, 90, 180 or 270, for a camera that hangs upside down "
        "or on its side. `bio-vision track` reads it too.",
        unit="deg",
    )
    field_of_view: float = setting(
        60.0,
        "Horizontal field of view at zoom 1, used without camera_info.",
        low=1,
        high=170,
        unit="deg",
    )
    pan_scale: float = setting(
        1.0, "Actual pan of a real mount per commanded degree. Negative if reversed."
    )
    tilt_scale: float = setting(1.0, "Actual tilt per commanded degree. Negative if reversed.")
    mount_zoom: float = setting(
        1.0, "A real camera's maximum magnification. 1 disables zoom control.", low=1, high=100
    )
    mount_speed: float = setting(
        100.0, "A network mount's maximum speed, from its data sheet.", low=2, unit="deg/s"
    )
    mount_rate_hz: float = setting(
        15.0, "The rate at which a real mount is polled and commanded.", low=1, high=100, unit="Hz"
    )
    window_share: float = setting(
        0.5, "The virtual mount's window at zoom 1, as a fraction of each side.", low=0.05, high=1
    )
    window_width: int = setting(
        960, "A wider window is scaled down to this.", low=32, high=7680, unit="pixels"
    )

    @property
    def has_swapped_axes(self) -> bool:
        """Whether the tilt axis carries the pan axis, as in a pan-tilt camera on its side."""
        return self.rotate in (90, 270) and self.mount not in ("virtual", "joints")

    @model_validator(mode="after")
    def _check_mount(self) -> Self:
        check_rotation(self.rotate)
        if self.mount not in ("", "virtual", "joints") and not HARDWARE_ADDRESS.fullmatch(
            self.mount
        ):
            raise ValueError(f"mount is {hide_passwords(self.mount)!r}, but must be {MOUNT_KINDS}")
        if not self.pan_scale or not self.tilt_scale:
            raise ValueError("pan_scale and tilt_scale cannot be 0")
        return self
