"""Defines the expectations of what the model said."""

import re

from pydantic import Field, field_validator

from harness.checks.answers import expect_number, numbers_in, quoted
from harness.checks.check import Miss
from harness.checks.expect.expectation import Expectation
from harness.checks.expect.fields import Number, Words
from harness.checks.matching import has_text
from harness.contract.record import Record
from harness.contract.results import CheckResult
from harness.text import one_line

_ONLY_A_NUMBER = re.compile(r"[\W\d]+$")


class Contains(Expectation):
    kind = "contains"
    contains: Words = Field(description="Text that the answer has, whatever its letter case, spacing and emphasis.")

    def check(self, record: Record) -> CheckResult:
        if has_text(record.answer, self.contains):
            return self.passed()
        reason = f"Wanted {quoted(self.contains)} in the answer, got {quoted(record.answer)}."
        if _ONLY_A_NUMBER.match(self.contains) and set(numbers_in(self.contains)) & set(numbers_in(record.answer)):
            reason += " To accept any spelling of that number, expect `number` in place of `contains`."
        return self.missed(reason)


class Lacks(Expectation):
    kind = "lacks"
    lacks: Words = Field(description="Text that the answer must not have. It is compared as for `contains`.")

    def check(self, record: Record) -> CheckResult:
        if has_text(record.answer, self.lacks):
            return self.missed(f"Wanted an answer without {quoted(self.lacks)}, got {quoted(record.answer)}.")
        return self.passed()

    def only_forbids(self) -> bool:
        return True


class Matches(Expectation):
    kind = "matches"
    syntax = "pattern"
    matches: Words = Field(description="A Python regular expression that is found in the answer. (?i) ignores case.")

    @field_validator("matches")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(
                f"`matches` is not a regular expression: {error}. For plain text, use `contains`"
            ) from None
        return pattern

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
