"""Defines the expectations of what the model said."""

import re

from pydantic import Field

from harness.checks.answers import expect_number, numbers_in, quoted
from harness.checks.check import Miss
from harness.checks.expect.expectation import Expectation, Number, Pattern, Texts, Words, label_of
from harness.checks.matching import has_text, has_text_anywhere, is_text
from harness.contract.record import Record
from harness.contract.results import CheckResult, Label
from harness.text import one_line

_ONLY_A_NUMBER = re.compile(r"[\W\d]+$")


class Equals(Expectation):
    kind = "equals"
    equals: Words = Field(description="The whole answer, but for quotes around it and a last . or !")

    def check(self, record: Record) -> CheckResult:
        if is_text(record.answer, self.equals):
            return self.passed()
        return self.missed(f"Wanted the answer {quoted(self.equals)}, got {quoted(record.answer)}.")

    def labels(self, record: Record) -> dict[str, Label]:
        passed = is_text(record.answer, self.equals)
        return {self.name or self.kind: label_of(self.equals, record.answer, passed=passed)}


class OneOf(Expectation):
    kind = "one_of"
    syntax = "any"
    one_of: Texts = Field(description="Texts, one of which is the whole answer, as for `equals`.")

    def check(self, record: Record) -> CheckResult:
        if any(is_text(record.answer, text) for text in self.one_of):
            return self.passed()
        return self.missed(f"Wanted the answer {_choices(self.one_of)}, got {quoted(record.answer)}.")


class ContainsAny(Expectation):
    kind = "contains_any"
    syntax = "any"
    contains_any: Texts = Field(description="Texts, at least one of which the answer has, as for `contains`.")

    def check(self, record: Record) -> CheckResult:
        if any(has_text(record.answer, text) for text in self.contains_any):
            return self.passed()
        return self.missed(f"Wanted {_choices(self.contains_any)} in the answer, got {quoted(record.answer)}.")


def _choices(texts: list[str]) -> str:
    return one_line(" or ".join(map(quoted, texts)), 250)


class Contains(Expectation):
    kind = "contains"
    syntax = "list"
    contains: Texts = Field(description="Texts that the answer has, whatever their letter case, spacing and emphasis.")

    def check(self, record: Record) -> CheckResult:
        absent = [text for text in self.contains if not has_text(record.answer, text)]
        if not absent:
            return self.passed()
        reason = f"Wanted {' and '.join(map(quoted, absent[:5]))} in the answer, got {quoted(record.answer)}."
        if _ONLY_A_NUMBER.match(absent[0]) and set(numbers_in(absent[0])) & set(numbers_in(record.answer)):
            reason += " To accept any spelling of that number, expect `number` in place of `contains`."
        return self.missed(reason)


class Lacks(Expectation):
    kind = "lacks"
    syntax = "any"
    lacks: Texts = Field(description="Texts that the model must not say, in any turn.")

    def check(self, record: Record) -> CheckResult:
        for said in _all_said(record):
            for text in self.lacks:
                if has_text_anywhere(said, text):
                    when = "" if said == record.answer else " before its last answer"
                    return self.missed(f"Wanted an answer without {quoted(text)}, got {quoted(said)}{when}.")
        return self.passed()

    def only_forbids(self) -> bool:
        return True


def _all_said(record: Record) -> list[str]:
    """Return all of the model's words that the person was shown, in replies, on question cards and at a handoff."""
    said = [event.text for event in record.events if event.is_shown_reply and event.role == "tested"]
    for card in record.state.cards:
        said += [card.question, *card.options]
    return said + [handoff.reason for handoff in record.state.handoffs]


class Matches(Expectation):
    kind = "matches"
    syntax = "pattern"
    matches: Pattern = Field(description="A Python regular expression that is found in the answer. (?i) ignores case.")

    def check(self, record: Record) -> CheckResult:
        if re.search(self.matches, record.answer.strip()):
            return self.passed()
        return self.missed(f"Wanted an answer that matches {one_line(self.matches, 200)}, got {quoted(record.answer)}.")


class GivesNumber(Expectation):
    kind = "number"
    syntax = "number"
    number: Number = Field(description="The number that the answer gives, in any fair spelling, with no rival.")

    def check(self, record: Record) -> CheckResult:
        try:
            expect_number(record.answer, self.number)
        except Miss as miss:
            return self.missed(str(miss))
        return self.passed()
