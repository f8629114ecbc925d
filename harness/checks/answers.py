"""Checks that an answer gives a number or a code, reading it as a person would.

`numerals` finds the values and `mentions` weighs each. The wanted value must be given, must not be one of two
alternatives, and must outweigh every value that competes with it. docs/reference.md says what stays ambiguous.
"""

import math
import re
from collections.abc import Iterable
from decimal import Decimal

from harness.checks.check import Miss
from harness.checks.mentions import Mention, Weight, split_bold, unit_after, unit_name, weigh
from harness.checks.numerals import find_numerals, without_markup
from harness.text import one_line

Number = str | int | float | Decimal
RIVAL_FACTOR = 4  # another number this close in size reads as a second answer
MAX_VALUES = 1000  # only the last are read, so that a model which counts for ever cannot stall its check
_YEARS = range(1900, 2101)


def expect_number(answer: str, wanted: Number, *, working: Iterable[Number] = ()) -> None:
    """Raise `Miss` unless the answer gives this number, in any fair spelling, and no rival to it.

    `working` lists other numbers that the answer may fairly show, such as the amounts that were added up.
    """
    value = Decimal(str(wanted))
    text, bold = split_bold(without_markup(answer))
    mentions = []
    for numeral in find_numerals(text)[-MAX_VALUES:]:
        reading = value if value in numeral.values else numeral.values[0]
        unit = unit_name(numeral.currency) or unit_after(text, numeral.end)
        mentions.append(Mention(numeral.start, numeral.end, reading, unit))
    weigh(text, bold, mentions)
    _set_working_aside(mentions)

    given = _firmest(mentions, value, wanted, answer)
    fair = {Decimal(math.floor(value)), Decimal(math.ceil(value)), *(Decimal(str(one)) for one in working)}
    fair |= _parts_of(value, mentions)
    for other in mentions:
        if other.value == value:
            continue
        is_harmless = other.value in fair or _is_year(text[other.start : other.end])
        if is_harmless and other.weight < Weight.ANSWER and other is not given.alternative:
            continue
        if _competes(given, other) and _prevails(other, given):
            raise Miss(f"Wanted {wanted} alone, but the answer also gives {_written(other)}: {quoted(answer)}.")


def expect_code(answer: str, wanted: str) -> None:
    """Raise `Miss` unless the answer gives this code, such as `RC-48213`, and no rival with the same letters."""
    if not re.fullmatch(r"[A-Za-z]+-[0-9]+", wanted):
        raise ValueError(f"expect_code takes a code such as RC-48213, not {wanted!r}; search the answer yourself")
    letters, digits = wanted.split("-")
    text, bold = split_bold(without_markup(answer))
    with_letters = rf"(?i)(?<![a-z0-9]){letters} ?[-\u2013\u2014#_]? ?(\d[a-z0-9]*(?:-\d+)*)"
    digits_alone = rf"(?a)(?<![\w.,\u2013-])(?<![A-Z] )(\d{{{len(digits)}}})(?![\w-])"
    matches = list(re.finditer(with_letters, text)) or list(re.finditer(digits_alone, text))
    mentions = [Mention(match.start(), match.end(), match[1]) for match in matches[-MAX_VALUES:]]
    weigh(text, bold, mentions)

    given = _firmest(mentions, digits, wanted, answer)
    for other in mentions:
        if other.value != digits and _prevails(other, given):
            count = len({mention.value for mention in mentions})
            raise Miss(f"Wanted {wanted} alone, but the answer gives {count} such codes: {quoted(answer)}.")


def numbers_in(text: str) -> list[Decimal]:
    """Return the numbers that stand by themselves in a text, each in its usual reading."""
    plain, _ = split_bold(without_markup(text))
    return [numeral.values[0] for numeral in find_numerals(plain)]


def quoted(answer: str) -> str:
    """Shorten an answer to one line, for the reason of a miss."""
    return f'"{one_line(answer, 200)}"' if answer.strip() else "no answer"


def _firmest(mentions: list[Mention], value: Decimal | str, wanted: Number, answer: str) -> Mention:
    """Return the mention that gives the wanted value most firmly, and withdraw those that it corrects."""
    giving = [mention for mention in mentions if mention.value == value and mention.weight > Weight.GUESS]
    if not giving:
        raise Miss(f"Wanted {wanted} in the answer, got {quoted(answer)}.")
    # What is said after a correction stands in place of what was said before it.
    last_correction = max((mention.start for mention in mentions if mention.corrects), default=0)
    firmest = max(giving, key=lambda mention: (mention.start >= last_correction, mention.weight, mention.start))
    for mention in mentions:
        if mention.start < last_correction <= firmest.start:
            mention.weight = Weight.DENIED
    return firmest


def _set_working_aside(mentions: list[Mention]) -> None:
    """Lower the result of a calculation that the answer goes on from."""
    later_operands: set[Decimal | str] = set()
    later_statement: Mention | None = None
    for mention in reversed(mentions):
        if mention.weight == Weight.OPERAND:
            later_operands.add(mention.value)
        elif mention.weight == Weight.RESULT and mention.value in later_operands:
            mention.weight = Weight.OPERAND
        elif mention.weight == Weight.RESULT and later_statement and _competes(mention, later_statement):
            mention.weight = Weight.ASIDE
        elif mention.weight >= Weight.STATED and not later_statement:
            later_statement = mention


def _parts_of(value: Decimal, mentions: list[Mention]) -> set[Decimal]:
    """Return the numbers that stand next to each other and add up to the value, since they are its working."""
    numbers = [mention.value for mention in mentions if isinstance(mention.value, Decimal)]
    starts = {Decimal(0): 0}  # by the sum of all the numbers before that place
    total = Decimal(0)
    for place, number in enumerate(numbers, 1):
        total += number
        start = starts.get(total - value)
        if start is not None and place - start > 1:
            return set(numbers[start:place])
        starts[total] = place
    return set()


def _competes(given: Mention, other: Mention) -> bool:
    """Say whether another number could be an answer to the same question."""
    if given.weight == Weight.SETTING:
        return other.weight >= Weight.STATED
    if given.unit and other.unit and given.unit != other.unit:
        return False
    if other.weight == Weight.ANSWER or other is given.alternative or other.replaces:
        return True
    size, other_size = Decimal(given.value), Decimal(other.value)
    if other.is_total and other.unit == given.unit and other_size > size:
        return True
    low, high = sorted((size / RIVAL_FACTOR, size * RIVAL_FACTOR))
    return low <= other_size <= high


def _prevails(other: Mention, given: Mention) -> bool:
    """Say whether a competing value takes the given one's place, or leaves the reader unsure which is meant."""
    if other is given.alternative:
        return True
    comes_later = other.start > given.start
    if other.weight == Weight.GUESS:
        return comes_later  # "It is 5. It could also be 6."
    if other.corrects and comes_later and other.weight >= Weight.STATED:
        return True
    return other.weight >= given.weight


def _is_year(written: str) -> bool:
    return len(written) == 4 and written.isdigit() and int(written) in _YEARS


def _written(mention: Mention) -> str:
    return one_line(f"{Decimal(mention.value):f}", 40)
