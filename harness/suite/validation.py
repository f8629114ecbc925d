"""Holds what a suite's author wrote to its annotations, so that a mistake is named at its own line."""

from collections.abc import Callable
from dataclasses import fields
from functools import cache
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def require_types(written: Any) -> None:
    """Raise `TypeError` for the first field of a dataclass that does not fit its annotation."""
    for field in fields(written):
        try:
            _adapter(field.type).validate_python(getattr(written, field.name), strict=True)
        except ValidationError as error:
            problem = error.errors(include_input=False)[0]["msg"].removeprefix("Input ")
            raise TypeError(f"{type(written).__name__}'s {field.name} {problem}") from None
