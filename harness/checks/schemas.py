"""Checks a JSON Schema, and a value against one. Nothing is ever fetched for a `$ref`.

`jsonschema` is imported where it is used, since it is slow to load and most suites have no schema.
"""

import contextlib
import difflib
import json
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from fractions import Fraction
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from harness.text import one_line

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

# Those that need no other package, so that a verdict does not depend on what is installed.
_FORMATS = ("date", "ipv4", "ipv6", "uuid")
_EMAIL = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w-]+(?:\.[\w-]+)*")  # the library asks only for an @
_DATE_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)")
_NUMERIC = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_NUMERIC |= {f"{end}{what}" for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")}


class SchemaError(ValueError):
    def __init__(self, problem: str, location: Sequence[str | int] = ()) -> None:
        super().__init__(problem)
        self.location = list(location)  # within the schema


def checked_schema(written: dict[str, Any]) -> dict[str, Any]:
    """Return the schema as its author meant it. Raises `SchemaError`."""
    try:
        schema: dict[str, Any] = _retyped(written)
        _validator(json.dumps(schema))
    except (RecursionError, OverflowError):
        raise SchemaError("it is nested too deeply, or a pattern is too large") from None
    return schema


def misfit(value: Any, schema: dict[str, Any]) -> str | None:
    """Say where and how a value does not fit a schema."""
    from jsonschema.exceptions import best_match

    error = best_match(_validator(json.dumps(schema)).iter_errors(value))
    return f"at {one_line(error.json_path, 80)}, {one_line(error.message, 200)}" if error else None


def _retyped(value: Any, key: str = "") -> Any:
    """Mend what YAML and a table's cells do to a schema: `0.50` is text there, and `type: null` names no type."""
    if isinstance(value, dict):
        is_data = key in ("const", "enum", "default", "examples")
        return value if is_data else {name: _retyped(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_retyped(item, key) for item in value]
    if key in _NUMERIC and isinstance(value, str):
        with contextlib.suppress(ValueError):
            return json.loads(value)
    return "null" if key == "type" and value is None else value


@lru_cache(maxsize=256)  # a table's rows share their schema
def _validator(text: str) -> "Validator":
    import jsonschema
    from referencing import Registry

    schema = json.loads(text)
    kind: Any = jsonschema.Draft202012Validator
    if isinstance(schema.get("$schema"), str):
        kind = jsonschema.validators.validator_for(schema, default=kind)
    keywords = {*kind.VALIDATORS, "then", "else", "minContains", "maxContains"}
    if schema and not keywords & schema.keys():
        example = "{type: object, required: [name]}"
        raise SchemaError(f"it has no keyword of JSON Schema, so anything would fit. Write one such as {example}")
    for part in _parts(schema, kind):
        for name in part.keys() - keywords:
            if close := difflib.get_close_matches(name, keywords, n=1, cutoff=0.85):
                problem = f"{name!r} is no keyword, so it would check nothing. Did you mean {close[0]!r}"
                raise SchemaError(problem, [*(_location(part, schema) or ()), name])
    formats = jsonschema.FormatChecker(_FORMATS)
    formats.checks("date-time", ValueError)(_is_date_time)
    formats.checks("email")(lambda value: not isinstance(value, str) or bool(_EMAIL.fullmatch(value)))
    schema.pop("$schema", None)  # or a `$ref` to the root would lead back to the library's own keywords
    validator: Validator = _as_meant(kind)(schema, registry=Registry(), format_checker=formats)
    return validator


def _as_meant(kind: Any) -> Any:
    """Return a validator class for which 19.99 is a multiple of 0.01, and that knows OpenAPI's `nullable`."""
    import jsonschema

    def multiple_of(validator: "Validator", step: float, value: Any, schema: Any) -> Iterator[Exception]:
        if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
            yield jsonschema.ValidationError(f"{value} is not a multiple of {step}")

    def of_type(validator: "Validator", types: Any, value: Any, schema: Any) -> Iterator[Exception]:
        if value is not None or schema.get("nullable") is not True:
            yield from kind.VALIDATORS["type"](validator, types, value, schema)

    extend: Any = jsonschema.validators.extend
    return extend(kind, {"multipleOf": multiple_of, "type": of_type})


def _parts(schema: dict[str, Any], kind: Any) -> Iterator[dict[str, Any]]:
    """Yield a schema and each one that it holds or refers to. Raises `SchemaError` for one that is not valid."""
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012, specification_with

    draft = specification_with(kind.ID_OF(kind.META_SCHEMA), default=DRAFT202012)

    def valid(part: Any) -> Any:
        try:
            kind.check_schema(part)
        except jsonschema.SchemaError as error:
            first = max([error, *error.context], key=lambda one: len(one.absolute_path))
            location = [*(_location(part, schema) or ()), *first.absolute_path]
            raise SchemaError(f"at {one_line(first.json_path, 80)}, {one_line(first.message, 150)}", location) from None
        return draft.create_resource(part)

    root = valid(schema)
    waiting, seen = [(root, Registry().resolver_with_root(root))], set()
    while waiting:
        resource, resolver = waiting.pop()
        part = resource.contents
        if not isinstance(part, dict) or id(part) in seen:
            continue
        seen.add(id(part))
        yield part
        waiting += [(inner, resolver.in_subresource(inner)) for inner in resource.subresources()]
        for name in part.keys() & {"$ref", "$dynamicRef"}:
            try:
                target = resolver.lookup(str(part[name]))
            except (Unresolvable, ValueError, TypeError):
                problem = f"{one_line(str(part[name]), 80)!r} is not within the schema, and nothing is fetched"
                location = [*(_location(part, schema) or ()), name]
                raise SchemaError(f"{problem}. Put it under `$defs`", location) from None
            if id(target.contents) not in seen:
                waiting.append((valid(target.contents), target.resolver))


def _location(part: object, within: Any) -> list[str | int] | None:
    if part is within:
        return []
    steps = within.items() if isinstance(within, dict) else enumerate(within) if isinstance(within, list) else ()
    for step, inner in steps:
        if (rest := _location(part, inner)) is not None:
            return [step, *rest]
    return None


def _is_date_time(value: object) -> bool:
    return not isinstance(value, str) or bool(
        _DATE_TIME.fullmatch(value.upper()) and datetime.fromisoformat(value.upper())
    )
