"""Opens the source and the mount driver that the settings select."""

import math

import numpy as np

from bio_vision.cameras import open_source
from bio_vision.cameras.mount import Mount, SimulatedMount, TransformedMount
from bio_vision.cameras.rotation import rotate_mount
from bio_vision.cameras.source import Source
from bio_vision.core.errors import InputError
from bio_vision.mounts.settings import HARDWARE_ADDRESS, MountSettings


class ScaledMount(TransformedMount):
    """A mount with the calibrated `pan_scale` and `tilt_scale` applied."""

    def __init__(self, mount: Mount, settings: MountSettings) -> None:
        super().__init__(mount, np.diag([settings.pan_scale, settings.tilt_scale, 1]))


def open_configured_source(source: str, settings: MountSettings) -> Source:
    """Open `source` with `settings.rotate`, inside the virtual mount if that is selected."""
    camera = open_source(source, rotate=settings.rotate)
    if settings.mount and settings.mount != "virtual" and isinstance(camera, SimulatedMount):
        camera.close()
        raise InputError(f"{camera.name} has its own mount: set `source` to the camera on `mount`")
    if settings.mount != "virtual":
        return camera
    from bio_vision.mounts.virtual import VirtualMount

    fov_rad = math.radians(settings.field_of_view)
    return VirtualMount(camera, settings.window_share, settings.window_width, fov_rad)


def open_hardware(settings: MountSettings) -> Mount | None:
    """Connect to an ONVIF, VISCA or V4L2 mount without moving it. Return None for others."""
    if not HARDWARE_ADDRESS.fullmatch(settings.mount):
        return None
    return ScaledMount(rotate_mount(_connect_mount(settings), settings.rotate), settings)


def _connect_mount(settings: MountSettings) -> Mount:
    address, max_speed_rad_s = settings.mount, math.radians(settings.mount_speed)
    if address.startswith("onvif://"):
        from bio_vision.mounts.onvif import OnvifMount

        return OnvifMount(address, settings.mount_zoom, max_speed_rad_s)
    if address.startswith("visca://"):
        from bio_vision.mounts.visca import ViscaMount

        return ViscaMount(address, settings.mount_zoom, max_speed_rad_s)
    from bio_vision.mounts.v4l2 import V4l2Mount

    return V4l2Mount(address, settings.mount_zoom)
