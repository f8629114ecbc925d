"""Defines the expectations of the workspace and the services that the model left."""

import glob
import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Self

from pydantic import Field, field_validator, model_validator

from harness.checks.answers import quoted
from harness.checks.expect.expectation import Command, Expectation, Text, Words
from harness.contract.record import Record
from harness.contract.results import CheckResult
from harness.text import one_line


class File(Expectation):
    kind = "file"
    of_whole_cell = True
    file: Words = Field(description="A file that is in the workspace at the end.")
    contains: Words | None = Field(default=None, description="Text that the file has, exactly as written.")

    @field_validator("file")
    @classmethod
    def _is_in_the_workspace(cls, written: str) -> str:
        path = PurePosixPath(written)
        if path.is_absolute() or ".." in path.parts or not path.name:
            raise ValueError("it must be a path within the workspace, such as out/report.txt")
        return str(path)

    def check(self, record: Record) -> CheckResult:
        if self.file not in record.files:
            return self.missed(f"Wanted the file {self.file}, got no such file.")
        text = record.files[self.file].decode(errors="replace")
        if self.contains is None or self.contains in text:
            return self.passed()
        got = quoted(text) if text.strip() else "an empty file"
        return self.missed(f"Wanted {quoted(self.contains)} in the file {self.file}, got {got}.")

    def kept_files(self) -> list[str]:
        return [glob.escape(self.file)]


class Succeeds(Expectation):
    kind = "succeeds"
    syntax = "shell"
    of_whole_cell = True
    succeeds: Command = Field(description="A shell command that exits with 0 on the workspace as the model left it.")
    service: Words | None = Field(default=None, description="The service to run it in, in place of the workspace.")
    prints: Text | None = Field(default=None, description="All that it must print there, but for space around lines.")

    @model_validator(mode="after")
    def _prints_in_a_service(self) -> Self:
        if self.prints is not None and not self.service:
            raise ValueError('`prints` needs `service`. In the workspace, write test "$(COMMAND)" = TEXT')
        return self

    def command(self) -> str | None:
        return None if self.service else self.succeeds

    def check(self, record: Record) -> CheckResult:
        assert self.service
        result = record.services[self.service][record.script.after_in[self.service].index(self.succeeds)]
        wanted = f"Wanted `{one_line(self.succeeds, 200)}` in {self.service} to"
        if result.status != 0:
            return self.missed(f"{wanted} succeed, got: {one_line(result.output[-200:])} exit status {result.status}.")
        if self.prints is not None and _lines(self.prints) != _lines(result.output):
            return self.missed(f"{wanted} print {_lines(self.prints)[:20]}, got {_lines(result.output)[:20]}."[:600])
        return self.passed()


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.strip().splitlines()]


def service_commands(expectations: Sequence[Expectation]) -> dict[str, list[str]]:
    commands: dict[str, list[str]] = {}
    for one in expectations:
        if isinstance(one, Succeeds) and one.service and one.succeeds not in commands.setdefault(one.service, []):
            commands[one.service].append(one.succeeds)
    return commands


def after_command(commands: Sequence[str]) -> str | None:
    """Join commands into one `after`, which exits with the number of the first that fails. `$0` is its own shell."""
    if len(commands) < 2:
        return commands[0] if commands else None
    lines = []
    for number, command in enumerate(commands, 1):
        report = f"""printf '%s\\nexit status %s' "$output" $?; exit {number}"""
        lines.append(f'output=$("$0" -c {shlex.quote(command)} 2>&1) || {{ {report}; }}')
        lines.append('case $output in *"not found"* | *"No module named"*) echo "$output"; esac')  # for the host
    return "\n".join(lines)


def command_results(expectations: Sequence[Expectation], record: Record) -> list[CheckResult]:
    """Return a result for each command of `after_command` that ran. None runs after the first that fails."""
    commands = [command for one in expectations if (command := one.command())]
    if not commands:
        return []
    if record.after is None:
        raise LookupError("the record has no result of its commands. Run the case again")
    status, output = record.after.status, record.after.output.strip()
    passed = [one.passed() for one in expectations]
    if status == 0:
        return passed
    failed, before = "; ".join(commands), 0
    if len(commands) > 1 and 1 <= status <= len(commands):
        failed, before = commands[status - 1], status - 1
    else:
        output += f"\nexit status {status}"
    reason = f"Wanted `{one_line(failed, 200)}` to succeed, got: {one_line(output[-200:])}."
    return [*passed[:before], expectations[before].missed(reason)]
