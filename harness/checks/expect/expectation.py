"""Defines `Expectation`, and the kinds of value that a task file's fields take."""

import contextlib
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal, Protocol

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
)

from harness.checks.mentions import unit_named, unit_of
from harness.checks.numerals import find_numerals, without_markup
from harness.checks.schemas import checked_schema
from harness.contract.record import Record
from harness.contract.results import CheckResult, Label
from harness.contract.untrusted import parse_untrusted
from harness.contract.values import as_text
from harness.text import one_line

MAX_LABEL = 60  # characters
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_PLACEHOLDER = {"type": "string", "pattern": r"\{\{.+\}\}"}


class Strict(BaseModel):
    """Rejects unknown fields."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class SuiteFiles(Protocol):
    """Reads what a field names. The loader gives one as the context of validation."""

    def schema(self, name: str) -> dict[str, Any]: ...

    def function(self, file: str, name: str) -> Callable[[Record], object]: ...


def suite_files(info: ValidationInfo) -> SuiteFiles:
    files: SuiteFiles | None = info.context
    if files is None:
        raise ValueError("only a task file can name a file here")
    return files


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, (str, dict, int, float)) and value != "" else value


def _flat_list(value: Any) -> Any:
    """Also take the items of a list within the list, which is how a table's cell arrives."""
    if not isinstance(value, list):
        return as_list(value)
    return [inner for item in value for inner in (item if isinstance(item, list) else [item])]


def as_number(value: Any) -> Decimal | str:
    """Return the number, or with a unit the text that `expect_number` takes, such as "5 kg"."""
    text = as_text(value)
    if not isinstance(text, str):
        raise ValueError("it must be a number")
    if _PLAIN_NUMBER.fullmatch(text):
        return Decimal(text)
    plain = without_markup(text)
    numerals = find_numerals(plain)
    unit = plain[numerals[0].end :].strip(" %$€£¥") if numerals else ""
    if len(numerals) != 1 or plain[: numerals[0].start].strip() or unit_named(unit) != unit_of(unit, 0, ""):
        raise ValueError(f"{one_line(text, 60)!r} is not a number. Write one such as 1234.5 or 5 kg")
    if len(numerals[0].values) > 1:
        first, second = numerals[0].values
        raise ValueError(f"{text} can be read in two ways. Write {first} or {second}")
    return f"{numerals[0].values[0]} {unit}" if unit else numerals[0].values[0]


def _amount(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    if not isinstance(value, str):
        return value
    with contextlib.suppress(ValueError):
        return float(value)
    return as_number(value)


def as_mapping(value: Any) -> Any:
    """Also take the JSON text of one, which is how a table's cell arrives."""
    try:
        return parse_untrusted(value.encode(errors="replace")) if isinstance(value, str) else value
    except ValueError:
        raise ValueError(f"{one_line(value, 60)!r} is not a mapping, nor the JSON of one") from None


def _schema(value: Any, info: ValidationInfo) -> dict[str, Any]:
    if isinstance(value, dict) and list(value) == ["path"] and isinstance(value["path"], str):
        return suite_files(info).schema(value["path"])
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = as_mapping(value)
    if not isinstance(value, dict):
        raise ValueError("it must be a JSON Schema, such as {type: object}, or {path: FILE}")
    return checked_schema(value)


class ValidPattern(str):
    """Is known to compile. To compile one for each row would take a third of a table's time to load."""


def _compiles(written: object, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> str:
    pattern: str = validate(written)
    try:
        if not isinstance(written, ValidPattern):
            re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        plain = "contains" if info.field_name == "matches" else "with"
        problem = f"`{info.field_name}` is not a regular expression: {error}"
        raise ValueError(f"{problem}. For plain text, use `{plain}`") from None
    return pattern


def _command(text: str) -> str:
    if "\0" in text:
        raise ValueError("a command cannot hold a NUL character. Remove it")
    return text


_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})
Text = Annotated[str, BeforeValidator(as_text), _SCALAR]
Words = Annotated[str, Field(pattern=r"\S"), BeforeValidator(as_text), _SCALAR]  # text that is not blank
Command = Annotated[Words, AfterValidator(_command)]
Pattern = Annotated[Words, WrapValidator(_compiles)]
Number = Annotated[Decimal | str, BeforeValidator(as_number), WithJsonSchema({"type": ["number", "string"]})]
Count = Annotated[int, Field(ge=0), WithJsonSchema({"anyOf": [{"type": "integer", "minimum": 0}, _PLACEHOLDER]})]
Minutes = Annotated[
    float,
    Field(gt=0, allow_inf_nan=False),
    WithJsonSchema({"anyOf": [{"type": "number", "exclusiveMinimum": 0}, _PLACEHOLDER]}),
]
Amount = Annotated[
    float,
    Field(ge=0, allow_inf_nan=False),
    BeforeValidator(_amount),
    WithJsonSchema({"anyOf": [{"type": "number", "minimum": 0}, _PLACEHOLDER]}),
]
# Written in place or as {path: FILE}. Its value is always the schema itself, so a case's digest covers the file.
Schema = Annotated[
    dict[str, Any], BeforeValidator(_schema), WithJsonSchema({"anyOf": [{"type": "object"}, _PLACEHOLDER]})
]
Texts = Annotated[
    list[Words],
    Field(min_length=1),
    BeforeValidator(_flat_list, json_schema_input_type=list[Words] | Words),
]
Names = Annotated[list[Words], BeforeValidator(_flat_list, json_schema_input_type=list[Words] | Words)]


def label_of(wanted: str, got: str, *, passed: bool) -> Label:
    wanted, got = wanted.strip(), got.strip()
    if passed:
        return Label(wanted=one_line(wanted, MAX_LABEL), got=one_line(wanted, MAX_LABEL))
    shown = one_line(wanted, MAX_LABEL)
    return Label(wanted=shown, got="" if len(got) >= MAX_LABEL or one_line(got) == shown else one_line(got))


class Expectation(Strict):
    """Checks one thing about a record. Its fields are those that a task file writes."""

    kind: ClassVar[str]  # the field that names it
    # How a table's cell is put into that field: as it is, escaped, as a quoted variable, as a list's items,
    # which for "any" may be JSON in a CSV cell, or as fields that are left out when their cells are empty.
    syntax: ClassVar[Literal["text", "pattern", "shell", "number", "list", "any", "json"]] = "text"
    of_whole_cell: ClassVar[bool] = False  # so no turn can have it

    # It is no part of the digest, since it changes no verdict.
    name: Text = Field(default="", exclude=True, description="What the reports call it. Without it, its kind.")

    def check(self, record: Record) -> CheckResult:
        raise NotImplementedError

    def passed(self, note: str = "") -> CheckResult:
        return CheckResult(name=self.name or self.kind, passed=True, reason=note)

    def missed(self, reason: str) -> CheckResult:
        """`reason` says what was wanted and what was got."""
        return CheckResult(name=self.name or self.kind, passed=False, reason=reason)

    def labels(self, record: Record) -> dict[str, Label]:
        """Return what it wanted and got, by a name, where those may be classes."""
        return {}

    def only_forbids(self) -> bool:
        """Say whether a model meets it by doing nothing."""
        return False

    def tool_names(self) -> list[str]:
        """Return the tools that it names, so that a misspelt one is found before the run."""
        return []

    def argument_names(self) -> list[str]:
        """Return the arguments of its tool that it names, for the same reason."""
        return []

    def kept_files(self) -> list[str]:
        """Return globs of the workspace's files that it reads."""
        return []

    def command(self) -> str | None:
        """Return the shell command that must be run for it after the last turn."""
        return None
