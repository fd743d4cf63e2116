"""Diagnoses why a video file or stream did not open. OpenCV does not report the cause."""

import socket
import ssl
from collections.abc import Mapping

from bio_vision.cameras.address import DEFAULT_PORTS, parse_address
from bio_vision.cameras.ffprobe import find_open_error
from bio_vision.core.errors import DeviceUnavailableError, InputError

CONNECT_TIMEOUT_S = 5.0


def diagnose_open_failure(address: str, name: str, options: Mapping[str, object]) -> InputError:
    """Return the error to raise for `address`, which is shown as `name`."""
    if address.partition("://")[0] in DEFAULT_PORTS:
        try:
            _check_connection(address, options)
        except ssl.SSLCertVerificationError as error:
            return InputError(
                f"cannot read {name}: its TLS certificate is not trusted: {error.verify_message}"
            )
        except ssl.SSLError as error:
            return InputError(f"cannot read {name}: TLS failed: {error.reason}")
        except (socket.gaierror, UnicodeError):
            return DeviceUnavailableError(f"cannot read {name}: the host's name is not known")
        except OSError as error:
            return DeviceUnavailableError(f"cannot read {name}: {error.strerror or error}")
    cause = find_open_error(address, options) or "it holds no video that can be decoded"
    if cause.startswith(("Invalid data", "End of file")):
        cause = "it is damaged or not a video"
    return InputError(f"cannot read {name}: {cause}")


def _check_connection(address: str, options: Mapping[str, object]) -> None:
    """Connect without sending the password, which an untrusted server must not get."""
    scheme = address.partition("://")[0]
    host, port, _, _ = parse_address(address, DEFAULT_PORTS[scheme])
    with socket.create_connection((host, port), CONNECT_TIMEOUT_S) as connection:
        if scheme.endswith("s") and options.get("tls_verify") != "0":
            context = ssl.create_default_context(cafile=str(options.get("ca_file", "")) or None)
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # FFmpeg is not strict either.
            context.wrap_socket(connection, server_hostname=host).close()
