"""The expectations of a task file. To add one, write its class in this folder and name it in `KINDS`."""

from collections.abc import Sequence

from harness.checks.check import Findings
from harness.checks.expect.answer import Contains, GivesNumber, Lacks, Matches
from harness.checks.expect.calls import InOrder, MaxCalls, NeverCalled, WasCalled
from harness.checks.expect.expectation import Expectation
from harness.checks.expect.workspace import File, Succeeds, command_results
from harness.contract.record import Record

# `file` comes before `contains`, which it may have as a field.
KINDS: dict[str, type[Expectation]] = {
    one.kind: one
    for one in (WasCalled, NeverCalled, InOrder, MaxCalls, File, Contains, Lacks, Matches, GivesNumber, Succeeds)
}


def commands_of(expectations: Sequence[Expectation]) -> list[str]:
    return [command for one in expectations if (command := one.command())]


def add_results(findings: Findings, expectations: Sequence[Expectation], record: Record) -> None:
    findings.names_in_reason = True
    findings.results += [one.check(record) for one in expectations if not one.command()]
    # A cell has one `after`, so its commands are run, and read, together.
    findings.results += command_results(commands_of(expectations), record)
