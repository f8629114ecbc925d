"""Checks JSON against an allow-list, at every depth. What a shape does not name is not allowed.

A shape is one of:
    {"field": shape}          an object with these fields at most
    [shape]                   a list
    {"a", "b"}                one of these values
    str, int, ...             a value of that type
    re.compile(...)           a string that starts so
    (shape, shape)            the one for the value's kind: object, list or scalar
    Tagged("type", a=shape)   an object, whose shape depends on one field
    CommaList("a", "b")       a header's value that lists some of these words
    ANY                       data that the provider does not act on, such as a tool's schema or arguments
`null` is allowed anywhere, because it asks for nothing.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from harness.suite.request_fields import normalize

Json = dict[str, Any]
Shape = Any
Fields = dict[str, Shape]
ANY = object
NUMBER = int | float
EMPTY_LIST: Shape = [set()]
INLINE_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,")
INLINE_PDF = re.compile(r"data:application/pdf;base64,")
SAMPLING: Fields = dict.fromkeys(
    ("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty"), NUMBER
)

_MAX_QUOTED = 60  # characters of a name or a value in a message
# Request fields that agents' libraries send in more than one format
DIRECT_CALLER: Fields = {"caller": {"type": {"direct"}}}
TOOL_OPTIONS: Fields = {"allowed_callers": [{"direct"}], "defer_loading": bool}
OUTPUT_FORMAT: Fields = {"type": str, "name": str, "description": str, "strict": bool, "schema": ANY}
BREAKPOINT: Fields = {"prompt_cache_breakpoint": {"mode": str, "ttl": str}}
INLINE_FILE: Fields = {"filename": str, "file_data": re.compile(r"data:[\w.+/-]+;base64,")}
CUSTOM_TOOL: Fields = {"name": str, "description": str, "format": ANY}  # the client runs it, on free text
OPENAI: Fields = {
    **SAMPLING,
    "metadata": ANY,
    "parallel_tool_calls": bool,
    "prompt_cache_key": str,
    "prompt_cache_options": {"mode": str, "ttl": str, "comparison_response_id": str, "prewarm": bool},
    "prompt_cache_retention": str,
    "safety_identifier": str,
    "service_tier": {"auto", "default"},
    "store": bool,
    "stream_options": {"include_usage": bool, "include_obfuscation": bool},
    "top_logprobs": int,
    "user": str,
}


class Tagged:
    """An object whose fields depend on the value of one of them, its tag."""

    def __init__(self, tag: str, default: str | None = None, /, **kinds: Fields) -> None:
        self.tag = tag
        self.default = default  # the kind of an object that has no tag
        self.kinds = kinds

    def plus(self, **kinds: Fields) -> "Tagged":
        """Return a copy with these kinds added. A kind that exists already gains the fields given."""
        merged = dict(self.kinds)
        for kind, fields in kinds.items():
            merged[kind] = merged.get(kind, {}) | fields
        return Tagged(self.tag, self.default, **merged)


@dataclass(frozen=True)
class Exactly:
    """The one value that a field may have. With any other, it is screened as if no list named it."""

    value: Any


class CommaList:
    """A header that lists words. Each word is screened as if it were a field."""

    def __init__(self, *words: str) -> None:
        self.words = words


@dataclass(frozen=True)
class Violation:
    description: str
    allow_field: str | None = None  # the entry of `allow_fields` that would admit it, if any would
    unknown: bool = False  # the field is not allowed only because no list names it


def violation(
    value: Any,
    shape: Shape,
    *,
    forbids: Callable[[str], bool],
    is_costly: Callable[[str], bool],
    place: str = "",
    allow_fields: Sequence[str] = (),
) -> Violation | None:
    """Return the first thing in `value` that is refused on purpose, or else the first unknown field.

    An unknown field comes last so that it cannot hide a forbidden one.
    """
    first_unknown = None
    for found in _Checker(forbids, is_costly, {normalize(path) for path in allow_fields}).check(value, shape, place):
        if not found.unknown:
            return found
        first_unknown = first_unknown or found
    return first_unknown


@dataclass
class _Checker:
    """Walks a value and its shape together. A place is a path with list positions, such as `tools[1].name`."""

    forbids: Callable[[str], bool]
    is_costly: Callable[[str], bool]
    allowed: set[str]  # the row's `allow_fields`, normalized

    def check(self, value: Any, shape: Shape, place: str) -> Iterator[Violation]:
        if value is None or shape is ANY:
            return
        if isinstance(shape, tuple):
            yield from self.check(value, _alternative_for(value, shape), place)
        elif isinstance(shape, Tagged) and isinstance(value, dict):
            yield from self._check_tagged(value, shape, place)
        elif isinstance(shape, dict) and isinstance(value, dict):
            for name, inner in value.items():
                yield from self._check_field(name, inner, shape, place)
        elif isinstance(shape, list) and isinstance(value, list):
            for index, item in enumerate(value):
                yield from self.check(item, shape[0], f"{place}[{index}]")
        elif isinstance(shape, CommaList) and isinstance(value, str):
            words = [word.strip() for word in value.split(",") if word.strip()]
            yield from self.check(dict.fromkeys(words, True), dict.fromkeys(shape.words, bool), place)
        elif not _is_allowed_scalar(value, shape):
            path = _path_of(place)
            if not self.is_costly(path):
                yield Violation(f"{place or 'the body'} is {_quote(value)}")
            elif normalize(path) not in self.allowed:
                yield Violation(f"{place} is {_quote(value)}", allow_field=path)
            else:
                yield from self._forbidden_within(value, place)

    def _check_tagged(self, value: dict[str, Any], shape: Tagged, place: str) -> Iterator[Violation]:
        kind = shape.default if value.get(shape.tag) is None else value[shape.tag]
        if isinstance(kind, str) and kind in shape.kinds:
            yield from self.check(value, {shape.tag: str} | shape.kinds[kind], place)
        else:
            yield Violation(f"{place}.{shape.tag} is {_quote(kind)}")

    def _check_field(self, name: str, value: Any, fields: Fields, parent: str) -> Iterator[Violation]:
        if isinstance(fields.get(name), Exactly):
            if value == fields[name].value:
                return
            fields = {}
        if name in fields:
            yield from self.check(value, fields[name], _join(parent, name))
            return
        if value is None:
            return
        place = _join(parent, name[:_MAX_QUOTED])
        path = _path_of(place)
        description = f"the field {place}"
        if self.forbids(path) or _is_respelling(name, fields):
            yield Violation(description)
        elif normalize(path) in self.allowed:
            yield from self._forbidden_within(value, place)
        elif isinstance(value, dict | list) and self._has_allowed_child(path):
            yield from self.check(value, ({}, [{}]), place)
        else:
            yield from self._forbidden_within(value, place)
            yield Violation(description, allow_field=path, unknown=not self.is_costly(path))

    def _has_allowed_child(self, path: str) -> bool:
        return any(allowed.startswith(f"{normalize(path)}.") for allowed in self.allowed)

    def _forbidden_within(self, value: Any, place: str) -> Iterator[Violation]:
        """Search a value that has no shape for the fields that no row may send."""
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield from self._forbidden_within(item, f"{place}[{index}]")
        elif isinstance(value, dict):
            for name, inner in value.items():
                inner_place = _join(place, name[:_MAX_QUOTED])
                if inner is not None and self.forbids(_path_of(inner_place)):
                    yield Violation(f"the field {inner_place}")
                yield from self._forbidden_within(inner, inner_place)


def _is_respelling(name: str, fields: Fields) -> bool:
    """Say whether a name is a screened field's in other letters, which a lenient server would take as that field."""
    return normalize(name) in map(normalize, fields)


def _alternative_for(value: Any, alternatives: tuple[Shape, ...]) -> Shape:
    for shape in alternatives:
        is_object, is_list = isinstance(shape, dict | Tagged), isinstance(shape, list)
        if is_object == isinstance(value, dict) and is_list == isinstance(value, list):
            return shape
    return alternatives[0]


def _is_allowed_scalar(value: Any, shape: Shape) -> bool:
    if isinstance(value, dict | list) or isinstance(shape, dict | list | Tagged | CommaList):
        return False
    if isinstance(shape, re.Pattern):
        return isinstance(value, str) and bool(shape.match(value))
    if isinstance(shape, set):
        return value in shape
    return isinstance(value, shape)


def _join(parent: str, name: str) -> str:
    return f"{parent}.{name}" if parent else name


def _path_of(place: str) -> str:
    return re.sub(r"\[\d+\]", "", place)


def _quote(value: Any) -> str:
    return repr(str(value)[:_MAX_QUOTED])
