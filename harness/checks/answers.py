"""Checks that an answer gives a number or a code. docs/reference.md states the rule, with its measured rates.

`numerals` finds the values, `mentions` says what part each plays, and `_given` chooses among them.
"""

import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import groupby
from typing import TypeVar

from harness.checks.check import Miss
from harness.checks.mentions import CURRENCIES, Mention, Role, describe, split_bold, unit_named, unit_of
from harness.checks.numerals import find_numerals, without_markup
from harness.text import one_line

Number = str | int | float | Decimal
T = TypeVar("T")
RIVAL_FACTOR = 4  # a guess or a number with no unit that is this close in size reads as a second answer
MAX_VALUES = 500  # read at each end, so that a model which counts for ever cannot stall its check
_GAVE_UP = re.compile(
    r"(?i)\bI(?:'m| am| was| have)? (?:\w+ )?(?:couldn't|could not|unable|wasn't able|not able|can(?:no|')t find)"
    r"|\b(?:failed(?! \w+s\b)|g[ai]ve up|giving up|timed out|no luck|without success|did(?:n't| not) work)\b"
)
_TRIES = {"attempt", "try", "trie", "retry", "retrie", "time"}  # as `unit_of` spells them


def expect_number(answer: str, wanted: Number, *, working: Iterable[Number] = ()) -> None:
    """Raise `Miss` unless this is the number that the answer gives, in any fair spelling.

    With a unit, as in "5 kg", the answer must write that unit too. `working` lists other numbers that the answer may
    fairly show, such as the amounts that were added up.
    """
    amount, _, written_unit = str(wanted).strip().partition(" ")
    value, unit = Decimal(amount), unit_named(written_unit)
    text, bold = split_bold(without_markup(answer))
    mentions = []
    for numeral in _both_ends(find_numerals(text)):
        reading = value if value in numeral.values else numeral.values[0]
        mentions.append(Mention(numeral.start, numeral.end, reading, unit_of(text, numeral.end, numeral.currency)))
    describe(text, bold, mentions)
    shown = {Decimal(str(one)) for one in working} - {value}
    for mention in mentions:
        if mention.value in shown and mention.role == Role.STATED and not mention.concludes:
            mention.role = Role.DETAIL
    _expect(value, wanted, _given(text, mentions), mentions, answer)
    if unit and not any(one.value == value and one.unit == unit and one.role >= Role.ASIDE for one in mentions):
        raise Miss(f"Wanted {wanted}, but the answer does not write that unit: {quoted(answer)}.")


def expect_code(answer: str, wanted: str) -> None:
    """Raise `Miss` unless the answer gives this code, such as `RC-48213`, and no rival with the same letters."""
    if not re.fullmatch(r"[A-Za-z]+-[0-9]+", wanted):
        raise ValueError(f"expect_code takes a code such as RC-48213, not {wanted!r}; search the answer yourself")
    letters, digits = wanted.split("-")
    text, bold = split_bold(without_markup(answer))
    with_letters = rf"(?i)(?<![a-z0-9]){letters} ?[-\u2013\u2014#_]? ?(\d[a-z0-9]*(?:-\d+)*)"
    digits_alone = rf"(?a)(?<![\w.,\u2013-])(?<![A-Z] )(\d{{{len(digits)}}})(?![\w-])"
    matches = list(re.finditer(with_letters, text)) or list(re.finditer(digits_alone, text))
    mentions = [Mention(match.start(), match.end(), match[1]) for match in _both_ends(matches)]
    describe(text, bold, mentions)
    for mention in mentions:
        mention.sentence = 0  # codes are not worked out, so coming first does not settle between two of them
    _expect(digits, wanted, _given(text, mentions), mentions, answer)


def numbers_in(text: str) -> list[Decimal]:
    """Return the numbers that stand by themselves in a text, each in its usual reading."""
    plain, _ = split_bold(without_markup(text))
    return [numeral.values[0] for numeral in find_numerals(plain)]


def quoted(answer: str) -> str:
    """Shorten an answer to one line, for the reason of a miss."""
    return f'"{one_line(answer, 200)}"' if answer.strip() else "no answer"


def _both_ends(values: list[T]) -> list[T]:
    return values[:MAX_VALUES] + values[MAX_VALUES:][-MAX_VALUES:]


def _expect(value: Decimal | str, wanted: Number, given: list[Mention], mentions: list[Mention], answer: str) -> None:
    if any(mention.value == value for mention in given):
        return
    if any(mention.value == value for mention in mentions):
        how = f"gives {one_line(str(given[0].value), 40)}" if given else "does not settle on it"
        raise Miss(f"Wanted {wanted}, but the answer {how}: {quoted(answer)}.")
    raise Miss(f"Wanted {wanted} in the answer, got {quoted(answer)}.")


def _given(text: str, mentions: list[Mention]) -> list[Mention]:
    """Return what the answer gives: one value, or none, or in a plain statement one of each kind."""
    corrections = [place for place, one in enumerate(mentions) if one.corrects and one.role >= Role.STATED]
    mentions = mentions[max(corrections, default=0) :]
    if marked := [one for one in mentions if one.role == Role.ANSWER]:
        return marked[-1:]
    conclusions = _conclusions(mentions)
    opening = _opening_result(mentions, conclusions)
    if any(one.role == Role.RESULT for one in mentions):
        return [opening or _only_bold(mentions) or _last_conclusion(conclusions)]
    stated = _stated(mentions)
    if _GAVE_UP.search(text):  # then a number in passing, or a count of tries, is no answer
        stated = [one for one in stated if one.role >= Role.STATED and one.unit not in _TRIES]
    return [opening, *(one for one in stated if not _competes(one, opening))] if opening else stated


def _conclusions(mentions: list[Mention]) -> list[Mention]:
    """Return the value that each sentence arrives at."""
    conclusions = []
    result = None  # of the latest calculation
    for _, sentence in groupby((one for one in mentions if one.role >= Role.DETAIL), lambda one: one.sentence):
        ranked: list[tuple[int, int, Mention]] = []
        for one in sentence:
            if one.role == Role.RESULT:
                result = one.value
            ranked.append((_rank(one, result), one.start, one))
        conclusions.append(max(ranked)[-1])
    return conclusions


def _rank(one: Mention, result: Decimal | str | None) -> int:
    """Put a new result first, then the latest result said again, then any new value."""
    is_stated = one.role >= Role.STATED
    if one.role == Role.RESULT or (is_stated and (one.is_bold or (one.is_new and one.concludes))):
        return 4
    return 2 + is_stated if one.value == result else is_stated + one.is_new


def _last_conclusion(conclusions: list[Mention]) -> Mention:
    """Pass over closing remarks: those that neither calculate, conclude nor give a new value of the same kind."""
    last = conclusions[0]
    for one in conclusions:
        goes_on = one.is_new and one.role == Role.STATED and _competes(one, last)
        concludes = one.concludes and (one.is_new or one.role == Role.STATED)
        if one.role == Role.RESULT or concludes or goes_on:
            last = one
    return last


def _only_bold(mentions: list[Mention]) -> Mention | None:
    """Return the one value that is in bold, unless the working goes on from it."""
    bold = [one for one in mentions if one.is_bold and one.role >= Role.STATED]
    if len({one.value for one in bold}) != 1:
        return None
    return None if _is_input(bold[-1], mentions[mentions.index(bold[-1]) :]) else bold[-1]


def _is_input(one: Mention, mentions: Iterable[Mention]) -> bool:
    return any(other.role == Role.OPERAND and other.value == one.value for other in mentions)


def _opening_result(mentions: list[Mention], conclusions: list[Mention]) -> Mention | None:
    """Return the value that the answer opens with, if it stands alone or is where the working arrives."""
    if not conclusions:
        return None
    first = next(one for one in mentions if one.role >= Role.DETAIL)
    rivals = [one for one in mentions if one.value != first.value and (one.is_alone or one.role == Role.GUESS)]
    if first.is_alone and not rivals:
        return first
    items = [one.value for one in conclusions if one.is_item and isinstance(one.value, Decimal)]
    if not conclusions[0].is_item and len(items) > 1 and sum(items) == conclusions[0].value:
        return conclusions[0]  # the list is its breakdown
    return next((one for one in (conclusions[0], first) if _is_arrived_at(one, mentions, conclusions[1:])), None)


def _is_arrived_at(opening: Mention, mentions: list[Mention], later: list[Mention]) -> bool:
    """Tell an opening result from a given fact that a step of the working happens to equal."""
    arrivals = [one for one in later if one.value == opening.value]
    if not arrivals:
        return False
    rest = [one for one in later if one.start > arrivals[-1].start]
    is_calculated = any(one.role == Role.RESULT for one in arrivals)
    beside = [one for one in mentions if one.sentence <= opening.sentence and one is not opening]
    is_sole = all(one.role in (Role.DENIED, Role.ASIDE, Role.DETAIL) for one in beside)
    calculations = sum(one.role == Role.RESULT for one in rest)
    if not calculations:
        return is_calculated or (is_sole and (len(rest) <= 1 or any(one.concludes for one in arrivals)))
    if not is_sole or opening.is_item or calculations > 1 or len(rest) > 2 or not (is_calculated or opening.ends_line):
        return False
    # A calculation follows. It is more working if it joins this value to another result, or if the value was an input.
    earlier = [one for one in mentions if one.start < arrivals[-1].start]
    operands = [one.value for one in mentions[len(earlier) :] if one.role == Role.OPERAND]
    if opening.value not in operands:
        return True
    operands.remove(opening.value)
    joins = any(one.role == Role.RESULT and one.value in operands for one in mentions)
    return not joins and (not _is_input(opening, earlier) or opening.ends_line)


def _stated(mentions: list[Mention]) -> list[Mention]:
    """Return the firmest value of each kind, unless another as firm, or a later guess, leaves it in doubt."""
    given = []
    for one in mentions:
        rivals = (other for other in mentions if other.value != one.value and _competes(one, other))
        if one.role >= Role.ASIDE and not any(_prevails(other, one) for other in rivals):
            given.append(one)
    return given


def _prevails(other: Mention, one: Mention) -> bool:
    if other.role == Role.GUESS:
        return other.start > one.start and _is_close(one, other)
    return _firmness(other) >= _firmness(one)


def _firmness(one: Mention) -> tuple[int, ...]:
    """Of two conclusions the later stands, and of two plain statements the earlier. A list's items are equals."""
    if one.concludes:
        return one.role, 2, one.start
    return (one.role, one.is_bold, -1, 0) if one.is_item else (one.role, one.is_bold, 0, -one.sentence)


def _competes(one: Mention, other: Mention) -> bool:
    """Say whether another value could be an answer to the same question."""
    if one.unit == other.unit or (one.role == Role.ASIDE and one.unit not in CURRENCIES.values()):
        return True
    return not (one.unit and other.unit) and _is_close(one, other)


def _is_close(one: Mention, other: Mention) -> bool:
    if isinstance(one.value, str) or isinstance(other.value, str):
        return True
    low, high = sorted((one.value / RIVAL_FACTOR, one.value * RIVAL_FACTOR))
    return low <= other.value <= high
