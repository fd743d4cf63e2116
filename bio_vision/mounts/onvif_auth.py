"""WS-Security logins that are dated by the camera's clock.

A camera refuses a token whose time differs from its own by 5 to 20 s, and many have no NTP.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from onvif import CacheMode, ONVIFOperationException
from onvif.services import Device
from zeep import Plugin
from zeep.wsse.username import UsernameToken

MAX_CLOCK_ERROR = timedelta(seconds=2)


class CameraTimeToken(Plugin):
    def __init__(self, host: str, port: int, user: str, password: str, timeout_s: int) -> None:
        self._user, self._password = user, password
        # GetSystemDateAndTime needs no login.
        self._device = Device(host=host, port=port, timeout=timeout_s, cache=CacheMode.MEM)
        self._offset = timedelta()

    def synchronize_clock(self) -> bool:
        """Reads the camera's clock. Returns whether tokens were off by over MAX_CLOCK_ERROR."""
        try:
            utc = self._device.GetSystemDateAndTime().UTCDateTime
            date, time = utc.Date, utc.Time
            midnight = datetime(date.Year, date.Month, date.Day, tzinfo=UTC)
        except (ONVIFOperationException, AttributeError, ValueError):
            return False  # The camera gives no UTC time. Any other fault recurs in the next call.
        elapsed = timedelta(hours=time.Hour, minutes=time.Minute, seconds=time.Second)
        previous_offset, self._offset = self._offset, midnight + elapsed - datetime.now(UTC)
        return abs(self._offset - previous_offset) > MAX_CLOCK_ERROR

    def egress(self, envelope: Any, http_headers: Any, operation: Any, binding_options: Any) -> Any:
        created = datetime.now(UTC) + self._offset
        token = UsernameToken(self._user, self._password, use_digest=True, created=created)
        return token.apply(envelope, http_headers)
