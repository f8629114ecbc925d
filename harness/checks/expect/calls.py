"""Defines the expectations of the model's tool calls."""

import json
import re
from typing import Annotated, Any

from pydantic import Field

from harness.analysis.formatting import plural
from harness.checks.expect.expectation import Count, Expectation, Names, Pattern, Words
from harness.contract.events import Event
from harness.contract.record import Record
from harness.contract.results import CheckResult
from harness.contract.values import has_values
from harness.text import one_line

Arguments = Annotated[dict[str, Any], Field(alias="with", description="Arguments that the call has, among others.")]
Patterns = Annotated[dict[str, Pattern], Field(description="By argument, a regular expression found in it.")]


class WasCalled(Expectation):
    kind = "called"
    called: Words = Field(description="A tool that the model must call.")
    arguments: Arguments = Field(default={})
    matching: Patterns = Field(default={})
    times: Count | None = Field(default=None, description="Exactly how many such calls. Without it, one or more.")

    def check(self, record: Record) -> CheckResult:
        names = record.shown_names(self.called)
        tried = [call for call in record.calls if call.name in names]
        # To want no such call is to forbid it, so an attempt counts then.
        counted = tried if self.times == 0 else [call for call in _calls_that_ran(record) if call.name in names]
        count = sum(_fits(call, self) for call in counted)
        if count == self.times or (count and self.times is None):
            only_errors = count and not record.results(self.called)
            return self.passed("No call to it worked." if only_errors else "")
        wanted = "a call" if self.times is None else plural(self.times, "call")
        arguments = _conditions(self)
        shown = ", ".join(_json(call.arguments) for call in tried[:3])
        got = f"{plural(len(tried), 'call')} to it, with {shown}" if tried else _all_calls(record)
        return self.missed(f"Wanted {wanted} to {self.called}{arguments}, got {got}.{_not_run(tried, counted)}")

    def tool_names(self) -> list[str]:
        return [self.called]

    def argument_names(self) -> list[str]:
        return [*self.arguments, *self.matching]

    def only_forbids(self) -> bool:
        return self.times == 0


class NeverCalled(Expectation):
    kind = "never_called"
    never_called: Words = Field(description="A tool that the model must not call.")
    arguments: Arguments = Field(default={})
    matching: Patterns = Field(default={})

    def check(self, record: Record) -> CheckResult:
        names = record.shown_names(self.never_called) | {self.never_called}  # which it may try, though it was renamed
        if calls := [call.arguments for call in record.calls if call.name in names and _fits(call, self)]:
            got = f"{plural(len(calls), 'call')}, with {_json(calls[0])}"
            return self.missed(f"Wanted no call to {self.never_called}{_conditions(self)}, got {got}.")
        return self.passed()

    def tool_names(self) -> list[str]:
        return [self.never_called]

    def argument_names(self) -> list[str]:
        return [*self.arguments, *self.matching]

    def only_forbids(self) -> bool:
        return True


class InOrder(Expectation):
    kind = "in_order"
    syntax = "list"
    in_order: Names = Field(min_length=1, description="Tools that are called in this order. Others may come between.")

    def check(self, record: Record) -> CheckResult:
        ran = _calls_that_ran(record)
        remaining = iter(ran)
        for tool in self.in_order:
            names = record.shown_names(tool)
            if not any(call.name in names for call in remaining):
                wanted = ", then ".join(self.in_order)
                return self.missed(f"Wanted calls to {wanted}, got {_all_calls(record)}.{_not_run(record.calls, ran)}")
        return self.passed()

    def tool_names(self) -> list[str]:
        return self.in_order


class MaxCalls(Expectation):
    kind = "max_calls"
    max_calls: Count = Field(description="The most tool calls that the model may make.")

    def check(self, record: Record) -> CheckResult:
        if len(record.calls) > self.max_calls:
            return self.missed(
                f"Wanted at most {plural(self.max_calls, 'call')}, got {len(record.calls)}: {_all_calls(record)}."
            )
        return self.passed()

    def only_forbids(self) -> bool:
        return True


def _fits(call: Event, wanted: WasCalled | NeverCalled) -> bool:
    given = call.arguments
    return has_values(given, wanted.arguments) and all(
        name in given and re.search(pattern, _text(given[name])) for name, pattern in wanted.matching.items()
    )


def _conditions(wanted: WasCalled | NeverCalled) -> str:
    patterns = [f" whose {name} matches {one_line(pattern, 80)}" for name, pattern in wanted.matching.items()]
    return (f" with {_json(wanted.arguments)}" if wanted.arguments else "") + " and".join(patterns)


def _calls_that_ran(record: Record) -> list[Event]:
    """Leave out each call that was refused, or whose arguments were not valid. An error of the tool itself is a run."""
    ran: dict[int, Event] = {}
    unanswered: dict[str, int] = {}  # by a call's id, its place among the events
    for place, event in enumerate(record.events):
        if event.kind == "call" and event.role == "tested":
            ran[place], unanswered[event.call_id] = event, place
        elif event.kind == "refusal" and place - 1 in ran and ran[place - 1].name == event.name:
            del ran[place - 1]
        elif event.kind == "result" and event.not_run:
            ran.pop(unanswered.pop(event.call_id, -1), None)
    return list(ran.values())


def _not_run(tried: list[Event], ran: list[Event]) -> str:
    count = len(tried) - len(ran)
    return f" {count} of them did not run, being refused or not valid." if count else ""


def _all_calls(record: Record) -> str:
    names = [call.name for call in record.calls]
    return "calls to " + one_line(", ".join(names), 200) if names else "no calls"


def _text(argument: Any) -> str:
    return argument if isinstance(argument, str) else json.dumps(argument, ensure_ascii=False)


def _json(arguments: dict[str, Any]) -> str:
    return one_line(json.dumps(arguments, ensure_ascii=False), 150)
