"""Removes an answer's markup, and finds the numbers in it however they are written."""

import html
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import Literal

BOLD = "\x02"  # stands on each side of bold text once the markup is gone

# Applied in order, before Unicode normalisation, which would turn the footnote of 4821² into a fifth digit.
_MARKUP = [
    (r"(?is)\A.*</think(?:ing)?>|<think(?:ing)?>.*", " "),
    (r"~~[^~\n]+~~|<(s|del)>[^<]*</\1>", " "),  # struck out
    (r"[²³¹⁰⁴-⁹]+|(?<=\S)\[\^?\d{1,2}\](?!\()", ""),  # footnote marks
    (r"(?<=\d)(?=[¼-¾⅐-⅞])", " "),  # or 5½ would become 51/2
    (r"\[([^\[\]\n]*)\]\([^()\s]*\)", r"\1"),  # a link keeps its text
    (r"</?(?:b|strong)>", "**"),
    (r"</?[a-z][a-z0-9]*(?: [^<>\n]*)?/?>", " "),
    # TeX
    (r"\{([,.])\}", r"\1"),
    (r"\\(?:text|math|operatorname)[a-z]*\s*\{([^{}]*)\}", r" \1"),
    (r"\\(?:boxed|fbox)\s*\{", " the answer is "),
    (r"\\[dt]?frac\s*\{([^{}]*)\}\s*\{([^{}]*)\}", r" \1/\2 "),
    (r"\\(?:times|cdot)(?![a-z])", " \u00d7 "),
    (r"\\div(?![a-z])", " ÷ "),
    (r"\\approx(?![a-z])|≈|&=", " = "),
    (r"\\neq?(?![a-z])|≠|!=", " not "),
    (r"\\[,;: ]|\\\\|\\[()\[\]]|\\[a-z]{2,}", " "),
    (r"\^\{(-?\d+)\}", r"^\1"),
    (r"[{}]", " "),
    (r"\\", ""),
]
# Applied after it.
_TYPOGRAPHY = [
    (r"[\u2010\u2011\u2212]|(?<![^\s(])\u2013(?=\d)", "-"),
    (r"[\u2018\u2019]", "'"),
    (r"[\u200b-\u200f\u2060]", ""),
    (r"\u066b", "."),  # Arabic separators
    (r"\u066c", ","),
    (r"\u2044", "/"),
    (r"\.\.\.", " "),
    (r"(?<=[\d)%])[*x](?=[$€£(]?\d)|(?<=\S) \* ", " \u00d7 "),
    (r"\*\*|__", BOLD),
    (r"[*`]|(?<![^\W_])_|_(?![^\W_])", ""),
    (r"[ \t]{2,}", "  "),
]
# Digits that are no quantity.
_NOT_NUMBERS = re.compile(
    r"""https?://\S+ | (?:localhost|(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}):\d+\S*   # an address
      | (?<!\d)\d{4}-\d\d-\d\d | (?<!\d)\d{1,4}/\d\d?/\d{2,4}                   # a date
      | (?<![\d.])\d\d?:\d\d(?::\d\d)?(?!\d)                                    # a time
    """,
    re.VERBOSE,
)
_ITEM_NUMBER = re.compile(r"(?:^[ #]*|(?<=[.:] ))(\d\d?)[.)](?= +\S)", re.MULTILINE)
_CURRENCY = r"[$€£¥₹]|USD|EUR|GBP|CHF|Rs\.?"
_ATTACHED_UNITS = r"USD|EUR|GBP|[kMG]?Wh?|[kKMGT]i?B|[kcm]?m[23]?|[km]?g|m?[lLs]|min|hrs?|h|lbs?|oz|ft|mph|px|x"
_DIGITS = re.compile(
    rf"""(?<![\w^])(?<![\d.]\.)(?<![A-Za-z]-)(?<!\d,)                    # not the tail of a code or of a number
    (?P<sign>(?<![\w)])-|(?i:minus|negative)[ ])?
    (?:(?P<currency>{_CURRENCY})[ ]?(?P<inner_sign>-)?)?
    (?: (?:(?P<whole>\d{{1,9}})[ ]+(?=\d/\d))?(?P<fraction>\d{{1,9}}/[1-9]\d{{0,8}})
      | (?P<grouped>[1-9]\d{{0,2}}(?P<gap>[, '])(?:\d\d,){{0,9}}\d{{3}}(?:(?P=gap)\d{{3}}){{0,9}}(?:\.\d+)?)
      | (?P<comma>(?:[1-9]\d{{0,2}}(?:[. ']\d{{3}}){{1,9}}|\d{{1,99}}),\d\d? | \d,\d{{3,}})        # 1.234,50  0,125
      | (?P<dotted>[1-9]\d{{0,2}}(?:\.\d{{3}}){{2,9}})                                            # 1.234.567
      | (?P<plain>\d{{1,99}}(?:\.\d+)? | \.\d+) )
    (?:(?:[eE]|[ ]*[x\u00d7][ ]*10\^)(?P<exponent>[+-]?\d\d?))?
    (?P<scale>(?:[kKM]|bn)\b|[ ](?i:thousand|million|billion)\b)?
    (?![.,]?\d)(?!\^)(?!-[A-Z])
    (?=(?:{_ATTACHED_UNITS}|st|nd|rd|th)\b|[^A-Za-z_]|$)""",
    re.VERBOSE | re.ASCII,
)
_SCALES = {"k": 10**3, "thousand": 10**3, "m": 10**6, "million": 10**6, "bn": 10**9, "billion": 10**9}
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORD_VALUES = {word: value for value, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())}
_WORD_VALUES |= dict(zip(_TENS.split(), range(20, 100, 10), strict=True))
_UNDER_100 = rf"(?:(?:{_TENS.replace(' ', '|')})[- ](?:{'|'.join(_SMALL.split()[1:10])})|{'|'.join(_WORD_VALUES)})\b"
_LARGE = "(?:hundred|thousand|million|billion)"
_WORDS = re.compile(
    rf"\b(?P<sign>minus |negative )?{_UNDER_100}(?: {_LARGE}(?:,? (?:and )?{_UNDER_100})?){{0,9}}",
    re.IGNORECASE,
)
# "One" is more often a pronoun than a count.
_BEFORE_PRONOUN = re.compile(r"\b(?:no|the|this|that|which|any|each|every|some|the \w+) $", re.IGNORECASE)
_AFTER_PRONOUN = re.compile(r" (?:of|moment|second|another|more)\b", re.IGNORECASE)
_PARTS = {"half": 2, "halve": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "sixth": 6, "eighth": 8}
_PART = re.compile(rf"(?: and (?P<count>an?|one|two|three))?[ -](?P<part>{'|'.join(_PARTS)})s?\b", re.IGNORECASE)


@dataclass(frozen=True)
class Numeral:
    """Holds one number as it is written in an answer."""

    start: int
    end: int
    values: tuple[Decimal, ...]  # the usual reading first: 1.234 may also be 1234
    currency: str = ""


def unescape(text: str) -> str:
    """Replace HTML's entities. `html.unescape` alone raises on one with thousands of digits."""
    return re.sub(r"&#?\w{1,32};", lambda entity: html.unescape(entity[0]), text)


def normalize(form: Literal["NFKC", "NFKD"], text: str) -> str:
    """Normalise Unicode in pieces, since sorting a long run of combining marks takes quadratic time."""
    return re.sub(r"(?s).{1,1000}", lambda piece: unicodedata.normalize(form, piece[0]), text)


def without_markup(answer: str) -> str:
    """Return the answer with no reasoning, Markdown, HTML or TeX, and with ASCII digits. `BOLD` marks bold text."""
    text = unescape(answer).replace(BOLD, "").replace("\r\n", "\n")
    for pattern, replacement in _MARKUP:
        text = re.sub(pattern, replacement, text)
    text = normalize("NFKC", text)
    text = re.sub(r"(?![0-9])\d", lambda digit: str(unicodedata.decimal(digit[0])), text)
    for pattern, replacement in _TYPOGRAPHY:
        text = re.sub(pattern, replacement, text)
    return text


def find_numerals(text: str) -> list[Numeral]:
    """Find the numbers that stand by themselves, and not those in a URL, a date or a code such as `INV-204`."""
    text = _NOT_NUMBERS.sub(lambda match: " " * len(match[0]), text)
    text = _without_item_numbers(text)
    numerals: list[Numeral] = []
    for numeral in sorted([*_in_digits(text), *_in_words(text)], key=lambda numeral: numeral.start):
        if not numerals or numeral.start >= numerals[-1].end:
            numerals.append(_with_its_part(text, numeral))
    return numerals


def _without_item_numbers(text: str) -> str:
    """Blank the numbers of a list's items. They count up, which tells them from an answer that starts "18. She"."""
    items = list(_ITEM_NUMBER.finditer(text))
    counting = {item.start() for item in items if item[1] == "1" and text[item.start() - 1 : item.start()] != " "}
    for item, following in pairwise(items):
        if int(following[1]) == int(item[1]) + 1:
            counting |= {item.start(), following.start()}
    return _ITEM_NUMBER.sub(lambda item: " " * len(item[0]) if item.start() in counting else item[0], text)


def _with_its_part(text: str, numeral: Numeral) -> Numeral:
    """Read "five and a half" and "two thirds" whole. "3 quarters" is left alone, since those are coins."""
    match = _PART.match(text, numeral.end)
    if not match or not (match["count"] or text[numeral.end - 1].isalpha()):
        return numeral
    value, parts = numeral.values[0], _PARTS[match["part"].lower()]
    if match["count"]:
        value += (Decimal(_WORD_VALUES.get(match["count"].lower(), 1)) / parts).copy_sign(value)
    elif value < parts:
        value /= parts
    else:
        return numeral
    return Numeral(numeral.start, match.end(), (value,), numeral.currency)


def _in_digits(text: str) -> Iterator[Numeral]:
    for match in _DIGITS.finditer(text):
        factor = Decimal(10) ** int(match["exponent"] or 0)
        if match["scale"]:
            factor *= _SCALES[match["scale"].strip().lower()]
        start = match.start()
        if _is_subtraction(text, match):
            start = match.end("sign")
        elif match["sign"] or match["inner_sign"]:
            factor = -factor
        readings = _readings(match)
        if match["exponent"] or match["scale"]:
            readings = readings[:1]
        yield Numeral(start, match.end(), tuple(value * factor for value in readings), match["currency"] or "")


def _is_subtraction(text: str, match: re.Match[str]) -> bool:
    """Tell the "minus" of "9 minus 4" from that of "it is minus 4"."""
    before = text[max(0, match.start() - 3) : match.start()]
    return bool(match["sign"]) and match["sign"] != "-" and before.rstrip()[-1:].isdigit()


def _readings(match: re.Match[str]) -> list[Decimal]:
    if match["fraction"]:
        numerator, denominator = match["fraction"].split("/")
        return [int(match["whole"] or 0) + Decimal(numerator) / Decimal(denominator)]
    if match["comma"]:
        return [Decimal(re.sub(r"[. ']", "", match["comma"]).replace(",", "."))]
    if match["dotted"]:
        return [Decimal(match["dotted"].replace(".", ""))]
    written = match["grouped"] or match["plain"]
    readings = [Decimal(re.sub(r"[, ']", "", written))]
    # One separator before three digits groups thousands in some countries, and starts the decimals in others.
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", written):
        readings.append(Decimal(written.replace(".", "")))
    elif re.fullmatch(r"[1-9]\d{0,2},\d\d[1-9]", written):
        readings.append(Decimal(written.replace(",", ".")))
    return readings


def _in_words(text: str) -> Iterator[Numeral]:
    for match in _WORDS.finditer(text):
        before = text[max(0, match.start() - 30) : match.start()]
        if match[0].lower() == "one" and (_BEFORE_PRONOUN.search(before) or _AFTER_PRONOUN.match(text, match.end())):
            continue
        total = group = 0
        for word in re.findall(r"[a-z]+", match[0].lower()):
            if word == "hundred":
                group *= 100
            elif word in _SCALES:
                total, group = total + group * _SCALES[word], 0
            else:
                group += _WORD_VALUES.get(word, 0)
        value = Decimal(total + group)
        yield Numeral(match.start(), match.end(), (-value if match["sign"] else value,))
