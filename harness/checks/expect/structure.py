"""Defines the expectations of an answer that is JSON."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from harness.checks.answers import quoted
from harness.checks.expect.expectation import Expectation, Schema, as_mapping, as_number, label_of
from harness.checks.schemas import misfit
from harness.contract.record import Record
from harness.contract.results import CheckResult, Label
from harness.contract.untrusted import parse_untrusted
from harness.text import one_line

_OPENING_FENCE = re.compile(r"(`{3,}|~{3,})[ \t]*(?:json[5c]?)?", re.IGNORECASE)
MAX_LABELLED_FIELDS = 8
_THOUSANDS = re.compile(r"-?[$€£]?[1-9]\d{0,2}(,\d{3})+")  # the loader refuses it in a table with semicolons
_MISSING = object()


def json_in(answer: str) -> Any:
    """Parse an answer that is one JSON value and nothing else, but for a fence around it. Raises `ValueError`."""
    text = answer.removeprefix("\ufeff").strip()
    if (fence := _OPENING_FENCE.match(text)) and text.endswith(fence[1]):
        text = text[fence.end() : -len(fence[1])].strip()
    return parse_untrusted(text.encode(errors="replace"))


def _not_json(answer: str, error: ValueError) -> str:
    return f"Wanted JSON and nothing else, got {quoted(answer)}" + (f": {error}." if answer.strip() else ".")


class HasJson(Expectation):
    kind = "json"
    syntax = "json"
    values: Annotated[dict[str, Any], BeforeValidator(as_mapping, json_schema_input_type=dict[str, Any] | str)] = Field(
        alias="json", description="Values that the answer, which is JSON, has among others."
    )

    def check(self, record: Record) -> CheckResult:
        try:
            answer = json_in(record.answer)
        except ValueError as error:
            return self.missed(_not_json(record.answer, error))
        wrong = [
            f"Wanted {field} to be {_shown(wanted)}, got {_shown(got)}."
            for field, wanted, got in _fields(self.values, answer)
            if not is_value(got, wanted)
        ]
        if not wrong:
            return self.passed()
        is_path = any("." in name and not (isinstance(answer, dict) and name in answer) for name in self.values)
        advice = ["A dot is part of a field's name. To go inside a field, write {a: {b: 1}}."] if is_path else []
        return self.missed(" ".join(wrong[:3] + advice))

    def labels(self, record: Record) -> dict[str, Label]:
        try:
            answer = json_in(record.answer)
        except ValueError:
            answer = None
        simple = [one for one in _fields(self.values, answer) if not isinstance(one[1], list | dict)]
        return {
            f"{self.name or self.kind} {field}": label_of(_text(wanted), _text(got), passed=is_value(got, wanted))
            for field, wanted, got in simple[:MAX_LABELLED_FIELDS]
        }


class FitsSchema(Expectation):
    kind = "schema"
    fits: Schema = Field(alias="schema", description="A JSON Schema that the answer fits, or {path: FILE}.")

    def check(self, record: Record) -> CheckResult:
        try:
            answer = json_in(record.answer)
        except ValueError as error:
            return self.missed(_not_json(record.answer, error))
        problem = misfit(answer, self.fits)
        return self.missed(f"Wanted JSON that fits the schema, but {problem}.") if problem else self.passed()


def is_value(got: Any, wanted: Any) -> bool:
    """A number, a truth value or null is met only by its own type. Text, as a cell is, also by the value it spells."""
    if isinstance(wanted, str) and not isinstance(got, str):
        wanted = _spelt(wanted)
    if isinstance(wanted, dict):
        return isinstance(got, dict) and all(is_value(got.get(name, _MISSING), wanted[name]) for name in wanted)
    if isinstance(wanted, list | tuple):
        return isinstance(got, list) and len(got) == len(wanted) and all(map(is_value, got, wanted))
    if type(got) in (int, float) and type(wanted) in (int, float, Decimal):
        return Decimal(str(got)) == Decimal(str(wanted))
    if isinstance(got, str) and isinstance(wanted, str):
        return wanted in (got, f"{got}\n")  # a YAML block adds a last line break
    return got is wanted


def _spelt(text: str) -> Any:
    text = text.strip()
    try:  # a spreadsheet writes TRUE
        return parse_untrusted((text.lower() if text.isalpha() else text).encode(errors="replace"))
    except ValueError:
        if not re.fullmatch(r"-?[$€£]?(?!0\d)\d[\d.,]*", text):  # 007 is a code
            return text
    try:
        return as_number(text.replace(",", "") if _THOUSANDS.fullmatch(text) else text)
    except ValueError:
        return text


def _fields(wanted: dict[str, Any], got: Any, within: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield each innermost field that is wanted, as `a.b`, with its wanted value and the answer's."""
    for name, value in wanted.items():
        inner = got.get(name, _MISSING) if isinstance(got, dict) else _MISSING
        if isinstance(value, dict) and value:
            yield from _fields(value, inner, f"{within}{name}.")
        else:
            yield one_line(f"{within}{name}", 80), value, inner


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is _MISSING else _shown(value)


def _shown(value: Any) -> str:
    return "no such field" if value is _MISSING else one_line(json.dumps(value, ensure_ascii=False, default=str), 100)
