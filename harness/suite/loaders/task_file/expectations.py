"""Defines the expectations of a task file. Each checks a record, and says what it wanted and what it got."""

import json
import re
import shlex
import unicodedata
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from pathlib import PurePosixPath
from typing import Any, ClassVar

from pydantic import Field, field_validator

from harness.checks.answers import expect_number, numbers_in, quoted
from harness.checks.check import Miss
from harness.contract.record import Record
from harness.suite.loaders.task_file.fields import Command, Count, Names, Number, Strict, Words, as_text
from harness.text import one_line

_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2012\u2013\u2212", "''\"\"-----")
_ONLY_A_NUMBER = re.compile(r"[\W\d]+$")


class Expectation(Strict):
    """Checks one thing about a record."""

    kind: ClassVar[str]  # the field that names it

    def check(self, record: Record) -> None:
        """Raise `Miss` if it does not hold."""
        raise NotImplementedError

    def tool_names(self) -> list[str]:
        """Return the tools that it names."""
        return []

    def only_forbids(self) -> bool:
        """Say whether a model meets it by doing nothing."""
        return False


class WasCalled(Expectation):
    """Wants a call to a tool."""

    kind = "called"
    called: Words = Field(description="A tool that the model must call.")
    arguments: dict[str, Any] = Field(
        default={}, alias="with", description="Arguments that the call has, among others."
    )
    times: Count | None = Field(default=None, description="Exactly how many such calls. Without it, one or more.")

    def check(self, record: Record) -> None:
        """Count the calls that have the arguments."""
        calls = record.called(self.called)
        count = sum(has_values(call, self.arguments) for call in calls)
        if count == self.times or (count and self.times is None):
            return
        wanted = "a call" if self.times is None else _calls(self.times)
        arguments = f" with {_json(self.arguments)}" if self.arguments else ""
        got = f"{_calls(len(calls))} to it, with {', '.join(map(_json, calls[:3]))}" if calls else _all_calls(record)
        raise Miss(f"Wanted {wanted} to {self.called}{arguments}, got {got}.")

    def tool_names(self) -> list[str]:
        """Return the tool."""
        return [self.called]

    def only_forbids(self) -> bool:
        """Say whether it wants no such call."""
        return self.times == 0


class NeverCalled(Expectation):
    """Forbids a tool."""

    kind = "never_called"
    never_called: Words = Field(description="A tool that the model must not call.")

    def check(self, record: Record) -> None:
        """Look for a call, even one that was refused."""
        if calls := record.called(self.never_called):
            raise Miss(f"Wanted no call to {self.never_called}, got {_calls(len(calls))}, with {_json(calls[0])}.")

    def tool_names(self) -> list[str]:
        """Return the tool."""
        return [self.never_called]

    def only_forbids(self) -> bool:
        """Say that it does."""
        return True


class InOrder(Expectation):
    """Wants calls in an order."""

    kind = "in_order"
    in_order: Names = Field(min_length=1, description="Tools that are called in this order. Others may come between.")

    def check(self, record: Record) -> None:
        """Find each tool's call after the one before it."""
        remaining = iter(record.calls)
        for tool in self.in_order:
            names = record.shown_names(tool)
            if not any(call.name in names for call in remaining):
                raise Miss(f"Wanted calls to {', then '.join(self.in_order)}, got {_all_calls(record)}.")

    def tool_names(self) -> list[str]:
        """Return the tools."""
        return self.in_order


class MaxCalls(Expectation):
    """Limits the number of calls."""

    kind = "max_calls"
    max_calls: Count = Field(description="The most tool calls that the model may make.")

    def check(self, record: Record) -> None:
        """Count the calls to all tools."""
        if len(record.calls) > self.max_calls:
            raise Miss(f"Wanted at most {_calls(self.max_calls)}, got {len(record.calls)}: {_all_calls(record)}.")

    def only_forbids(self) -> bool:
        """Say that it does."""
        return True


class Contains(Expectation):
    """Wants a text in the answer."""

    kind = "contains"
    contains: Words = Field(description="Text that the answer has, whatever its letter case, spacing and emphasis.")

    def check(self, record: Record) -> None:
        """Search the answer."""
        if not _has_text(record.answer, self.contains):
            reason = f"Wanted {quoted(self.contains)} in the answer, got {quoted(record.answer)}."
            if _ONLY_A_NUMBER.match(self.contains) and set(numbers_in(self.contains)) & set(numbers_in(record.answer)):
                reason += " To accept any spelling of that number, expect `number` in place of `contains`."
            raise Miss(reason)


class Lacks(Expectation):
    """Forbids a text in the answer."""

    kind = "lacks"
    lacks: Words = Field(description="Text that the answer must not have. It is compared as for `contains`.")

    def check(self, record: Record) -> None:
        """Search the answer."""
        if _has_text(record.answer, self.lacks):
            raise Miss(f"Wanted an answer without {quoted(self.lacks)}, got {quoted(record.answer)}.")

    def only_forbids(self) -> bool:
        """Say that it does."""
        return True


class Matches(Expectation):
    """Wants a pattern in the answer."""

    kind = "matches"
    matches: Words = Field(description="A Python regular expression that is found in the answer. (?i) ignores case.")

    def check(self, record: Record) -> None:
        """Search the answer, without the white space around it."""
        if not re.search(self.matches, record.answer.strip()):
            raise Miss(f"Wanted an answer that matches {one_line(self.matches, 200)}, got {quoted(record.answer)}.")


class GivesNumber(Expectation):
    """Wants a number as the answer."""

    kind = "number"
    number: Number = Field(description="The number that the answer gives, in any fair spelling, with no rival.")

    def check(self, record: Record) -> None:
        """Read the answer as `expect_number` does."""
        expect_number(record.answer, self.number)


class File(Expectation):
    """Wants a file in the workspace."""

    kind = "file"
    file: Words = Field(description="A file that is in the workspace at the end.")
    contains: Words | None = Field(default=None, description="Text that the file has, exactly as written.")

    @field_validator("file")
    @classmethod
    def _is_in_the_workspace(cls, written: str) -> str:
        path = PurePosixPath(written)
        if path.is_absolute() or ".." in path.parts or not path.name:
            raise ValueError("it must be a path within the workspace, such as out/report.txt")
        return str(path)

    def check(self, record: Record) -> None:
        """Read the file as it was kept."""
        if self.file not in record.files:
            raise Miss(f"Wanted the file {self.file}, got no such file.")
        text = record.files[self.file].decode(errors="replace")
        if self.contains is not None and self.contains not in text:
            got = quoted(text) if text.strip() else "an empty file"
            raise Miss(f"Wanted {quoted(self.contains)} in the file {self.file}, got {got}.")


class Succeeds(Expectation):
    """Wants a command to succeed."""

    kind = "succeeds"
    succeeds: Command = Field(description="A shell command that exits with 0 on the workspace as the model left it.")

    def check(self, record: Record) -> None:
        """Do nothing: a cell has one `after`, so `check_commands` checks a case's commands together."""


# `file` comes before `contains`, which it may have as a field.
KINDS: dict[str, type[Expectation]] = {
    one.kind: one
    for one in (WasCalled, NeverCalled, InOrder, MaxCalls, File, Contains, Lacks, Matches, GivesNumber, Succeeds)
}


def after_command(commands: Sequence[str]) -> str | None:
    """Join commands into one `after`. With several, it exits with the number of the first that fails."""
    if len(commands) < 2:
        return commands[0] if commands else None
    lines = []
    for number, command in enumerate(commands, 1):
        report = f"""printf '%s\\nexit status %s' "$output" $?; exit {number}"""
        lines.append(f"output=$(sh -c {shlex.quote(command)} 2>&1) || {{ {report}; }}")
    return "\n".join(lines)


def check_commands(commands: Sequence[str], record: Record) -> None:
    """Raise `Miss` for the first of the commands of `after_command` that failed."""
    if record.after is None:
        raise LookupError("the record has no result of its commands. Run the case again")
    status, output = record.after.status, record.after.output.strip()
    if status == 0:
        return
    failed = "; ".join(commands)
    if len(commands) > 1 and 1 <= status <= len(commands):
        failed = commands[status - 1]
    else:
        output += f"\nexit status {status}"
    raise Miss(f"Wanted `{one_line(failed, 200)}` to succeed, got: {one_line(output[-200:])}.")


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


def _has_text(answer: str, wanted: str) -> bool:
    without_markdown = re.sub(r"[*`]|\\(?=[\W_])", "", answer)  # emphasis, and the backslash of `AB\_12`
    return _folded(wanted) in _folded(answer) or _folded(wanted) in _folded(without_markdown)


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).casefold().split())


def _calls(count: int) -> str:
    return "1 call" if count == 1 else f"{count} calls"


def _all_calls(record: Record) -> str:
    names = [call.name for call in record.calls]
    return "calls to " + one_line(", ".join(names), 200) if names else "no calls"


def _json(arguments: dict[str, Any]) -> str:
    return one_line(json.dumps(arguments, ensure_ascii=False), 150)
