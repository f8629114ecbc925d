"""An allow-list for JSON, at every depth. What a shape does not name is refused.

A shape is one of:
    {"field": shape}     an object with these fields at most
    [shape]              a list
    {"a", "b"}           one of these values
    str, int, ...        a value of that type
    re.compile(...)      a string that starts so
    (shape, shape)       the one for the value's kind: object, list or other
    By("type", a=shape)  an object, whose shape depends on one field
    ANY                  data that the provider does not act on, such as a tool's schema or arguments
`null` is allowed anywhere: it asks for nothing.
"""

import re
from typing import Any

Shape = Any
ANY = object
NUMBER = int | float
INLINE_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,")


class By:
    def __init__(self, field: str, absent: str | None = None, /, **shapes: dict[str, Shape]) -> None:
        self.field = field
        self.absent = absent  # the kind of an object that lacks the field
        self.shapes = shapes

    def plus(self, **shapes: dict[str, Shape]) -> "By":
        return By(self.field, self.absent, **(self.shapes | shapes))


def violation(value: Any, shape: Shape, place: str = "") -> str | None:
    """The first thing in `value` that the shape does not allow."""
    if value is None or shape is ANY:
        return None
    if isinstance(shape, tuple):
        kinds = (dict, By) if isinstance(value, dict) else (list,) if isinstance(value, list) else ()
        fitting = [one for one in shape if (isinstance(one, kinds) if kinds else not isinstance(one, dict | By | list))]
        return violation(value, (fitting or shape)[0], place)
    if isinstance(shape, By) and isinstance(value, dict):
        kind = shape.absent if value.get(shape.field) is None else value[shape.field]
        if not isinstance(kind, str) or kind not in shape.shapes:
            return f"{place}.{shape.field} is {str(kind)[:60]!r}"
        return violation(value, {shape.field: str} | shape.shapes[kind], place)
    if isinstance(shape, dict) and isinstance(value, dict):
        if extra := [field for field in value if field not in shape]:
            return f"the field {f'{place}.{extra[0][:60]}'.lstrip('.')}"
        found = (violation(value[field], shape[field], f"{place}.{field}".lstrip(".")) for field in value)
        return next(filter(None, found), None)
    if isinstance(shape, list) and isinstance(value, list):
        found = (violation(item, shape[0], f"{place}[{index}]") for index, item in enumerate(value))
        return next(filter(None, found), None)
    return None if _is_allowed_scalar(value, shape) else f"{place or 'the body'} is {str(value)[:60]!r}"


def _is_allowed_scalar(value: Any, shape: Shape) -> bool:
    if isinstance(value, dict | list) or isinstance(shape, dict | list | By):
        return False
    if isinstance(shape, re.Pattern):
        return isinstance(value, str) and bool(shape.match(value))
    return value in shape if isinstance(shape, set) else isinstance(value, shape)
