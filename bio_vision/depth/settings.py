"""Settings of the depth node."""

from bio_vision.core.setting_field import SettingGroup, setting


class DepthSettings(SettingGroup):
    depth_topic: str = setting(
        "",
        "A depth image. It is registered if it is not aligned. With one, `tracks_3d` is published.",
    )
    fixed_frame: str = setting(
        "", "The frame of `tracks_3d`. Empty selects the root of the camera's /tf tree."
    )
