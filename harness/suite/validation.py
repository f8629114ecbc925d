"""Holds what a suite's author wrote to its annotations, so that a mistake is named at its own line."""

from collections.abc import Callable
from dataclasses import Field as DataclassField
from dataclasses import fields
from functools import cache
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_fields: Callable[[Any], tuple[DataclassField[Any], ...]] = cache(fields)


def require_types(written: Any) -> None:
    """Raise `TypeError` for the first field of a dataclass that does not fit its annotation."""
    for field in _fields(type(written)):
        value = getattr(written, field.name)
        if value is field.default:  # most are, and a table may make thousands of tasks
            continue
        try:
            _adapter(field).validate_python(value, strict=True)
        except ValidationError as error:
            problem = error.errors(include_input=False)[0]["msg"].removeprefix("Input ")
            raise TypeError(f"{type(written).__name__}'s {field.name} {problem}") from None


@cache
def _adapter(field: DataclassField[Any]) -> TypeAdapter[Any]:
    annotation: Any = field.type
    return TypeAdapter(annotation)
