"""Finds a value in an answer: any fair spelling counts, and a near miss or a hedge does not."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

from harness.suite.task import Miss
from harness.text import one_line

Number = str | int | float | Decimal
RIVAL_FACTOR = 4  # another number this close in size reads as a second answer
_YEARS = range(1900, 2101)
_DENIED = re.compile(r"\bnot +(\S+)", re.IGNORECASE)
_ALTERNATIVE = re.compile(r"\S+ +or +\S+", re.IGNORECASE)
_ADDRESS = re.compile(r"https?://\S+|(?:localhost|\d+(?:\.\d+){3}):\d+\S*")
_NUMBER = re.compile(
    r"""(?<![\w.])(?<!\w-)(?<!\d,)
    (?P<sign>-?)(?:[$€£]|USD)?
    (?: (?P<grouped>\d{1,3}(?P<gap>[, '])\d{3}(?:(?P=gap)\d{3})*(?:\.\d+)?)    # 1,234.50
      | (?P<european>(?:\d{1,3}(?:[. ]\d{3})+|\d+),\d{1,2})                    # 1.234,50
      | (?P<plain>\d+(?:\.\d+)?) )
    (?![.,]?\d)(?!-\w)(?!(?!USD|EUR|GBP|m3|kWh)[A-Za-z])""",
    re.VERBOSE | re.ASCII,
)


def expect_number(answer: str, wanted: Number, *, working: Iterable[Number] = ()) -> None:
    """The answer gives this number and no rival to it. `working` is what else it may fairly show."""
    value, found = Decimal(str(wanted)), numbers_in(answer)
    if value not in found or value in numbers_in(" ".join(_DENIED.findall(_plain(answer)))):
        raise Miss(f"Wanted {wanted} in the answer, got {_quoted(answer)}.")
    fair = {value, math.floor(value), math.ceil(value), *(Decimal(str(one)) for one in working)}
    hedged = numbers_in(" ".join(_ALTERNATIVE.findall(_plain(answer))))
    low, high = sorted((value / RIVAL_FACTOR, value * RIVAL_FACTOR))
    for other in found:
        is_year = other in _YEARS and other not in hedged
        if other not in fair and not is_year and low <= other <= high:
            raise Miss(f"Wanted {wanted} alone, but the answer also gives {other}: {_quoted(answer)}.")


def expect_code(answer: str, wanted: str) -> None:
    """The answer gives this code, such as `RC-48213`, and no other with the same letters."""
    if not re.fullmatch(r"[A-Za-z]+-[0-9]+", wanted):
        raise ValueError(f"expect_code takes a code such as RC-48213, not {wanted!r}; search the answer yourself")
    letters, digits = wanted.split("-")
    pattern = rf"(?<![a-z0-9]){re.escape(letters)}[-\u2013 ]?(\d[a-z0-9]*(?:-\d+)*)"
    found = set(re.findall(pattern, _plain(answer), re.IGNORECASE))
    # With no letters anywhere, its digits alone will do.
    found = found or set(re.findall(rf"(?<![\w.,\u2013-])(?<![A-Z] )\d{{{len(digits)}}}(?![\w-])", _plain(answer)))
    if digits not in found or any(digits in denied for denied in _DENIED.findall(_plain(answer))):
        raise Miss(f"Wanted {wanted} in the answer, got {_quoted(answer)}.")
    if len(found) > 1:
        raise Miss(f"Wanted {wanted} alone, but the answer gives {len(found)} such codes: {_quoted(answer)}.")


def numbers_in(text: str) -> list[Decimal]:
    """The numbers that stand by themselves: not those in a URL, a date or a code such as `INV-204`."""
    numbers = []
    for match in _NUMBER.finditer(_ADDRESS.sub(" ", _plain(text))):
        if match["european"]:
            digits = re.sub(r"[. ]", "", match["european"]).replace(",", ".")
        else:
            digits = re.sub(r"[, ']", "", match["grouped"] or match["plain"])
        numbers.append(Decimal(match["sign"] + digits))
    return numbers


def _plain(text: str) -> str:
    """Without the typography that models add: wide digits, thin spaces, other hyphens, Markdown and TeX."""
    text = unicodedata.normalize("NFKC", text).replace("{,}", ",").replace("...", " ")
    return re.sub(r"[*_`\\]", "", re.sub("[\u2010\u2011\u2212]", "-", text))


def _quoted(answer: str) -> str:
    return f'"{one_line(answer, 200)}"' if answer.strip() else "no answer"
