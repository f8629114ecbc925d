"""Decides from the words around a number or a code what part it plays in an answer.

Each pattern is tried on the mention's own clause: `before` is the clause up to the mention, and `after` is what
follows it. The words are English, with the "not" and "or" of a few other languages.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass
from decimal import Decimal
from enum import IntEnum
from itertools import pairwise

from harness.checks.numerals import BOLD

_WINDOW = 240  # characters read on each side, which keeps a long answer's cost linear
_MAX_SUBJECT = 12  # values in the subject of one statement


class Role(IntEnum):
    """Ranks how firmly a value is given."""

    DENIED = 0  # "not 5", "5 is wrong", "is it 5?", "if it is 5", "5 or 6"
    GUESS = 1  # "it might be 5"
    OPERAND = 2  # "5 + 3"
    ASIDE = 3  # "(5)", "page 5", "May 5", "it used to be 5"
    DETAIL = 4  # "in 5 days", "the 5 files", "about 5", "it would be 5"
    STATED = 5
    RESULT = 6  # "= 5"
    ANSWER = 7  # "the answer is 5"


@dataclass
class Mention:
    """One place where an answer names a value."""

    start: int
    end: int
    value: Decimal | str
    unit: str = ""  # a currency, or what is counted
    role: Role = Role.STATED
    sentence: int = 0
    is_new: bool = False  # no earlier mention has its value
    is_bold: bool = False
    is_alone: bool = False  # it is all of its sentence
    ends_line: bool = False
    is_item: bool = False  # it is in a list or a table
    concludes: bool = False  # it is the first value to be stated after a word such as "so" or "total"
    corrects: bool = False  # it follows words such as "I misread"


def _words(pattern: str) -> re.Pattern[str]:
    """Compile a pattern in which line breaks are layout, and spaces are real."""
    return re.compile(re.sub(r"\n\s*", "", pattern), re.IGNORECASE)


_FULL_STOP = (
    r"(?<!\be\.g)(?<!\bvs)(?<!\bno)(?<!\bapprox)(?<!\bmrs)(?<!\b[md][rs])[.!?][)\"”]{0,2}\s|。|(?<![:=\s])[ ]*\n"
)
_SENTENCE_END = _words(rf"{_FULL_STOP}|:\s{{1,9}}(?<=\n)(?=[-•] )")  # a list's first item starts one
_CLAUSE_END = _words(
    rf"""{_FULL_STOP}|;\s|、|(?<!example)(?<!e\.g\.),(?!\d)|\u2014|\s\u2013\s
    |\b(?:(?<!anything )but|however|and|because|although|though|while|whereas|which|so|sondern|mais|sino)\b"""
)
_NOT = (
    r"(?:\b(?:not|never|no|neither|nor|cannot|unable|nothing|nowhere|none|nicht|kein\w*|pas|não|non|не"
    r"|niet|nie|inte|ikke)\b|n't\b)"
)
_COMES_TO = r"(?:comes?|came|amounts?|adds? up) to"
_VERB = rf"(?:\b(?:is|are|was|were|be|equals?|totals?|totall?ing|{_COMES_TO}|makes?|gives?)\b|'s|[:=|])"

_HAS_VERB = _words(_VERB)
_COPULA = _words(rf" (?:is|are|was|were|equals?|costs?|{_COMES_TO}):? $")
_LISTED = _words(r"%?(?:,|,? and) ")
_NEGATION = _words(rf"{_NOT}(?! (?:only|just|forget|problem|worries|doubt)\b)(?![.-])|不是")
_NONE_OF_THEM = _words(r"(?:\b(?:no|none|nothing)\b|(?:\bnot|n't)(?: \w+)? any\b)[^()]*\($")  # "none in stock (0)"
_NEW_STATEMENT = _words(rf"\w.*{_VERB}|:|\b(?:than|exceed\w*|over|beyond|after|until|before|within|for up to)\b")
_DOUBTED = _words(
    rf"""{_NOT}(?: \w+){{0,3}} (?:confirm|verif|sure|certain|think|believe|say|tell|know|determin|evidence)[^:]*$
    |(?<!no )(?<!a )\bdoubt\b|\b(?:unsure|unclear|uncertain|unlikely|whether)\b
    |\b(?:rather than|instead of|other than|anything but|(?:differ\w*|far) from)\W*(?:\w+ )?$
    |(?:\bfor (?:example|instance)|\be\.g\.|\bsuch as)\W*$"""
)
_ASKS = _words(r"\W*(?:did|do|does|is|was|are|were|could|might|should|would|shall) (?:I|you|it|that|this|there|the)\b")
_CHECKS = _words(r"\W*(?:\w+[ -])?(?:check|verif|confirm)\w*(?: \w+)?:")  # "To check: 8 + 12 = 20"
_CONDITION = _words(r"\b(?:if|unless|suppose|assuming)\b([^:]*)$")
_MAIN_CLAUSE = _words(r"\w \w+ (?:.* )?(?:it|that's|then|you|they|there|(?:the|your) \w+ (?:is|will|comes))\b")
_BOUND = _words(
    r"""(?:\b(?:is|was|are|were)|'s) (?:\w+ ){0,2}
    (?:(?:more|less|fewer|greater|higher|lower) than|over|under|above|below|at least|at most) $|\w ?[<>≤≥]=? ?$"""
)
_DENIED_AFTER = _words(
    r"""\)?(?: \w+)? (?:is|was|would be|seems|looks) (?:\w+ly )?
    (?:wrong|incorrect|invalid|false|a mistake|an error|a typo|stale|outdated|out of date)
    |\)?(?: \w+)? (?:is|was|does|could|can)(?:n't| ?not) (?:be )?
    (?:the|my|your|it|what|correct|right|valid|found|exist|appear|match|confirmed|verified)\b
    |[^.\n\d]{0,40}[.,;?\u2014]\W{0,9}(?:(?:no|wait|but|actually|sorry|hmm)\W+)*(?:that|this|which)(?:'s| is| was)
    (?: wrong| incorrect| false| a mistake| stale| outdated| out of date|(?: not|n't) (?:right|correct|true))
    |[^.\n\d]{0,40}[.,;(]\W{0,9}(?:(?:but|though|although|however,) )?I (?:\w+ )?(?:\w+n't|cannot|not|unable)
    [ ](?:\w+ ){0,2}(?:confirm|verify|sure|certain)(?: of| about)?(?: (?:that|this|it))?(?:[.)]|$)
    |(?: \w+)?\?"""
)
_GUESS = _words(r"\b(?:might|may|could)(?: \w+)? (?:be|have been)\b|\b(?:maybe|perhaps|possibly|guess\w*)\b")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?"
_ASIDE_BEFORE = _words(
    rf"""#$|\b(?:page|step|line|row|section|attempt|option|version|error|{_MONTH}\.?) $
    |\b(?:checked|searched|reviewed|opened|tried)(?: all)? $
    |\b(?:previously|earlier|used to|at first|first (?:thought|said|got)|the old|would have been)\b"""
)
_ASIDE_AFTER = _words(rf"(?:st|nd|rd|th)\b|(?: of)? {_MONTH}\b(?! (?:be|have|not)\b)| ?[ap]\.?m\b| earlier\b")
_BRACKETS_OR_DATE = _words(rf"\([^()]*$|\[$|\b{_MONTH} \d\d?(?:st|nd|rd|th)?, $")
_ITEM = _words(r" *(?:[-|•]|\d+[.)] )")
_DETAIL_BEFORE = _words(
    r"""\b(?:the|these|those|your|his|her|their|all|each|every|per|a
    |(?<!resulting )(?<!results )in|on|at|for|by|after|before|within|from|than
    |over|under|(?<!total )of|about|around|roughly|invoice|order|room) $|~$
    |(?:\bwould|'d) """
)
_ANSWER = _words(
    r"""(?:^\W*|\b(?:the|my|your|final|correct|short) )(?:answer|antwort|réponse|respuesta)
    (?: to [\w ]{1,30})?(?: is:?|:|"?:| =)[\s"'$]*(?:(?:exactly|therefore) )?$|答案\w?:?\s*$"""
)
_CONCLUDES = _words(
    rf"""\b(?:so|therefore|thus|hence|totals?|totall?ing|sum|altogether|together|overall|{_COMES_TO}|now|final|finally
    |result\w*|leav(?:es|ing)|means|get|gives|equal to|round(?:ed|s|ing)?)\b"""
)
_CONCLUDES_AFTER = _words(r"(?: \w+)? (?:in total|in all|altogether|total(?! ?[:=|]| is))\b")
_BREAKDOWN = _words(r"(?: \w+){0,3}:")  # "5 files: 3 open and 2 closed"
_ALONE = _words(r"[ %$]*(?:[.!]\s|\n|\u2014|\u2013 |$)")
_LINE_END = _words(r"(?: ?[\w%]+)?[^\w\n]{0,3}\n")
_EQUALS = _words(r"(?:=|\bequals)[\s$]*$")
_RESTATES = _words(r"(?:[,:]|\bmeant?|\b(?:it|that|answer|total|(?:correct|right) \w+)(?:'s| is| was| should be))\W*$")
_ENDS = _words(r"(?: ?[\w%]+)?[^\w\n]{0,3}(?:[.!,\n]|$)")
_UNIT_GAP = r"[)%$]*(?:[ /]?[^\W\d]+\b){0,4}\)*"
_OPERATOR = _words(
    rf"{_UNIT_GAP} *(?:[+\u00d7÷/]|(?<= )(?:[x\u2013-]|plus|minus|times|(?:divided|multiplied) by)(?= ))[ (]*"
)
_GIVES = _words(rf"{_UNIT_GAP},? (?:which )?{_VERB} ")
_OR = _words(
    r"""[)%]?(?: ?[^\W\d]+\b){0,2}[ ,(]*(?:\b(?:or|oder|ou|o|или)\b|或者?),? ?
    (?:(?:maybe|perhaps|possibly|else|even|it|is|was|could|might|may|be) )*"""
)
_RANGE = _words(r"[\u2013-]| \u2013 | to ")
_CORRECTION = _words(
    r"""\b(?:correction|oops|I meant?|scratch that|(?:my|a) mistake|mis(?:read|counted|calculated)|recheck\w*)\b
    |\b(?:wait|sorry|actually|hold on)[,.:!\u2014]"""
)
_UNIT = _words(r"[ -]?(%|[$€£¥₹]|[^\W\d]{2,})")
# Words that can follow a number and are not what it counts.
_NOT_UNITS = _words(
    r"""and|or|but|is|are|was|were|in|on|at|of|out|for|to|from|by|with|as|so|if|the|that|which|because|when|after|before
    |now|then|not|rather|instead|plus|minus|total|each|per|exactly|today|here|there|too|also|it|has|have|will"""
)
CURRENCIES = {"dollar": "$", "usd": "$", "euro": "€", "eur": "€", "pound": "£", "gbp": "£"}


def unit_of(text: str, end: int, currency: str) -> str:
    """Return what the number that ends there counts, or else ""."""
    match = _UNIT.match(text, end)
    return unit_named(currency or (match[1] if match and not _NOT_UNITS.fullmatch(match[1]) else ""))


def unit_named(written: str) -> str:
    """Return one name for `day` and `Days`, or for `$`, `USD` and `dollars`."""
    word = written.lower().removesuffix("s")
    return CURRENCIES.get(word, word)


def split_bold(marked: str) -> tuple[str, list[bool]]:
    """Return the text without its `BOLD` marks, and whether each of its characters is bold."""
    parts = marked.split(BOLD)
    bold: list[bool] = []
    for index, part in enumerate(parts):
        bold += [index % 2 == 1] * len(part)
    return "".join(parts), bold


def describe(text: str, bold: list[bool], mentions: list[Mention]) -> None:
    """Fill in what the text says of each mention."""
    starts = [0, *(end.end() for end in _SENTENCE_END.finditer(text))]
    seen = set()
    for mention in mentions:
        mention.sentence = bisect_right(starts, mention.start) - 1
        lead = _before(text, mention, starts[mention.sentence])
        after = text[mention.end : mention.end + _WINDOW]
        mention.role = _role(mention, lead, after)
        mention.is_new = mention.value not in seen
        seen.add(mention.value)
        mention.is_bold = bold[mention.end - 1] and not _is_in_title(after, bold[mention.end : mention.end + 20])
        mention.is_alone = not re.search(r"\w", lead) and bool(_ALONE.match(after))
        mention.ends_line = bool(_LINE_END.match(after))
        mention.is_item = bool(_ITEM.match(_before(text, mention, 0).rpartition("\n")[2]))
    for first, second in pairwise(mentions):
        if second.start - first.end <= 60:
            _relate(first, second, text)
    for place in range(1, len(mentions)):
        _demote_subject(text, starts[mentions[place].sentence], mentions[max(0, place - _MAX_SUBJECT) : place + 1])
    _link_statements(text, starts, mentions)


def _before(text: str, mention: Mention, start: int) -> str:
    return text[max(start, mention.start - _WINDOW) : mention.start]


def _demote_subject(text: str, sentence_start: int, mentions: list[Mention]) -> None:
    """In "the sum of 17 and 25 is 42" the last value is stated, and those of the subject only describe it."""
    *earlier, stated = mentions
    if stated.role < Role.STATED or not _COPULA.search(_before(text, stated, earlier[-1].end)):
        return
    following = stated
    for one in reversed(earlier):
        between = text[one.end : following.start]
        is_same_clause = _LISTED.fullmatch(between) or not _CLAUSE_END.search(between)
        lead = _before(text, one, sentence_start)
        before = _CLAUSE_END.split(lead)[-1]
        # A value with a verb before it is stated itself, and so is the whole subject, as in "30 is 15% of 200".
        is_whole_subject = not before.strip() and not _LISTED.search(lead[-6:]) and _COPULA.match(between)
        if one.start < sentence_start or not is_same_clause or _HAS_VERB.search(before) or is_whole_subject:
            return
        one.role, following = min(one.role, Role.DETAIL), one


def _link_statements(text: str, starts: list[int], mentions: list[Mention]) -> None:
    """Read the words between each mention and the value that was stated before it."""
    previous = None
    for mention in mentions:
        beside = previous if previous and previous.sentence == mention.sentence else None
        lead = _before(text, mention, beside.end if beside else starts[mention.sentence])
        after = text[mention.end : mention.end + _WINDOW]
        mention.concludes = bool(_CONCLUDES.search(lead) or _CONCLUDES_AFTER.match(after))
        if beside and mention.role == Role.STATED and _BREAKDOWN.match(lead):
            mention.role = Role.DETAIL
        if previous and _CORRECTION.search(_before(text, mention, previous.end)):
            mention.corrects = bool(_RESTATES.search(lead) and _ENDS.match(after))
        if mention.role >= Role.STATED:
            previous = mention


def _is_in_title(rest: str, bold: list[bool]) -> bool:
    """Say whether bold text runs on past a value, as in "**Add the 3 prices:**", and so does not mark it."""
    return ":" in rest[: bold.index(False)] if False in bold else len(bold) == 20


def _role(mention: Mention, lead: str, after: str) -> Role:
    before = _CLAUSE_END.split(lead)[-1]
    if _ASKS.match(before) or _ASKS.match(lead) or _DOUBTED.search(before):
        return Role.DENIED
    if _BOUND.search(before) or _DENIED_AFTER.match(after):
        return Role.DENIED
    if _GUESS.search(before):
        return Role.GUESS
    if _CHECKS.match(lead) and not _ANSWER.search(before):
        return Role.ASIDE
    if _EQUALS.search(before) and not _ANSWER.search(before):
        return Role.RESULT
    if _is_negated(before) and not (mention.value == 0 and _NONE_OF_THEM.search(before)):
        return Role.DENIED
    if (condition := _CONDITION.search(before)) and not _MAIN_CLAUSE.search(condition[1]):
        return Role.DENIED
    if _ANSWER.search(before) and not _CONDITION.search(lead):
        return Role.ANSWER
    if _BRACKETS_OR_DATE.search(lead) or _ASIDE_BEFORE.search(before) or _ASIDE_AFTER.match(after):
        return Role.ASIDE
    return Role.DETAIL if _DETAIL_BEFORE.search(before) else Role.STATED


def _is_negated(before: str) -> bool:
    """Tell "it is not equal to 5" from "the part not paid is 5" and "no more than 5"."""
    parts = _NEGATION.split(before)
    between = re.sub(r"^ (?:\w+ly |seem to |appear to )?(?:be|equal|total|(?:come|amount|add up) to)\b", "", parts[-1])
    return len(parts) > 1 and not _NEW_STATEMENT.search(between)


def _relate(first: Mention, second: Mention, text: str) -> None:
    """Find the two sides of a calculation, of a range, or of "5 or 6"."""
    between = text[first.end : second.start]
    lead = text[max(0, first.start - 10) : first.start].lower()
    following = text[second.end : second.end + 30]
    is_sum = _OPERATOR.fullmatch(between) or (between == "-" and re.match(r"[-+\d. ]*=", following))
    is_share = between == "% of " and _GIVES.match(following)
    is_range = _RANGE.fullmatch(between) or (lead.endswith("between ") and between.endswith(" and "))
    if (is_sum or is_share) and isinstance(first.value, Decimal):
        first.role = second.role = Role.OPERAND
    elif first.role == Role.OPERAND and second.role == Role.STATED and _GIVES.fullmatch(between):
        second.role = Role.RESULT
    elif (is_range and not lead.endswith(("from ", "add "))) or _OR.fullmatch(between):
        is_converted = first.unit != second.unit and (second.unit == "%" or (first.unit and second.unit))  # "$5, or €4"
        if is_converted and not is_range:
            second.role = first.role if second.unit == "%" else min(second.role, first.role, Role.STATED)
        elif first.value != second.value:
            first.role = second.role = Role.DENIED
