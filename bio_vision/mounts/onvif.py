"""An IP camera's mount, through ONVIF's PTZ service."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from onvif import CacheMode, ONVIFClient, ONVIFOperationException

from bio_vision.cameras.address import parse_address
from bio_vision.cameras.mount import Mount, Pose, zoom_to_lens_position
from bio_vision.core.errors import DeviceUnavailableError, InputError
from bio_vision.mounts.onvif_auth import CameraTimeToken

log = logging.getLogger(__name__)

TIMEOUT_S = 2
SPACE_PREFIX = "http://www.onvif.org/ver10/tptz"
GENERIC_SPACE = f"{SPACE_PREFIX}/PanTiltSpaces/PositionGenericSpace"
DEGREES_SPACE = f"{SPACE_PREFIX}/PanTiltSpaces/SphericalPositionSpaceDegrees"
SPEED_SPACE = f"{SPACE_PREFIX}/PanTiltSpaces/GenericSpeedSpace"
ZOOM_SPACE = f"{SPACE_PREFIX}/ZoomSpaces/PositionGenericSpace"
RAD_PER_UNIT = {GENERIC_SPACE: -np.radians([180, 45]), DEGREES_SPACE: -np.radians([1, 1])}
"""Right and up are positive. The generic space spans the mount's range, which calibration finds."""
MIN_SPEED_RATIO = 0.01


class _SoapFaultError(InputError):
    """The camera responded with an error."""


class OnvifMount(Mount):
    def __init__(self, address: str, max_zoom: float, max_speed_rad_s: float) -> None:
        login = parse_address(address, 80)
        self._name, self._max_speed_rad_s = f"onvif://{login[0]}", max_speed_rad_s
        logging.getLogger("onvif").setLevel(logging.CRITICAL)  # It logs each fault that it raises.
        try:
            configuration, supported_spaces = self._connect(login, http_digest=False)
        except _SoapFaultError:  # Older cameras take only WS-Security, and newer ones may not.
            configuration, supported_spaces = self._connect(login, http_digest=True)
        # Moves use the space of the reported position, else the camera's default space.
        position = self._read_position()
        default_space = configuration.DefaultAbsolutePantTiltPositionSpace
        self._space = position.PanTilt.space or default_space or GENERIC_SPACE
        ranges = _get_ranges(
            self._space, supported_spaces.AbsolutePanTiltPositionSpace, configuration.PanTiltLimits
        )
        if not ranges or self._space not in RAD_PER_UNIT:
            raise InputError(f"{self._name} cannot move to a position in degrees or generic units")
        self._min_position, self._max_position = np.transpose(
            [_intersect_ranges(ranges, "XRange"), _intersect_ranges(ranges, "YRange")]
        )
        self._has_speed = any(
            item.URI == SPEED_SPACE for item in supported_spaces.PanTiltSpeedSpace
        )
        zoom_ranges = _get_ranges(
            ZOOM_SPACE, supported_spaces.AbsoluteZoomPositionSpace, configuration.ZoomLimits
        )
        reported_zoom_space = position.Zoom and (
            position.Zoom.space or configuration.DefaultAbsoluteZoomPositionSpace or ZOOM_SPACE
        )
        self._zoom_range = (
            _intersect_ranges(zoom_ranges, "XRange")
            if zoom_ranges and reported_zoom_space == ZOOM_SPACE
            else None
        )
        self.max_zoom = max_zoom if self._zoom_range else 1.0
        if self.max_zoom < max_zoom:
            log.warning("%s reports no zoom from 0 to 1; zoom control is disabled", self._name)
        self._last_pose = self.pose()

    def pose(self) -> Pose:
        position = self._read_position()
        pan_rad, tilt_rad = (position.PanTilt.x, position.PanTilt.y) * RAD_PER_UNIT[self._space]
        lens_position = position.Zoom.x if position.Zoom else 0
        self._last_pose = Pose(pan_rad, tilt_rad, self.max_zoom**lens_position)
        return self._last_pose

    def move(self, goal: Pose, duration_s: float) -> None:
        x, y = np.clip(
            goal[:2] / RAD_PER_UNIT[self._space], self._min_position, self._max_position
        ).tolist()
        position: dict[str, Any] = {"PanTilt": {"x": x, "y": y, "space": self._space}}
        if self._zoom_range and self.max_zoom > 1:
            lens_position = float(
                np.clip(zoom_to_lens_position(goal.zoom, self.max_zoom), *self._zoom_range)
            )
            position["Zoom"] = {"x": lens_position, "space": ZOOM_SPACE}
        speed_rad_s = math.dist(goal[:2], self._last_pose[:2]) / max(duration_s, 1e-3)
        speed_ratio = min(max(speed_rad_s / self._max_speed_rad_s, MIN_SPEED_RATIO), 1)
        speed = (
            {"PanTilt": {"x": speed_ratio, "y": speed_ratio, "space": SPEED_SPACE}}
            if self._has_speed
            else None
        )
        self._call_ptz(self._ptz.AbsoluteMove, position, speed)

    def _connect(self, login: tuple[str, int, str, str], http_digest: bool) -> tuple[Any, Any]:
        """Return the first PTZ profile's configuration, and its node's supported spaces."""
        host, port, user, password = login
        self._login_token: CameraTimeToken | None = None
        with self._translate_errors():
            options: dict[str, Any] = {"timeout": TIMEOUT_S, "cache": CacheMode.MEM}
            if http_digest or not (user and password):
                client = ONVIFClient(*login, http_digest=True, **options)
            else:
                self._login_token = CameraTimeToken(*login, TIMEOUT_S)
                self._login_token.synchronize_clock()
                client = ONVIFClient(host, port, plugins=[self._login_token], **options)
            profiles = [item for item in client.media().GetProfiles() if item.PTZConfiguration]
            if not profiles:
                raise InputError(f"{self._name} has no profile with pan and tilt")
            self._ptz, self._profile_token = client.ptz(), profiles[0].token
            configuration = profiles[0].PTZConfiguration
            return configuration, self._ptz.GetNode(configuration.NodeToken).SupportedPTZSpaces

    def _call_ptz(self, operation: Callable[..., Any], *arguments: Any) -> Any:
        """Call a PTZ operation. After a fault, retry once if the clock offset has changed."""
        try:
            with self._translate_errors():
                return operation(self._profile_token, *arguments)
        except _SoapFaultError:
            if not (self._login_token and self._login_token.synchronize_clock()):
                raise
        with self._translate_errors():
            return operation(self._profile_token, *arguments)

    def _read_position(self) -> Any:
        position = self._call_ptz(self._ptz.GetStatus).Position
        if position is None or position.PanTilt is None:
            raise InputError(f"{self._name} does not report its position")
        return position

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except ONVIFOperationException as error:
            cause = error.original_exception
            while isinstance(cause, ONVIFOperationException):
                cause = cause.original_exception
            if isinstance(cause, OSError):
                raise DeviceUnavailableError(
                    f"cannot reach {self._name}: {type(cause).__name__}"
                ) from None
            raise _SoapFaultError(f"{self._name} refuses: {' '.join(str(cause).split())}") from None


def _get_ranges(space: str, supported_spaces: list[Any], limits: Any) -> list[Any]:
    """Return the node's range in `space`, if any, and the configured limits in that space."""
    node_ranges = [item for item in supported_spaces if space == item.URI]
    return (
        [*node_ranges, limits.Range]
        if node_ranges and limits and space == limits.Range.URI
        else node_ranges
    )


def _intersect_ranges(ranges: list[Any], axis: str) -> tuple[float, float]:
    return max(item[axis].Min for item in ranges), min(item[axis].Max for item in ranges)
