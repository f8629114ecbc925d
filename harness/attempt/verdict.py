"""Turns what a cell left into its outcome, and into what it adds to each rate."""

import errno
from collections.abc import Sequence

from harness.attempt.hosts import with_failed_connections
from harness.attempt.supervise import AttemptResult
from harness.checks.check import Findings, PartnerMiss
from harness.contract.events import ending
from harness.contract.hosts import Connection
from harness.contract.outcomes import RULES, Fault, Outcome
from harness.contract.record import Record
from harness.contract.results import COMPLETION, Cell, Refusal, Score
from harness.contract.spec import Role
from harness.gateway.redact import MARK
from harness.sandbox.backend import MEMORY_BYTES
from harness.suite.task import Task
from harness.text import last_lines, one_line

MAX_REFUSALS = 100
# Endings that a cell words in its own way. With `provider-failed`, the gateway has seen no failure.
_CELL_WORDS = {"app-failed": "fixture-crash", "provider-failed": "unreadable-reply"}
_CRASH_NOTES = {"browser-crash": "browser-crash", "app-crash": "fixture-crash"}
_SECRET_REMOVED = (
    f"A key or a value of a server's `env` was replaced by {MARK} before the check. "
    "If it is no secret, move it to the server's `args`."
)
_FIXTURE_ADVICE = {
    "No module named": " Add its package to image/requirements.txt.",
    "can't open file": " Only what is in the suite's fixtures/ enters the image.",
    "it needs the network": " To let it reach a host, name that in the task's hosts, or in --allow-hosts.",
}


def decided_outcome(result: AttemptResult, record: Record) -> Outcome | None:
    """Return the outcome that leaves the check nothing to decide. The first of these with something to say wins."""
    return (
        result.fault
        or _broken_limit(result)
        or _refusal(result, record)
        or _provider_failure(result)
        or _early_end(result, record)
    )


def with_findings(
    cell: Cell, task: Task, record: Record, decided: Outcome | None = None, failures: Sequence[Connection] = ()
) -> Cell:
    """Return the cell with its verdict, named results, rates and reward. The task is one that `Workers` guards."""
    cell = cell.model_copy(update={"checks": [], "scores": {}, "reward": None})
    end = ending(record.events)
    finished = end is not None and end.name == "done"
    # A refusal is scored like any other fail. After an ending that is not the model's doing, no answer says nothing.
    scored = finished or (end is not None and end.name in RULES and RULES[end.name].scorable)
    findings = Findings()
    try:
        if decided is None or (scored and decided.rule.status == "fail"):
            findings = task.findings(record, decide=decided is None)
        outcome = decided or _checked_outcome(findings, record)
    except Fault as fault:
        outcome = fault.outcome
    except PartnerMiss as miss:
        outcome = _blame("partner", Outcome("missed", one_line(str(miss), 600)))
    cell = cell.with_outcome(with_failed_connections(outcome, failures, record))
    if cell.measured and findings.scores is not None:
        cell.scores = {COMPLETION: Score(hits=int(finished), samples=1), **findings.scores}
    if cell.measured and decided is None:
        cell.checks, cell.reward = findings.results, findings.reward
    return cell


def _checked_outcome(findings: Findings, record: Record) -> Outcome:
    """A miss that follows a crash is the crash's."""
    if findings.passed:
        return Outcome("passed")
    notes = {event.name: event.text for event in record.events if event.kind == "note"}
    for note, cause in _CRASH_NOTES.items():
        if note in notes:
            return Outcome(cause, one_line(notes[note], 600) + _fixture_advice(notes[note]))
    end = ending(record.events)  # which has a text only if a limit ended the turn
    reason = one_line(f"{findings.reason} {notes.get('blind', '')} {end.text if end else ''}", 600)
    return Outcome("missed", f"{reason} {_SECRET_REMOVED}" if _lost_a_secret(record) else reason)


def _lost_a_secret(record: Record) -> bool:
    """Say whether a secret was removed from something that the model wrote, or from what `after` printed."""
    texts = [record.said, record.after.output if record.after else "", *(str(call.arguments) for call in record.calls)]
    return any(MARK in text for text in texts) or any(MARK.encode() in content for content in record.files.values())


def refusals_of(result: AttemptResult, record: Record) -> list[Refusal]:
    """List what the approver refused, then what the gateway did."""
    return (_approver_refusals(record) + result.gateway.refusals)[:MAX_REFUSALS]


def _approver_refusals(record: Record) -> list[Refusal]:
    refused = [event for event in record.events if event.kind == "refusal"]
    return [Refusal(by="approver", tool=one_line(event.name, 80), reason=one_line(event.text)) for event in refused]


def _broken_limit(result: AttemptResult) -> Outcome | None:
    if result.exit and result.exit.out_of_memory:
        return Outcome("out-of-memory", f"The cell ran out of memory; its limit is {MEMORY_BYTES >> 20} MiB.")
    failure = result.gateway.failure
    return failure[1].outcome if failure and failure[1].outcome.cause == "broke-limit" else None


def _refusal(result: AttemptResult, record: Record) -> Outcome | None:
    # A script may leave the approver's refusals to its check. The gateway's always decide.
    refusals = refusals_of(result, record) if record.script.refusals_fail else result.gateway.refusals
    if not refusals:
        return None
    first = refusals[0]
    role = result.gateway.first_refused or "tested"
    if first.by == "approver":
        role = next(event.role for event in record.events if event.kind == "refusal")
    more = f" ({len(refusals) - 1} more)" if len(refusals) > 1 else ""
    return _blame(role, Outcome("refused", f"The {first.by} refused {first.tool}: {first.reason}.{more}"))


def _provider_failure(result: AttemptResult) -> Outcome | None:
    if result.gateway.failure is None:
        return None
    role, fault = result.gateway.failure
    return _blame(role, fault.outcome)


def _early_end(result: AttemptResult, record: Record) -> Outcome | None:
    end = ending(record.events)
    if end is None:
        return _no_end(result)
    if record.script.is_checked_after(end.name):
        return None
    cause = _CELL_WORDS.get(end.name, end.name)
    if cause not in RULES or not RULES[cause].claimable:
        return Outcome("bad-record", f"The cell claims an unknown ending, {one_line(end.name, 40)!r}.")
    reason = one_line(end.text, 600) or end.name
    if cause == "fixture-crash":
        reason += _fixture_advice(end.text)
    outcome = Outcome(cause, reason)
    return _blame(end.role, outcome) if outcome.rule.status == "fail" else outcome


def _fixture_advice(problem: str) -> str:
    return "".join(advice for symptom, advice in _FIXTURE_ADVICE.items() if symptom in problem)


def _no_end(result: AttemptResult) -> Outcome:
    status = result.exit.status if result.exit else 0
    if status in (errno.ENOSPC, errno.EFBIG):
        return Outcome("out-of-space", "The cell could not write its record: the disk is full, or the file too large.")
    if status > 128:
        return Outcome("killed", f"The cell was killed by signal {status - 128}.")
    # Conch's code is imported before the driver can catch anything, so a traceback here is Conch's own.
    cause = "conch-crash" if "/app/conch/" in result.stderr else "killed"
    return Outcome(cause, f"The cell exited with status {status} before the end. {last_lines(result.stderr)}")


def _blame(role: Role, outcome: Outcome) -> Outcome:
    """Keep what goes wrong with a helper from counting against the tested model."""
    if role == "tested" or outcome.cause == "over-budget" or outcome.rule.status == "skipped":
        return outcome
    return Outcome("helper-failed", f"The {role} failed. {outcome.reason}")
