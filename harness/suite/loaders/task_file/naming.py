"""Names each expectation as it was written, before a table's cells are put in, so that all rows share its name."""

from collections import Counter
from typing import Any

from harness.checks.expect import KINDS, kind_of
from harness.checks.expect.expectation import as_list
from harness.suite.placeholders import PLACEHOLDER, cell_text
from harness.text import one_line


def with_names(fields: dict[str, Any]) -> dict[str, Any]:
    """Return a case's fields with `always`, `expect` and each turn's `expect` as lists of named expectations."""
    fields = dict(fields)
    for field, prefix in (("always", "always "), ("expect", "")):
        if field in fields:
            fields[field] = named(fields[field], prefix)
    turns = as_list(fields.get("prompt"))
    if isinstance(turns, list) and any(map(_has_expect, turns)):
        fields["prompt"] = [
            turn | {"expect": named(turn["expect"], f"turn {number} ")} if _has_expect(turn) else turn
            for number, turn in enumerate(turns, 1)
        ]
    return fields


def _has_expect(turn: Any) -> bool:
    return isinstance(turn, dict) and "expect" in turn


def named(written: Any, prefix: str = "") -> Any:
    """Name each by its kind. Two of a kind also get what they are about, and two with one name a number."""
    expectations = as_list(written)
    if not isinstance(expectations, list):
        return written  # validation says what is wrong
    kinds = [kind_of(one) for one in expectations]
    seen: Counter[str] = Counter()
    result = []
    for kind, one in zip(kinds, expectations, strict=True):
        if kind in KINDS:
            subject = f" ({_subject(one[kind])})" if kinds.count(kind) > 1 else ""
            name = _subject(one["name"], 60) if one.get("name") else f"{prefix}{kind}{subject}"
            seen[name] += 1
            one = one | {"name": f"{name} ({seen[name]})" if seen[name] > 1 else name}
        result.append(one)
    return result


def _subject(value: Any, limit: int = 40) -> str:
    if isinstance(value, dict):
        value = value["path"] if list(value) == ["path"] else list(value)
    text = ", ".join(map(cell_text, value)) if isinstance(value, list) else cell_text(value)
    return one_line(PLACEHOLDER.sub(lambda match: f"<{match['column']}>" if match["column"] else "", text), limit)
