"""Says what a cell missed, and groups the misses that are alike."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from harness.contract.results import Cell
from harness.text import one_line

MAX_SHOWN = 3  # of the values that differ in one place of a group's title
MAX_SHOWN_LENGTH = 30
COMMON = 0.1  # the share of alike misses at which a value gets a group of its own
_QUOTED_ANSWER = re.compile(r'(?:, got|:) "(.*)"')  # it comes last, and may hold quotes itself
_VALUE = re.compile(
    r"""(
      (?: (?<=,[ ]got[ ]) | (?<=:[ ]) ) " .* "   # the answer
    | (?<!\w) ' (?:[^'\\]|\\.)* (?:'|$)     # a quotation, which may have been cut short
    | " (?:[^"\\]|\\.)* (?:"|$)
    | \b \w* \d (?:[\w.,:/-]*\w)?           # a number, a date or a code
    | (?<=[a-z,][ ]) [A-Z][a-z]+ (?:[ ][A-Z][a-z]+)* \b   # a name inside a sentence
    )""",
    re.VERBOSE,
)


class MissGroup(NamedTuple):
    key: str
    status: str
    title: str
    cells: list[Cell]
    words: tuple[str, ...]  # what its reasons have between their values

    def of_only(self, cells: list[Cell]) -> "MissGroup":
        """Return the group of some of its cells, with only their values in its title."""
        if len(cells) == len(self.cells):
            return self
        misses = [miss for cell in cells for words, miss in _misses_of(cell) if words == self.words]
        return self._replace(title=_title(self.words, misses), cells=cells)


class _Miss(NamedTuple):
    cell: Cell
    values: list[str]


def reasons_of(cell: Cell) -> list[str]:
    """Return a line for each expectation that the cell missed, or else its one reason."""
    missed = [f"{check.name}: {check.reason}" for check in cell.checks if not check.passed]
    return missed if len(missed) > 1 and cell.cause == "missed" else [cell.reason] if cell.reason else []


def reasons_beside_answer(cell: Cell) -> list[str]:
    """Return those lines for a page that shows the answer, so that they need not quote it."""
    start = one_line(cell.answer[:60])

    def without_answer(quote: re.Match[str]) -> str:
        return "" if start and quote[1].startswith(start) else quote[0]

    return [one_line(_QUOTED_ANSWER.sub(without_answer, reason), 600) for reason in reasons_of(cell)]


def miss_groups(cells: Iterable[Cell], controls: Container[str]) -> list[MissGroup]:
    """Group misses whose reasons differ only in their values, with the models' commonest first."""
    alike = defaultdict(list)
    for cell in cells:
        for words, miss in _misses_of(cell):
            alike[cell.status, words].append(miss)
    groups = []
    for (status, words), misses in alike.items():
        for value, members in _by_common_value(misses):
            key = hashlib.sha256(repr((status, words, value)).encode()).hexdigest()[:12]
            distinct = list({miss.cell.id: miss.cell for miss in members}.values())
            groups.append(MissGroup(key, status, _title(words, members), distinct, words))
    return sorted(groups, key=lambda group: -sum(cell.model not in controls for cell in group.cells))


def _misses_of(cell: Cell) -> Iterator[tuple[tuple[str, ...], _Miss]]:
    for reason in reasons_of(cell) or ["No reason was recorded."]:
        pieces = _VALUE.split(one_line(reason, 1000))
        yield tuple(pieces[::2]), _Miss(cell, pieces[1::2])


def _by_common_value(misses: list[_Miss]) -> Iterator[tuple[str, list[_Miss]]]:
    """Set apart what many tasks wanted, such as a label. A value that one task drew or holds is no kind of miss."""
    places = range(len(misses[0].values))
    first = next((place for place in places if len({miss.values[place] for miss in misses}) > 1), None)
    by_value = defaultdict(list)
    for miss in misses:
        by_value["" if first is None else miss.values[first]].append(miss)
    rest = []
    for value, members in by_value.items():
        if len(members) >= COMMON * len(misses) and len({miss.cell.task for miss in members}) > 1:
            yield value, members
        else:
            rest += members
    if rest:
        yield "", rest


def _title(words: Sequence[str], misses: Sequence[_Miss]) -> str:
    title = words[0]
    for place, word in enumerate(words[1:]):
        values = [value for value, _ in Counter(miss.values[place] for miss in misses).most_common()]
        shown = [value for value in values[:MAX_SHOWN] if len(value) <= MAX_SHOWN_LENGTH]
        choices = " | ".join(shown + ["…"] * (len(shown) < len(values)))
        title += (one_line(values[0], 100) if len(values) == 1 else f"({choices})" if shown else choices) + word
    return one_line(title, 400)
