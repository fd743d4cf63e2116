"""Frame sources: devices, streams, bags, videos, photos and simulators."""

import re
from pathlib import Path
from pkgutil import resolve_name

from bio_vision.cameras.address import DEFAULT_PORTS, hide_passwords
from bio_vision.cameras.file_types import PHOTO_SUFFIXES, FileType, identify_file
from bio_vision.cameras.source import DEFAULT_RATE_HZ, Frame, Source, check_rotation, paced
from bio_vision.core.errors import InputError

__all__ = ["Frame", "Source", "hide_passwords", "open_source", "paced"]

SIMULATOR_FACTORIES = {
    "sim": "bio_vision.sim.sources:open_pan_tilt_camera",
    "gazebo": "bio_vision.sim.sources:open_gazebo_camera",
}
"""By source prefix. The simulators depend on this package, so they are loaded as plugins."""
MJPEG_SUFFIXES = (".mjpeg", ".mjpg")
BAG_SUFFIXES = (".mcap", ".db3")
PHOTO_FILE_TYPES = (FileType.IMAGE, FileType.HEIF, FileType.CAMERA_RAW)
BAG_FILE_TYPES = (FileType.MCAP, FileType.SQLITE, FileType.ZSTD)
UNSUPPORTED_FILE_TYPES = {
    FileType.ROS1_BAG: "it is a ROS 1 bag; convert it: rosbags-convert --src FILE --dst DIRECTORY",
    FileType.ARCHIVE: "it is an archive; unpack it first",
}


def open_source(source: str, default_rate_hz: float = DEFAULT_RATE_HZ, rotate: int = 0) -> Source:
    """Open a source of frames. Use the result as a context manager, and iterate over it.

    Args:
        source: `sim[:PHOTO]`, `gazebo[:WORLD]`, a device number or path, an RTSP or HTTP address,
            `BAG[:/topic]`, a directory of images, a photo or a video file.
        default_rate_hz: The frame rate of photos, and of raw streams that do not state one.
        rotate: Rotates every frame clockwise by 0, 90, 180 or 270 degrees.

    Raises:
        DeviceUnavailableError: The camera is unplugged or unreachable; a retry may succeed.
        InputError: The source is missing, damaged or unsupported, or `rotate` is invalid.
    """
    if rotate:
        from bio_vision.cameras.rotation import rotate_source

        check_rotation(rotate)
        return rotate_source(open_source(source, default_rate_hz), rotate)
    # Imports are lazy, so that the command starts without the vision libraries.
    prefix, _, argument = source.partition(":")
    if prefix in SIMULATOR_FACTORIES:
        path = Path(argument).expanduser() if argument else None
        return resolve_name(SIMULATOR_FACTORIES[prefix])(path)
    if re.fullmatch(r"[0-9]+|/dev/(video|v4l/).*", source):
        from bio_vision.cameras.device import open_device

        return open_device(f"/dev/video{source}" if source.isdigit() else source)
    if "://" in source:
        scheme, remainder = source.split("://", 1)
        if scheme.lower() not in DEFAULT_PORTS:
            schemes = ", ".join(DEFAULT_PORTS)
            raise InputError(f"{hide_passwords(source)}: the scheme must be one of {schemes}")
        from bio_vision.cameras.stream import open_stream

        return open_stream(f"{scheme.lower()}://{remainder}")
    if not source:
        raise InputError("the source is empty")
    try:
        return _open_path(Path(source).expanduser(), default_rate_hz)
    except OSError as error:
        raise InputError(f"cannot read {hide_passwords(source)}: {error.strerror}") from None


def _open_path(path: Path, default_rate_hz: float) -> Source:
    from bio_vision.cameras.photos import PhotoSequence, list_photos
    from bio_vision.cameras.video import VideoFile

    bag_path, colon, topic = str(path).partition(":/")
    if colon and not path.exists() and _is_bag(Path(bag_path)):
        return _open_bag(Path(bag_path), f"/{topic}")
    if _is_bag(path):
        return _open_bag(path, "")
    if path.is_dir():
        return PhotoSequence(str(path), list_photos(path), default_rate_hz)
    file_type = identify_file(path)
    if file_type in UNSUPPORTED_FILE_TYPES:
        raise InputError(f"cannot read {path}: {UNSUPPORTED_FILE_TYPES[file_type]}")
    suffix = path.suffix.lower()
    if suffix in PHOTO_SUFFIXES or (file_type in PHOTO_FILE_TYPES and suffix not in MJPEG_SUFFIXES):
        return PhotoSequence(str(path), [path], default_rate_hz)
    return VideoFile(path, default_rate_hz)


def _is_bag(path: Path) -> bool:
    if path.is_dir():
        return any(
            file.name.removesuffix(".zstd").endswith(BAG_SUFFIXES) for file in path.iterdir()
        )
    return path.suffix in BAG_SUFFIXES or identify_file(path) in BAG_FILE_TYPES


def _open_bag(path: Path, topic: str) -> Source:
    from bio_vision.cameras.bag import BagSource

    return BagSource(path, topic)
