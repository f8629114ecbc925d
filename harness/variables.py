"""Reads `${NAME}`, `${env:NAME}` and `${NAME:-default}`, wherever a suite writes them. `$${` is a plain `${`."""

import re
from collections.abc import Callable
from typing import NamedTuple

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
# A default may hold a pair of braces, as JSON does.
_SYNTAX = re.compile(rf"\$\$\{{|\$\{{(?P<env>env:)?(?P<name>{NAME})(?::-(?P<default>(?:[^{{}}]|\{{[^{{}}]*\}})*))?\}}")


class Reference(NamedTuple):
    name: str
    default: str | None = None


def references(text: str, *, in_shell: bool = False) -> list[Reference]:
    """In a shell's script, a plain `${NAME}` is the shell's own, and only `${env:NAME}` is the run's."""
    found = _SYNTAX.finditer(text)
    return [Reference(one["name"], one["default"]) for one in found if one["env" if in_shell else "name"]]


def fill(text: str, value_of: Callable[[str], str], *, in_shell: bool = False) -> str:
    """Fill in each reference. A variable that is empty gives way to its default."""

    def filled(found: re.Match[str]) -> str:
        if in_shell and not found["env"]:
            return found[0]
        return (value_of(found["name"]) or found["default"] or "") if found["name"] else "${"

    return _SYNTAX.sub(filled, text)


def is_reference(text: str) -> bool:
    found = _SYNTAX.fullmatch(text)
    return bool(found and found["name"])


def without_references(text: str) -> str:
    return _SYNTAX.sub(" ", text)


def escaped(text: str) -> str:
    """Return what `fill` turns into this very text."""
    return text.replace("${", "$${")
