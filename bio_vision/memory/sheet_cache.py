"""The cached contact sheet that `memory show` writes by default. It holds a memory's crops."""

from pathlib import Path

import platformdirs


def get_default_sheet_path() -> Path:
    return platformdirs.user_cache_path("bio_vision") / "examples.png"


def delete_default_sheet() -> None:
    """Delete the sheet, and the temporary files of any `memory show` that was killed."""
    sheet_path = get_default_sheet_path()
    for path in sheet_path.parent.glob(f"{sheet_path.name}*"):
        path.unlink(missing_ok=True)
