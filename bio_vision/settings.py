"""The pipeline's settings as one flat model, and the YAML loader for them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from bio_vision.core.errors import InputError
from bio_vision.core.setting_field import validate_settings
from bio_vision.learning.learner import LearnerSettings
from bio_vision.vap.attention.config import AttentionSettings
from bio_vision.vap.context.stage import ContextSettings
from bio_vision.vap.itc import ItcSettings
from bio_vision.vap.tracker.config import ObjectFileSettings


class Settings(
    LearnerSettings, ObjectFileSettings, ItcSettings, ContextSettings, AttentionSettings
):
    """The settings of every pipeline stage. docs/settings.md lists the fields."""


class UniqueKeyLoader(yaml.SafeLoader):
    """Rejects a duplicate key, of which PyYAML would silently keep the last value."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping = super().compose_mapping_node(anchor)
        line_by_key: dict[str, int] = {}
        for key, _ in mapping.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in line_by_key:
                raise InputError(
                    f"repeats {name!r} at lines {line_by_key[name]} and {line}; keep one of them"
                )
            line_by_key[name] = line
        return mapping


def load_settings(path: Path | str | None = None, **overrides: object) -> Settings:
    """Load the settings. Overrides take precedence over the file, and the file over the defaults.

    Args:
        path: A YAML file of `name: value` lines, or a ROS parameter file. None reads no file.
        **overrides: Values by setting name.

    Raises:
        InputError: The file cannot be read or parsed, a name is unknown, or a value is invalid.
    """
    values = (read_settings_file(path) if path else {}) | overrides
    values.pop("use_sim_time", None)  # A ROS parameter, common in parameter files.
    return validate_settings(Settings, values)


def read_settings_file(path: Path | str) -> dict[str, Any]:
    """Return the unvalidated values of a flat YAML file or a ROS parameter file."""
    try:
        content = yaml.load(data := Path(path).read_bytes(), UniqueKeyLoader) or {}
    except OSError as error:
        raise InputError(f"cannot read settings from {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path} {error}") from None
    except yaml.MarkedYAMLError as error:
        # Omit PyYAML's excerpt of the line, which can contain a password.
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "; replace its non-breaking spaces" if "\xa0".encode() in data else ""
        raise InputError(f"{path} is not YAML{line}: {error.problem}{hint}") from None
    except (yaml.YAMLError, ValueError) as error:  # Bad encoding or date, such as 2026-13-01.
        raise InputError(f"{path} is not YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must be a mapping of `name: value` lines")
    values: dict[str, Any] = {}
    for name, value in _iter_leaves(content):
        if values.setdefault(name, value) is not value and values[name] != value:
            raise InputError(f"{path} gives {name} two values; all nodes must use the same one")
    return values


def _iter_leaves(tree: dict[Any, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _iter_leaves(value)
        else:
            yield str(name), value
