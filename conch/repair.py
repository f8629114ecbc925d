"""Mends a weak model's arguments where the intent is plain. It never drops or renames an unknown field."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, NoReturn

from conch.schemas import Schema, alternatives, properties

MAX_DEPTH = 32
_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_TYPES = {type(None): "null", bool: "boolean", int: "integer", float: "number", str: "string"}
_TYPES |= {list: "array", dict: "object"}


@dataclass
class Repaired:
    arguments: dict[str, Any] = field(default_factory=dict)
    repairs: list[str] = field(default_factory=list)
    problem: str | None = None


def repair(sent: Any, schema: Schema) -> Repaired:
    """Read the arguments that a model sent, and fit their types to the schema where the intent is plain."""
    repairs: list[str] = []
    try:
        value = _decoded(sent, repairs)
    except ValueError as error:
        return Repaired(problem=f"the arguments are not JSON ({error}): {str(sent)[:200]}")
    if not isinstance(value, dict):
        return Repaired(problem=f"the arguments must be a JSON object, not {json.dumps(value)[:200]}")
    return Repaired(_Fitter(schema, repairs).fit(value, schema, ""), repairs)


def as_sent(sent: Any) -> Repaired:
    """Read the arguments that a model sent, and mend nothing. Providers spell "no arguments" in several ways."""
    read = repair(sent, {})
    if read.repairs and read.arguments:
        return Repaired(problem=f"the arguments must be a JSON object, not {str(sent)[:200]}")
    return Repaired(read.arguments, problem=read.problem)


def problem_with(arguments: dict[str, Any], schema: Schema) -> str | None:
    """Say what is still wrong with the arguments, in words that a model can act on."""
    import jsonschema
    import referencing

    # An empty registry: a `$ref` to another document is never fetched.
    validator = jsonschema.validators.validator_for(schema)(schema, registry=referencing.Registry())
    try:
        error = jsonschema.exceptions.best_match(validator.iter_errors(arguments))
    except Exception:  # a schema that is itself broken: its app judges the arguments
        return None
    if error is None:
        return None
    place = ".".join(map(str, error.absolute_path))
    return f"{place}: {error.message[:300]}" if place else error.message[:300]


def _decoded(sent: Any, repairs: list[str]) -> Any:
    if sent is None or (isinstance(sent, str) and sent.strip() in ("", "null")):
        repairs.append("read empty arguments as {}")
        return {}
    if not isinstance(sent, str):
        return _shallow(sent)
    if fenced := _FENCE.fullmatch(sent.strip()):
        repairs.append("took the arguments out of a code fence")
        sent = fenced[1]
    value = _loads(sent)
    if isinstance(value, str):
        repairs.append("read the arguments from a string")
        return _decoded(value, repairs)
    return value


def _loads(text: str) -> Any:
    def reject(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not a number")

    try:
        value = _shallow(json.loads(text, parse_constant=reject))
        # An escape may spell half of a surrogate pair, which no tool could store and no SDK send back.
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except RecursionError:
        raise ValueError(f"nested more than {MAX_DEPTH} deep") from None


def _shallow(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(f"nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _shallow(inner, depth + 1)
    return value


@dataclass
class _Fitter:
    root: Schema
    repairs: list[str]

    def fit(self, value: Any, schema: Schema, place: str) -> Any:
        if not self._allows(schema, value):
            value = self._converted(value, schema, place)
        if isinstance(value, list):
            items = [option["items"] for option in alternatives(schema, self.root) if "items" in option]
            if len(items) == 1:
                return [self.fit(item, items[0], f"{place}[{index}]") for index, item in enumerate(value)]
        return self._fit_fields(value, schema, place) if isinstance(value, dict) else value

    def _fit_fields(self, value: dict[str, Any], schema: Schema, place: str) -> dict[str, Any]:
        known = properties(schema, self.root)
        required = {name for option in alternatives(schema, self.root) for name in option.get("required") or ()}
        fitted = {}
        for name, inner in value.items():
            inner_place = f"{place}.{name}".lstrip(".")
            if name not in known:
                fitted[name] = inner
            elif inner is None and name not in required and not self._allows(known[name], None):
                self.repairs.append(f"{inner_place}: read null as left out")
            else:
                fitted[name] = self.fit(inner, known[name], inner_place)
        return fitted

    def _converted(self, value: Any, schema: Schema, place: str) -> Any:
        if isinstance(value, str):
            fenced = _FENCE.fullmatch(value.strip())
            try:
                other = _loads(fenced[1] if fenced else value)
            except ValueError:
                return value
        elif type(value) is int:  # not a float: 1.10 would lose a digit
            other = str(value)
        else:
            return value
        if not self._allows(schema, other):
            return value
        self.repairs.append(f"{place}: read {_TYPES[type(value)]} as {_TYPES[type(other)]}")
        return other

    def _allows(self, schema: Schema, value: Any) -> bool:
        kinds = {_TYPES[type(value)]} | ({"number"} if type(value) is int else set())
        for option in alternatives(schema, self.root):
            declared = option.get("type")
            if "enum" in option:
                if value in option["enum"]:
                    return True
            elif not declared or kinds & ({declared} if isinstance(declared, str) else set(declared)):
                return True
        return False
