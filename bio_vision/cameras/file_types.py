"""Identifies a file by its first bytes, because suffixes are often missing or wrong."""

import re
from enum import Enum
from pathlib import Path

HEADER_SIZE = 512
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm"),
    *(".heic", ".heif", ".hif", ".avif"),
)


class FileType(Enum):
    """Each value is the pattern of the file's first bytes. The first match counts."""

    MCAP = rb"\x89MCAP"
    SQLITE = rb"SQLite format 3\x00"
    ZSTD = rb"\x28\xb5\x2f\xfd"
    ROS1_BAG = rb"#ROSBAG V"
    CAMERA_RAW = rb"II\*\x00.{4}CR|.{4}ftypcrx |FUJIFILMCCD-RAW|IIR[OS]|IIU\x00"
    IMAGE = rb"\x89PNG|II[*+]\x00|MM\x00[*+]|RIFF.{4}WEBP|\xff\xd8\xff.{3,24}Exif\x00"
    HEIF = rb".{4}ftyp(heic|heix|heim|heis|mif1|avif)"
    ARCHIVE = rb"PK\x03\x04|\x1f\x8b\x08|7z\xbc\xaf|Rar!|\xfd7zXZ|.{257}ustar"
    RAW_STREAM = rb"\x00{2,}\x01|\xff\xd8\xff"
    """Starts as an elementary H.26x, MPEG or MJPEG stream does."""
    UNKNOWN = rb""


def identify_header(header: bytes) -> FileType:
    return next(file_type for file_type in FileType if re.match(file_type.value, header, re.DOTALL))


def identify_file(path: Path) -> FileType:
    """A pipe is UNKNOWN, because reading would consume it. Raises OSError if unreadable."""
    if not path.is_file():
        return FileType.UNKNOWN
    with path.open("rb") as file:
        return identify_header(file.read(HEADER_SIZE))
