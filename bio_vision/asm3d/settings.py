"""Settings of the search controller. Every node imports this module, so it must not load torch."""

from bio_vision.core.setting_field import SettingGroup, setting


class ControllerSettings(SettingGroup):
    orbit_speed: float = setting(90.0, "Commanded speed of the mount.", low=1, unit="deg/s")
    orbit_tolerance: float = setting(
        3.0,
        "A move is complete when the mount is at rest within this angle of its goal.",
        low=0.01,
        high=5,
        unit="deg",
    )
    settle_s: float = setting(0.05, "Delay from the end of a move to its view.", low=0, unit="s")
    move_timeout_s: float = setting(
        10.0, "The search is aborted when a move or its view is this late.", low=0.1, unit="s"
    )
