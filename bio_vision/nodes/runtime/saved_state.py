"""A node's runtime changes, which its launcher keeps for a respawn."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any


class SavedState:
    """JSON values by name. With an empty `directory`, as under `ros2 run`, nothing is written."""

    def __init__(self, directory: str, node_name: str, warn: Callable[[str], None]) -> None:
        self._path = Path(directory, f"{node_name.replace('/', '-')}.json") if directory else None
        self._warn = warn
        self.values: dict[str, Any] = {}
        if self._path is not None and self._path.exists():
            self.values = json.loads(self._path.read_bytes())

    def save_values(self, **values: Any) -> None:
        """A failed write only warns, since a change such as a pause must still take effect."""
        self.values |= values
        if self._path is None:
            return
        temporary_path = self._path.with_suffix(".part")
        try:
            temporary_path.write_text(json.dumps(self.values))
            temporary_path.replace(self._path)
        except OSError as error:
            self._warn(
                f"a respawn would undo this change: cannot write {self._path}: {error.strerror}"
            )
