"""Definition and validation of user settings. Each is defined beside the code that reads it."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from bio_vision.core.errors import InputError


class SettingGroup(BaseModel):
    """The settings of one stage. Names are unique across groups, because users see one list."""

    # Most groups are only inherited from, and never need a validator of their own.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _convert_null_to_empty_string(cls, value: object, info: ValidationInfo) -> object:
        """YAML reads `task:` as null."""
        is_text = cls.model_fields[str(info.field_name)].annotation is str
        return "" if value is None and is_text else value


def setting(
    default: object,
    description: str,
    *,
    low: float | None = None,
    high: float | None = None,
    unit: str = "",
) -> Any:
    """Declare a field of a `SettingGroup`. `low` and `high` are inclusive bounds."""
    return Field(
        default, description=description, ge=low, le=high, json_schema_extra={"unit": unit}
    )


def validate_settings[Group: SettingGroup](
    group_type: type[Group], values: dict[str, Any], other_names: Iterable[str] = ()
) -> Group:
    """Build a settings group from `values`.

    Args:
        other_names: Further names to suggest for a misspelled setting.

    Raises:
        InputError: Describes the first invalid value or unknown name.
    """
    try:
        return group_type.model_validate(values)
    except ValidationError as error:
        first_error = error.errors()[0]
    if not first_error["loc"]:
        raise InputError(str(first_error["ctx"]["error"]))
    name = str(first_error["loc"][0])
    if name not in group_type.model_fields:
        nearest = get_close_matches(name, [*group_type.model_fields, *other_names], 1, 0)[0]
        raise InputError(f"unknown setting {name!r}; the nearest is {nearest!r}")
    raise InputError(f"setting {name} is {first_error['input']!r}: {first_error['msg'].lower()}")
