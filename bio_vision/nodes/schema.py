"""Describes settings, for ROS parameter descriptors and the reference page."""

from typing import Any, NamedTuple

from bio_vision.core.setting_field import SettingGroup

TYPE_NAMES = {"boolean": "true or false", "integer": "integer", "string": "string", "array": "list"}


class SettingSchema(NamedTuple):
    name: str
    default: Any
    description: str
    constraints: str
    minimum: float | None
    maximum: float | None


def get_setting_schemas(group: type[SettingGroup]) -> list[SettingSchema]:
    properties = group.model_json_schema()["properties"]
    return [_parse_schema(name, schema) for name, schema in properties.items()]


def _parse_schema(name: str, schema: dict[str, Any]) -> SettingSchema:
    schema = schema | schema.get("anyOf", [{}])[0]  # The type of an optional setting.
    minimum = schema.get("minimum")
    maximum = schema.get("maximum")
    json_type = schema.get("type", "value")
    constraints = ", ".join(map(str, schema.get("enum", ()))) or TYPE_NAMES.get(
        json_type, json_type
    )
    constraints += f" from {minimum:.10g}" if minimum is not None else ""
    constraints += (
        f" {'up ' if minimum is None else ''}to {maximum:.10g}" if maximum is not None else ""
    )
    constraints += f", in {schema['unit']}" if schema.get("unit") else ""
    return SettingSchema(
        name, schema.get("default"), schema["description"], constraints, minimum, maximum
    )
