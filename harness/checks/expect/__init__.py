"""The expectations of a task file. To add one, write its class in this folder and name it in `KINDS`."""

from collections.abc import Sequence
from typing import Any

from harness.checks.check import Findings, Miss
from harness.checks.expect.answer import Contains, ContainsAny, Equals, GivesNumber, Lacks, Matches, OneOf
from harness.checks.expect.calls import InOrder, MaxCalls, NeverCalled, WasCalled
from harness.checks.expect.expectation import Expectation
from harness.checks.expect.function import Python
from harness.checks.expect.limits import MaxSeconds, MaxUsd
from harness.checks.expect.rubric import Rubric
from harness.checks.expect.structure import FitsSchema, HasJson
from harness.checks.expect.workspace import File, Succeeds, command_results
from harness.contract.record import Record

KINDS: dict[str, type[Expectation]] = {
    one.kind: one
    for one in (
        *(WasCalled, NeverCalled, InOrder, MaxCalls),
        File,  # before `contains`, which it may have as a field
        *(Equals, OneOf, Contains, ContainsAny, Lacks, Matches, GivesNumber, HasJson, FitsSchema),
        *(MaxSeconds, MaxUsd, Python, Rubric, Succeeds),
    )
}


def kind_of(written: Any) -> str:
    """Return the kind of an expectation as a task file writes it, or "" if it has none."""
    return next((kind for kind in KINDS if kind in written), "") if isinstance(written, dict) else ""


def expect_that(record: Record, **fields: Any) -> None:
    """Raise `Miss` unless the record meets one expectation of a task file, as in `expect_that(record, equals="yes")`.

    Since Python keeps the word `with` for itself, that field is `arguments` here.
    """
    if "arguments" in fields:
        fields["with"] = fields.pop("arguments")
    kind, known = kind_of(fields), [kind for kind in KINDS if kind not in ("succeeds", "python", "rubric")]
    if kind not in known:
        raise TypeError(f"expect_that takes one of {', '.join(known)}")
    result = KINDS[kind].model_validate(fields).check(record)
    if not result.passed:
        raise Miss(result.reason)


def commands_of(expectations: Sequence[Expectation]) -> list[str]:
    return [command for one in expectations if (command := one.command())]


def add_results(findings: Findings, expectations: Sequence[Expectation], record: Record) -> None:
    findings.names_in_reason = True
    for one in expectations:
        if isinstance(one, Rubric):
            findings.rubrics.append(one.for_the_judge(record))
        elif not one.command():
            findings.results.append(one.check(record))
        findings.labels |= one.labels(record)
    # A cell has one `after`, so its commands are run, and read, together.
    findings.results += command_results([one for one in expectations if one.command()], record)
