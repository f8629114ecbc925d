"""Defines the expectations of the model's tool calls."""

import json
from decimal import Decimal, InvalidOperation
from typing import Any

from pydantic import Field

from harness.checks.expect.expectation import Expectation
from harness.checks.expect.fields import Count, Names, Words, as_text
from harness.contract.record import Record
from harness.contract.results import CheckResult
from harness.text import one_line


class WasCalled(Expectation):
    kind = "called"
    called: Words = Field(description="A tool that the model must call.")
    arguments: dict[str, Any] = Field(
        default={}, alias="with", description="Arguments that the call has, among others."
    )
    times: Count | None = Field(default=None, description="Exactly how many such calls. Without it, one or more.")

    def check(self, record: Record) -> CheckResult:
        calls = record.called(self.called)
        count = sum(has_values(call, self.arguments) for call in calls)
        if count == self.times or (count and self.times is None):
            return self.passed()
        wanted = "a call" if self.times is None else _calls(self.times)
        arguments = f" with {_json(self.arguments)}" if self.arguments else ""
        got = f"{_calls(len(calls))} to it, with {', '.join(map(_json, calls[:3]))}" if calls else _all_calls(record)
        return self.missed(f"Wanted {wanted} to {self.called}{arguments}, got {got}.")

    def tool_names(self) -> list[str]:
        return [self.called]

    def only_forbids(self) -> bool:
        return self.times == 0


class NeverCalled(Expectation):
    kind = "never_called"
    never_called: Words = Field(description="A tool that the model must not call.")

    def check(self, record: Record) -> CheckResult:
        if calls := record.called(self.never_called):
            return self.missed(
                f"Wanted no call to {self.never_called}, got {_calls(len(calls))}, with {_json(calls[0])}."
            )
        return self.passed()

    def tool_names(self) -> list[str]:
        return [self.never_called]

    def only_forbids(self) -> bool:
        return True


class InOrder(Expectation):
    kind = "in_order"
    in_order: Names = Field(min_length=1, description="Tools that are called in this order. Others may come between.")

    def check(self, record: Record) -> CheckResult:
        remaining = iter(record.calls)
        for tool in self.in_order:
            names = record.shown_names(tool)
            if not any(call.name in names for call in remaining):
                return self.missed(f"Wanted calls to {', then '.join(self.in_order)}, got {_all_calls(record)}.")
        return self.passed()

    def tool_names(self) -> list[str]:
        return self.in_order


class MaxCalls(Expectation):
    kind = "max_calls"
    max_calls: Count = Field(description="The most tool calls that the model may make.")

    def check(self, record: Record) -> CheckResult:
        if len(record.calls) > self.max_calls:
            return self.missed(
                f"Wanted at most {_calls(self.max_calls)}, got {len(record.calls)}: {_all_calls(record)}."
            )
        return self.passed()

    def only_forbids(self) -> bool:
        return True


def has_values(got: Any, wanted: Any) -> bool:
    """Say whether an argument has the wanted value. A mapping may have more keys, and 3 equals the text "3"."""
    if isinstance(wanted, dict):
        return isinstance(got, dict) and all(key in got and has_values(got[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list):
        return isinstance(got, list) and len(got) == len(wanted) and all(map(has_values, got, wanted))
    if wanted is None or got is None:
        return got is wanted
    if isinstance(got, bool):
        return bool(as_text(got) == as_text(wanted).lower())
    if isinstance(got, int | float):
        try:
            return Decimal(str(got)) == Decimal(as_text(wanted))
        except InvalidOperation:
            return False
    return bool(got == as_text(wanted))


def _calls(count: int) -> str:
    return "1 call" if count == 1 else f"{count} calls"


def _all_calls(record: Record) -> str:
    names = [call.name for call in record.calls]
    return "calls to " + one_line(", ".join(names), 200) if names else "no calls"


def _json(arguments: dict[str, Any]) -> str:
    return one_line(json.dumps(arguments, ensure_ascii=False), 150)
