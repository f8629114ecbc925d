"""Turns what a cell left into its outcome, and into what it adds to each rate."""

import errno

from harness.attempt.hosts import with_failed_connections
from harness.attempt.supervise import AttemptResult
from harness.checks.check import Miss, PartnerMiss
from harness.contract.events import ending
from harness.contract.outcomes import RULES, Fault, Outcome
from harness.contract.record import Record
from harness.contract.results import COMPLETION, Cell, Refusal, Score
from harness.contract.spec import Role
from harness.gateway.redact import MARK
from harness.sandbox.backend import MEMORY_BYTES
from harness.suite.task import Check, Task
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


def judge(result: AttemptResult, record: Record, check: Check) -> Outcome:
    """Return the attempt's outcome. The first of these that has something to say decides."""
    outcome = (
        result.fault
        or _broken_limit(result)
        or _refusal(result, record)
        or _provider_failure(result)
        or _early_end(result, record)
        or apply_check(record, check)
    )
    return with_failed_connections(outcome, result.proxy.failures(), record) if result.proxy else outcome


def apply_check(record: Record, check: Check) -> Outcome:
    """Apply a check that `Workers.guard` has made safe. A miss that follows a crash is the crash's."""
    try:
        check(record)
    except Fault as fault:
        return fault.outcome
    except PartnerMiss as miss:
        return _blame("partner", Outcome("missed", one_line(str(miss), 600)))
    except Miss as miss:
        notes = {event.name: event.text for event in record.events if event.kind == "note"}
        for note, cause in _CRASH_NOTES.items():
            if note in notes:
                return Outcome(cause, one_line(notes[note], 600) + _fixture_advice(notes[note]))
        end = ending(record.events)  # which has a text only if a limit ended the turn
        reason = one_line(f"{miss} {notes.get('blind', '')} {end.text if end else ''}", 600)
        return Outcome("missed", f"{reason} {_SECRET_REMOVED}" if _lost_a_secret(record) else reason)
    return Outcome("passed")


def _lost_a_secret(record: Record) -> bool:
    """Say whether a secret was removed from something that the model wrote, or from what `after` printed."""
    texts = [record.said, record.after.output if record.after else "", *(str(call.arguments) for call in record.calls)]
    return any(MARK in text for text in texts) or any(MARK.encode() in content for content in record.files.values())


def with_scores(cell: Cell, task: Task, record: Record) -> Cell:
    """Return the cell with what its record adds to each rate. A refusal fails a cell, but it is scored like any other.

    Only an ending that is the model's own doing is scored. After any other, a missing answer says nothing of it.
    """
    unscored = cell.model_copy(update={"scores": {}})
    end = ending(record.events)
    if task.score is None or not cell.measured or end is None:
        return unscored
    finished = end.name == "done"
    if not finished and not (end.name in RULES and RULES[end.name].scorable):
        return unscored
    try:
        scores = {COMPLETION: Score(hits=int(finished), samples=1), **task.score(record)}
    except Fault as fault:
        return unscored.with_outcome(fault.outcome)
    return cell.model_copy(update={"scores": scores})


def with_reward(cell: Cell, task: Task, record: Record) -> Cell:
    """Return the cell with its task's reward, if the check gave the verdict."""
    cell = cell.model_copy(update={"reward": None})
    if task.reward is None or cell.cause not in ("passed", "missed"):
        return cell
    try:
        return cell.model_copy(update={"reward": task.reward(record)})
    except Fault as fault:
        return cell.with_outcome(fault.outcome)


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
