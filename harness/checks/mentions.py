"""Decides from the words around a number or a code how firmly an answer gives it.

Each pattern below is tried on the mention's own clause: `before` is the clause up to the mention, and `after` is what
follows it. The words are English, with the "not" and "or" of a few other languages.
"""

import re
from dataclasses import dataclass
from decimal import Decimal
from enum import IntEnum
from itertools import pairwise

from harness.checks.numerals import BOLD

_WINDOW = 240  # characters read on each side, which keeps a long answer's cost linear


class Weight(IntEnum):
    """Ranks how firmly a value is given. Of two values that compete, the heavier is the answer."""

    DENIED = 0  # "not 5", "5 is wrong", "is it 5?", "for example 5"
    OPERAND = 1  # "5 + 3"
    GUESS = 2  # "it might be 5"
    SETTING = 3  # "page 5", "May 5", "I checked 5 pages"
    ASIDE = 4  # "(5)", "it used to be 5", "about 5", "the 5 files"
    STATED = 5
    BOLD = 6
    RESULT = 7  # "= 5"
    CONCLUSION = 8  # "the total is 5", "so it is 5"
    ANSWER = 9  # "the answer is 5"


@dataclass
class Mention:
    """Holds one place where an answer names a value."""

    start: int
    end: int
    value: Decimal | str
    unit: str = ""  # a currency, or what is counted
    weight: Weight = Weight.STATED
    alternative: "Mention | None" = None  # the other side of "5 or 6", or of "5 to 6"
    corrects: bool = False  # it follows words such as "actually"
    replaces: bool = False  # it follows words that admit a mistake, such as "I misread"
    is_total: bool = False


def _words(pattern: str) -> re.Pattern[str]:
    """Compile a pattern in which line breaks are layout, and spaces are real."""
    return re.compile(re.sub(r"\n\s*", "", pattern), re.IGNORECASE)


_CLAUSE_END = _words(
    r"""(?<!\be\.g)(?<!\bvs)(?<!\bno)(?<!\bapprox)[.!?;]\s|[。、]|(?<![:=\s])[ ]*\n|(?<!example)(?<!e\.g\.),(?!\d)
    |\u2014|\s\u2013\s
    |\b(?:(?<!anything )but|however|and|because|although|though|while|whereas|which|sondern|mais|sino)\b
    |(?=\b(?:so|therefore|thus|hence)\b)"""
)
_FOREIGN_NOT = r"nicht|kein\w*|pas|não|non|не"
_NOT = rf"(?:\b(?:not|never|no|neither|nor|cannot|unable|nothing|nowhere|none|failed|{_FOREIGN_NOT})\b|n't\b)"
_COMES_TO = r"(?:comes?|came|amounts?|adds? up) to"
_VERB = rf"(?:\b(?:is|are|was|were|be|equals?|totals?|totall?ing|{_COMES_TO}|makes?)\b|'s|[:=|])"
_KNOW = (
    r"(?:confirm|verif|sure|certain|think|believe|say|tell|know|determin|establish|evidence|prov|true|clear|guarant)"
)

_NEGATION = _words(rf"{_NOT}(?! (?:only|just|forget|problem|worries|doubt)\b)(?!\.)|不是")
_NONE_OF_THEM = _words(r"(?:\b(?:no|none|nothing)\b|(?:\bnot|n't)(?: \w+)? any\b)[^()]*\($")  # "none in stock (0)"
_LIMIT = _words(r"\b(?:than|exceed\w*|over|beyond|after|until|before|within|for up to)\b")
_NEW_STATEMENT = _words(rf"\w.*{_VERB}|:")
_DOUBTED = _words(
    rf"""{_NOT}(?: \w+){{0,3}} {_KNOW}[^:]*$|(?<!no )(?<!a )\bdoubt\b|\b(?:unsure|unclear|uncertain|unlikely|whether)\b
    |\b(?:if|unless|suppose|supposing|assuming)\b[^:]*$
    |\b(?:rather than|instead of|other than|as opposed to|anything but|(?:differ\w*|far) from)\W*(?:\w+ )?$
    |^\W*(?:did|does|is|was|are|were|could|might|should) (?:you|it|that|this|there|the)\b
    |(?:\bfor (?:example|instance)|\be\.g\.|\bsuch as)\W*$|\b(?:wrongly|incorrectly|mistakenly)\b"""
)
_BOUND = _words(
    r"""(?:\b(?:is|was|are|were)|'s) (?:\w+ ){0,2}
    (?:(?:more|less|fewer|greater|higher|lower) than|over|under|above|below|at least|at most) $|\w ?[<>≤≥]=? ?$"""
)
_DENIED_AFTER = _words(
    r"""\)?(?: \w+)? (?:is|was|would be|seems|looks) (?:\w+ly )?
    (?:wrong|incorrect|invalid|false|a mistake|an error|a typo)
    |\)?(?: \w+)? (?:is|was|does|could|can)(?:n't| ?not) (?:be )?
    (?:the|my|your|it|what|correct|right|valid|found|exist|appear|match|confirmed|verified)\b
    |[^.\n\d]{0,40}[.,;?\u2014]\W*(?:(?:no|wait|but|actually|sorry|hmm)\W+)*
    (?:that|this|which)(?:'s| is| was)
    (?: wrong| incorrect| false| untrue| a mistake|(?: not|n't) (?:right|correct|true))
    |[^.\n\d]{0,40}[.,;(]\W*(?:(?:but|though|although|however,) )?I (?:\w+ )?(?:\w+n't|cannot|not|unable)
    [ ](?:\w+ ){0,2}(?:confirm|verify|sure|certain)(?: of| about)?(?: (?:that|this|it))?(?:[.)]|$)
    |(?: \w+)?\?"""
)
_GUESS = _words(
    r"\b(?:might|may|could)(?: \w+)? (?:be|have been)\b|\b(?:maybe|perhaps|possibly|guess\w*|alternatively)\b"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?"
_SETTING_BEFORE = _words(
    rf"\b(?:page|step|line|row|column|section|chapter|figure|table|attempt|option|version|{_MONTH}\.?) $"
)
_SETTING_AFTER = _words(rf"(?:st|nd|rd|th)?(?: of)? {_MONTH}\b(?! (?:be|have|not)\b)| ?[ap]\.?m\b")
_EFFORT = _words(r"\b(?:checked|searched|reviewed|opened|visited|scanned|tried|ran|looked (?:at|through))(?: all)? $")
_ASIDE_BEFORE = _words(
    r"""\([^()]*$|\b(?:initially|originally|previous(?:ly)?|earlier|formerly|used to|at first|first (?:thought|said|got)
    |old|last (?:year|month|week|time)|running total|subtotal|so far
    |excluding|except|ignoring|besides|apart from|(?:list|regular|usual) price|before (?:tax|the \w+))\b
    |(?:\b(?:the|these|those|your|all|out of|from|than|about|around|roughly|approximately|nearly|almost|versus|vs\.?
    |compared (?:to|with)|replaces|replacing|over|under|above|below) |[#~])$"""
)
_IDENTIFIER = _words(r"\b(?:invoice|order|ticket|room|account|item|id|no\.)(?: number)?:? $")
_ASIDE_AFTER = _words(r"(?:st|nd|rd|th)\b|(?: \w+)? (?:earlier|previously|before|last (?:year|month|week|time))\b")
_INTRODUCES = _words(rf"(?:{_VERB}|\b(?:answer|total|sum|of|now|in))[\s\"'$]*(?:(?:exactly|therefore|now|then) )?$")
_ANSWER = _words(r"\b(?:answer|antwort|réponse|respuesta|correct \w+)\b|答案")
_TOTAL = _words(rf"\b(?:totals?|totall?ing|sum|altogether|overall|{_COMES_TO})\b")
_TOTAL_AFTER = _words(r"(?: \w+)? (?:in total|in all|altogether|overall|total)\b(?! ?[:=|]| is)")
_ANSWER_AFTER = _words(r" is (?:the|my) (?:\w+ )?answer")
_CONCLUDES = _words(r"^\W*(?:so|therefore|thus|hence)\b|\b(?:now|currently|current|final|result|new)\b")
_EQUALS = _words(r"(?:=|\bequals)[\s$]*$")
_UNIT_GAP = r"[)%]?(?: ?[^\W\d]+){0,2}"
_OPERATOR = _words(rf"{_UNIT_GAP} *(?:[+\u00d7÷/]|(?<= )(?:[x\u2013-]|plus|minus|times|divided by)(?= ))[ (]*")
_OR = _words(
    rf"""{_UNIT_GAP}[ ,(]*(?:\b(?:or|oder|ou|o|или)\b|或者?),? ?
    (?:(?:maybe|perhaps|possibly|else|even|it|is|was|could|might|may|be) )*"""
)
_RANGE = _words(r"[\u2013-]| \u2013 | to ")
_MISTAKE = _words(
    r"\b(?:correction|oops|I meant?|scratch that|my (?:mistake|bad|error)|mis(?:read|counted|calculated|spoke))\b"
)
_SECOND_THOUGHT = _words(
    r"""\b(?:actually|in fact|or rather|make that|on second \w+|re-?(?:check|count|calculat|read|comput)\w*
    |double-check\w*|(?:check|look)\w* again|made a mistake|apolog\w+)\b|\b(?:wait|sorry|no)[,.:!\u2014]"""
)
_UNIT = _words(r"[ -]?(%|[$€£¥₹]|[^\W\d]{2,})")
# Words that can follow a number and are not what it counts.
_NOT_UNITS = _words(
    r"""and|or|but|is|are|was|were|in|on|at|of|out|for|to|from|by|with|as|so|if|the|that|which|because|when|after|before
    |now|then|not|rather|instead|plus|minus|times|total|each|per|exactly|today|here|there|too|also|it|has|have|will"""
)
_CURRENCIES = {"dollar": "$", "usd": "$", "euro": "€", "eur": "€", "pound": "£", "gbp": "£"}


def unit_after(text: str, end: int) -> str:
    """Return what the number that ends there counts, in the singular, or "" if the text does not say."""
    match = _UNIT.match(text, end)
    if not match or _NOT_UNITS.fullmatch(match[1]):
        return ""
    return unit_name(match[1])


def unit_name(written: str) -> str:
    """Give one name to the spellings of a unit, such as `$`, `USD` and `dollars`."""
    word = written.lower().removesuffix("s")
    return _CURRENCIES.get(word, word)


def split_bold(marked: str) -> tuple[str, list[bool]]:
    """Return the text without its `BOLD` marks, and whether each of its characters is bold."""
    parts = marked.split(BOLD)
    bold: list[bool] = []
    for index, part in enumerate(parts):
        bold += [index % 2 == 1] * len(part)
    return "".join(parts), bold


def weigh(text: str, bold: list[bool], mentions: list[Mention]) -> None:
    """Fill in each mention's weight, and how it relates to the one before it."""
    for mention in mentions:
        before = _CLAUSE_END.split(text[max(0, mention.start - _WINDOW) : mention.start])[-1]
        after = text[mention.end : mention.end + _WINDOW]
        mention.is_total = bool(_TOTAL_AFTER.match(after) or (_TOTAL.search(before) and _INTRODUCES.search(before)))
        mention.weight = _weight(mention, before, after, bold[mention.end - 1])
    for first, second in pairwise(mentions):
        _relate(first, second, text)


def _weight(mention: Mention, before: str, after: str, is_bold: bool) -> Weight:
    is_denied = _is_negated(before) and not (mention.value == 0 and _NONE_OF_THEM.search(before))
    if is_denied or _DOUBTED.search(before) or _BOUND.search(before) or _DENIED_AFTER.match(after):
        return Weight.DENIED
    if _GUESS.search(before):
        return Weight.GUESS
    if _SETTING_BEFORE.search(before) or _SETTING_AFTER.match(after) or (mention.unit and _EFFORT.search(before)):
        return Weight.SETTING
    is_identifier = _IDENTIFIER.search(before) and not mention.unit
    if is_identifier or _ASIDE_BEFORE.search(before) or _ASIDE_AFTER.match(after):
        return Weight.ASIDE
    if (_ANSWER.search(before) and _INTRODUCES.search(before)) or _ANSWER_AFTER.match(after):
        return Weight.ANSWER
    if mention.is_total or _CONCLUDES.search(before):
        return Weight.CONCLUSION
    if _EQUALS.search(before):
        return Weight.RESULT
    return Weight.BOLD if is_bold else Weight.STATED


def _is_negated(before: str) -> bool:
    """Tell "it is not equal to 5" from "the part not paid is 5" and "no more than 5"."""
    parts = _NEGATION.split(before)
    if len(parts) == 1:
        return False
    between = re.sub(r"^ (?:\w+ly |seem to |appear to )?(?:be|equal|total|(?:come|amount|add up) to)\b", "", parts[-1])
    return not _NEW_STATEMENT.search(between) and not _LIMIT.search(between)


def _relate(first: Mention, second: Mention, text: str) -> None:
    between = text[first.end : second.start]
    second.replaces = bool(_MISTAKE.search(between))
    second.corrects = second.replaces or bool(_SECOND_THOUGHT.search(between))
    if len(between) > 60:
        return
    lead = text[max(0, first.start - 10) : first.start].lower()
    if lead.endswith("from ") and re.fullmatch(rf"{_UNIT_GAP} to ", between):
        return  # a change, such as "from 4 to 5"
    is_range = _RANGE.fullmatch(between) or (lead.endswith("between ") and between.endswith(" and "))
    is_sum = _OPERATOR.fullmatch(between) or (between == "-" and re.match(r" ?=", text[second.end : second.end + 2]))
    if is_sum and isinstance(first.value, Decimal):
        first.weight = second.weight = Weight.OPERAND
    elif (is_range or _OR.fullmatch(between)) and first.value != second.value:
        first.alternative, second.alternative = second, first
