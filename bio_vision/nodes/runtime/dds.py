"""Starts rclpy and Fast DDS."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bio_vision.core.errors import InputError
from bio_vision.core.heap import retain_freed_memory
from bio_vision.core.installed import find_shared_file

PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")
MIN_UDP_BUFFER_BYTES = 4 << 20


@contextmanager
def init_ros(arguments: Sequence[str] = (), has_external_images: bool = False) -> Iterator[None]:
    """Initializes rclpy for large images, without signal handlers. Shuts it down on exit."""
    try:
        import rclpy
        from rclpy.signals import SignalHandlerOptions
    except ModuleNotFoundError:
        raise InputError("rclpy is missing: source a ROS install, or run `make setup`") from None

    os.environ.update(get_dds_environment(has_external_images))
    retain_freed_memory()
    try:
        rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS cannot start: {type(error).__name__}: {error}") from None
    try:
        yield
    finally:
        rclpy.shutdown()


def get_dds_environment(has_external_images: bool) -> dict[str, str]:
    """Returns the variable that selects our Fast DDS profile, unless the user has set a profile."""
    has_user_profile = any(map(os.environ.get, (*PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")))
    if has_user_profile or any(Path().glob("DEFAULT_FAST*_PROFILES.xml")):
        return {}
    buffer_limit_path = Path("/proc/sys/net/core/rmem_max")
    use_udp = (
        has_external_images
        and buffer_limit_path.exists()
        and int(buffer_limit_path.read_text()) >= MIN_UDP_BUFFER_BYTES
    )
    profile = find_shared_file("config/fastdds_udp.xml" if use_udp else "config/fastdds.xml")
    # The variable was renamed after Jazzy, and the old name now causes a warning.
    return {PROFILE_VARIABLES[os.environ.get("ROS_DISTRO", "kilted") < "kilted"]: str(profile)}
