"""Generates docs/settings.md and config/vap.yaml from the setting definitions."""

import json
import sys
import textwrap
from collections.abc import Iterator
from inspect import get_annotations
from pathlib import Path

from bio_vision.core.setting_field import SettingGroup
from bio_vision.nodes.names import LAUNCH_ARGUMENTS
from bio_vision.nodes.schema import SettingSchema, get_setting_schemas
from bio_vision.nodes.settings import LIVE_SETTINGS, VapSettings
from bio_vision.settings import Settings

INTRODUCTION = """\
# Settings

`make reference` writes this page and `config/vap.yaml` from the definitions in the code.

| where | how |
| --- | --- |
| either launcher | `name:=value`, or `config:=FILE` |
| `ros2 run` | `--ros-args -p name:=value`, or `--params-file FILE` |
| `bio-vision track` | `--config FILE` |
| Python | `Pipeline(load_settings(path, name=value))`, from `bio_vision.settings` |

A file holds lines of `name: value`, or is a ROS parameter file. An argument overrides the file.
[Each node](nodes.md) has those that it reads as parameters. Those marked *live* can be set while it
runs, with `ros2 param set`.

## Launch arguments

| name | default | meaning |
| --- | --- | --- |
"""


def generate_documents() -> dict[str, str]:
    """Returns the text of each generated file, keyed by its path in the repository."""
    from bio_vision.nodes.asm3d.settings import Asm3dSettings

    page = INTRODUCTION
    for name, (default, description) in LAUNCH_ARGUMENTS.items():
        page += f"| `{name}` | {default and f'`{default}`'} | {description} |\n"
    config = "# Every setting at its default. Copy this file, and uncomment what you change.\n"
    for group, title, rows in _iter_sections(VapSettings):
        title += " (nodes only)" * (not issubclass(Settings, group))
        page += _format_table(title, rows)
        config += f"\n# --- {title} ---\n"
        for name, default, description, constraints, *_ in rows:
            lines = textwrap.wrap(f"{description} ({constraints})", 96)
            config += "".join(f"\n## {line}" for line in lines)
            config += f"\n# {name}: {json.dumps(default)}\n"
    for group, title, rows in _iter_sections(Asm3dSettings):
        if not issubclass(VapSettings, group):
            page += _format_table(f"{title} (asm3d graph)", rows)
    return {"docs/settings.md": page, "config/vap.yaml": config}


def _iter_sections(
    graph_settings: type[SettingGroup],
) -> Iterator[tuple[type, str, list[SettingSchema]]]:
    """Yields each base group of `graph_settings`, with its title and the settings it defines."""
    for group in reversed(graph_settings.__mro__):
        own_fields = get_annotations(group) if issubclass(group, SettingGroup) else {}
        if rows := [
            schema
            for schema in (get_setting_schemas(group) if own_fields else ())
            if schema.name in own_fields
        ]:
            yield group, group.__name__.removesuffix("Settings"), rows


def _format_table(title: str, rows: list[SettingSchema]) -> str:
    table = f"\n## {title}\n\n| name | default | takes | meaning |\n| --- | --- | --- | --- |\n"
    for name, default, description, constraints, *_ in rows:
        value_text = constraints + "; *live*" * (name in LIVE_SETTINGS)
        table += f"| `{name}` | `{json.dumps(default)}` | {value_text} | {description} |\n"
    return table


if __name__ == "__main__":
    for path, text in generate_documents().items():
        Path(sys.argv[1], path).write_text(text)
