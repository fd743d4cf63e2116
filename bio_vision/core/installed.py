"""Locates the data files that are installed beside the package. Imports no third-party module."""

from pathlib import Path

from bio_vision.core.errors import InputError


def find_shared_file(name: str) -> Path:
    """Return the path of a file under `config/`, `rviz/` or `sim/`.

    Searches the checkout, then `share/bio_vision` in each parent directory of the package.
    """
    package_directory = Path(__file__).parents[1]
    roots = [
        package_directory.parent,
        *(parent / "share/bio_vision" for parent in package_directory.parents),
    ]
    for root in roots:
        if (root / name).is_file():
            return root / name
    raise InputError(f"{name} is not installed with bio_vision")
