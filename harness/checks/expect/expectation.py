"""Defines what each expectation of a task file has in common."""

from typing import ClassVar, Literal

from harness.checks.expect.fields import Strict
from harness.contract.record import Record
from harness.contract.results import CheckResult


class Expectation(Strict):
    """Checks one thing about a record. Its fields are those that a task file writes."""

    kind: ClassVar[str]  # the field that names it
    # How a table's cell is put into that field: as it is, escaped, as a quoted variable, or as a list's items.
    syntax: ClassVar[Literal["text", "pattern", "shell", "number", "list", "forbidden"]] = "text"

    def check(self, record: Record) -> CheckResult:
        raise NotImplementedError

    def passed(self) -> CheckResult:
        return CheckResult(name=self.kind, passed=True)

    def missed(self, reason: str) -> CheckResult:
        """`reason` says what was wanted and what was got."""
        return CheckResult(name=self.kind, passed=False, reason=reason)

    def only_forbids(self) -> bool:
        """Say whether a model meets it by doing nothing."""
        return False

    def tool_names(self) -> list[str]:
        """Return the tools that it names, so that a misspelt one is found before the run."""
        return []

    def kept_files(self) -> list[str]:
        """Return globs of the workspace's files that it reads."""
        return []

    def command(self) -> str | None:
        """Return the shell command that must be run for it after the last turn."""
        return None
