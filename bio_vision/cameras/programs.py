"""The external programs that encode and decode media."""

import shutil

from bio_vision.core.errors import InputError

DEBIAN_PACKAGES = {"ffmpeg": "ffmpeg", "ffprobe": "ffmpeg", "heif-convert": "libheif-examples"}


def find_program(name: str) -> str:
    """Return the path of a key of DEBIAN_PACKAGES, or raise InputError with how to install it."""
    if path := shutil.which(name):
        return path
    raise InputError(f"{name} is not on the PATH; run: sudo apt install {DEBIAN_PACKAGES[name]}")
