"""Exposes a node's settings as ROS parameters."""

from collections.abc import Callable, Iterable
from typing import Any

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from bio_vision.cameras.address import hide_passwords
from bio_vision.core.errors import InputError
from bio_vision.nodes.runtime.saved_state import SavedState
from bio_vision.nodes.schema import SettingSchema
from bio_vision.nodes.settings import LIVE_SETTINGS, load_setting_group


class ParameterBinding:
    """Changes are written into `settings`, which the node shares with its stage.

    They are also saved in `saved_state`, from which a respawned node's `settings` are restored.
    """

    def __init__(
        self,
        node: Node,
        settings: Any,
        saved_state: SavedState,
        schemas: Iterable[SettingSchema],
        dynamic_settings: tuple[str, ...],
        apply_settings: Callable[[Any], None],
    ) -> None:
        self._settings, self._saved_state = settings, saved_state
        for name, value in saved_state.values.get("settings", {}).items():
            setattr(settings, name, value)
        self._dynamic_settings = dynamic_settings
        self._apply_settings = apply_settings
        values = settings.model_dump(mode="json")
        parameters = []
        for schema in schemas:
            value = values[schema.name]
            value = hide_passwords(value) if isinstance(value, str) else value
            parameters.append((schema.name, value, _build_descriptor(schema, value)))
            parameters[-1][2].read_only = schema.name not in LIVE_SETTINGS
        self._names = {name for name, _, _ in parameters}
        node.declare_parameters("", parameters, ignore_override=True)
        node.add_pre_set_parameters_callback(
            lambda requested: list(map(self._coerce_integer, requested))
        )
        node.add_on_set_parameters_callback(self._on_set)

    def _coerce_integer(self, parameter: Parameter) -> Parameter:
        is_float = isinstance(getattr(self._settings, parameter.name, None), float)
        if is_float and parameter.type_ == Parameter.Type.INTEGER:
            return Parameter(parameter.name, value=float(parameter.value))
        return parameter

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {
            parameter.name: parameter.value
            for parameter in parameters
            if parameter.name in self._names
        }
        previous = self._settings.model_copy()
        try:
            self._copy_settings(
                changes, load_setting_group(type(previous), None, dict(previous) | changes)
            )
            if changes.keys() & self._dynamic_settings:
                self._apply_settings(self._settings)
        except InputError as error:
            self._copy_settings(changes, previous)
            return SetParametersResult(successful=False, reason=str(error))
        if changes:
            values = self._settings.model_dump(mode="json", include=set(changes))
            self._saved_state.save_values(
                settings=self._saved_state.values.get("settings", {}) | values
            )
        return SetParametersResult(successful=True)

    def _copy_settings(self, names: Iterable[str], source: Any) -> None:
        for name in names:
            setattr(self._settings, name, getattr(source, name))


def _build_descriptor(schema: SettingSchema, value: object) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=schema.description,
        additional_constraints=schema.constraints,
        dynamic_typing=value is None,
    )
    if schema.minimum is not None or schema.maximum is not None:
        minimum = -(2**62) if schema.minimum is None else schema.minimum
        maximum = 2**62 if schema.maximum is None else schema.maximum
        if isinstance(value, float):
            value_range = FloatingPointRange(from_value=float(minimum), to_value=float(maximum))
            descriptor.floating_point_range = [value_range]
        elif isinstance(value, int):
            descriptor.integer_range = [
                IntegerRange(from_value=int(minimum), to_value=int(maximum))
            ]
    return descriptor
