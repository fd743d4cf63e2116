"""Decodes HEIC and AVIF photos with libheif's `heif-convert` program.

The maintained Python binding of libheif bundles x265, which is under the GPL.
"""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from bio_vision.cameras.programs import find_program
from bio_vision.core.errors import InputError


def convert_heif_to_png(data: bytes) -> bytes:
    """Return the whole image, with its tiles joined and its rotation applied.

    The PNG can repeat the EXIF orientation, which must not be applied again.
    """
    with TemporaryDirectory() as directory:
        (Path(directory) / "photo.heic").write_bytes(data)
        command = [find_program("heif-convert"), "photo.heic", "photo.png"]
        result = subprocess.run(
            command, cwd=directory, capture_output=True, text=True, errors="replace"
        )
        png_paths = list(Path(directory).glob("*.png"))
        if result.returncode or not png_paths:
            cause = " ".join(result.stderr.split())
            raise InputError(f"it is a HEIC or AVIF photo that heif-convert cannot decode: {cause}")
        if len(png_paths) > 1:
            raise InputError(f"it holds {len(png_paths)} images; extract them with heif-convert")
        return png_paths[0].read_bytes()
