"""Writes the viewer's addresses, and cuts a long list into pages."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

Query = Mapping[str, str]


def runs_url(**query: str) -> str:
    return f"/{_query_string(query)}"


def run_url(run_id: str, **query: str) -> str:
    return f"/runs/{quote(run_id, safe='')}{_query_string(query)}"


def figures_url(run_id: str) -> str:
    return f"{run_url(run_id)}/figures"


def cell_url(run_id: str, cell_id: str, beside: str = "", of: str = "") -> str:
    """Return the address of a cell, alone or beside another, which may be of another run."""
    return f"{run_url(run_id)}/cells/{quote(cell_id, safe='@+')}{_query_string({'beside': beside, 'of': of})}"


def compare_url(before: str, after: str) -> str:
    return f"/compare{_query_string({'a': before, 'b': after})}"


class Page(NamedTuple):
    shown: Sequence[Any]
    start: int
    total: int
    previous: str | None
    next: str | None


def page_of(items: Sequence[Any], size: int, query: Query, name: str) -> Page:
    """Return the page whose number the query gives under `name`. Any other value means the nearest page."""
    last = max(1, -(-len(items) // size))
    asked = query.get(name, "")[:9]
    number = min(max(int(asked), 1), last) if asked.isdecimal() else 1
    start = (number - 1) * size

    def address(other: int) -> str | None:
        return _query_string({**query, name: str(other)}) if 1 <= other <= last else None

    return Page(items[start : start + size], start, len(items), address(number - 1), address(number + 1))


def _query_string(query: Query) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"?{urlencode(given)}" if given else ""
