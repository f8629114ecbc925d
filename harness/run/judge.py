"""From what a cell left to its outcome."""

import errno
from collections.abc import Callable

from harness.contract.events import ending
from harness.contract.outcomes import Outcome
from harness.contract.record import Record
from harness.contract.results import Refusal
from harness.contract.spec import Role
from harness.run.attempt import Remains
from harness.sandbox.docker.config import MEMORY_BYTES
from harness.suite.load import where_it_broke
from harness.suite.task import Miss, PartnerMiss
from harness.text import last_lines, one_line

Check = Callable[[Record], None]
CHECKED_CAUSES = ("passed", "missed", "task-crash", "helper-failed", "browser-crash", "fixture-crash")

# The endings that a cell may claim, and the cause that each is. None of them reaches beyond that one cell.
_ENDINGS = {name: name for name in ("step-limit", "time-limit", "context-limit", "bad-reply", "conch-crash")}
_ENDINGS |= {name: name for name in ("agent-crash", "fixture-crash", "unsafe-start", "out-of-space")}
_ENDINGS |= {"app-failed": "fixture-crash", "provider-failed": "conch-crash"}  # the gateway saw no failure
_CRASH_NOTES = {"browser-crash": "browser-crash", "app-crash": "fixture-crash"}
_FIXTURE_ADVICE = {
    "No module named": " Add its package to image/requirements.txt.",
    "can't open file": " Only what is in the suite's fixtures/ enters the image.",
}


def judge(remains: Remains, record: Record, check: Check) -> Outcome:
    """The first of these that has something to say decides."""
    return (
        remains.fault
        or _broken_limit(remains)
        or _refusal(remains, record)
        or _provider_failure(remains)
        or _early_end(remains, record)
        or apply_check(record, check)
    )


def refusals_of(remains: Remains, record: Record) -> list[Refusal]:
    refused = [event for event in record.events if event.kind == "refusal"]
    by_approver = [Refusal(by="approver", tool=one_line(one.name, 80), reason=one_line(one.text)) for one in refused]
    return (by_approver + remains.gateway.refusals)[:100]


def apply_check(record: Record, check: Check) -> Outcome:
    try:
        # A check that returns False or a reason, and does not raise, would otherwise always pass.
        if (returned := check(record)) is not None:  # type: ignore[func-returns-value]
            return Outcome("task-crash", f"The check returned {one_line(repr(returned), 60)}; it must raise Miss.")
    except PartnerMiss as miss:
        return _blame("partner", Outcome("missed", one_line(str(miss), 600)))
    except Miss as miss:
        notes = {event.name: event.text for event in record.events if event.kind == "note"}
        for note, cause in _CRASH_NOTES.items():
            if note in notes:
                return Outcome(cause, one_line(notes[note], 600))
        return Outcome("missed", one_line(f"{miss} {notes.get('blind', '')}", 600))
    except Exception as error:
        advice = " To fail the model, raise Miss." * isinstance(error, AssertionError)
        return Outcome("task-crash", f"The check raised an error at {where_it_broke(error, check)}{advice}")
    return Outcome("passed")


def _broken_limit(remains: Remains) -> Outcome | None:
    if remains.exit and remains.exit.out_of_memory:
        return Outcome("out-of-memory", f"The cell ran out of memory; its limit is {MEMORY_BYTES >> 20} MiB.")
    failure = remains.gateway.failure
    return failure[1].outcome if failure and failure[1].outcome.cause == "broke-limit" else None


def _refusal(remains: Remains, record: Record) -> Outcome | None:
    if not (refusals := refusals_of(remains, record)):
        return None
    first, more = refusals[0], f" ({len(refusals) - 1} more)" if len(refusals) > 1 else ""
    role = next((event.role for event in record.events if event.kind == "refusal"), remains.gateway.first_refused)
    return _blame(role or "tested", Outcome("refused", f"The {first.by} refused {first.tool}: {first.reason}.{more}"))


def _provider_failure(remains: Remains) -> Outcome | None:
    failure = remains.gateway.failure
    return _blame(failure[0], failure[1].outcome) if failure else None


def _early_end(remains: Remains, record: Record) -> Outcome | None:
    if (end := ending(record.events)) is None:
        return _no_end(remains)
    if end.name == "done":
        return None
    if end.name not in _ENDINGS:
        return Outcome("bad-record", f"The cell claims an unknown ending, {one_line(end.name, 40)!r}.")
    cause = _ENDINGS[end.name]
    advice = [fix for said, fix in _FIXTURE_ADVICE.items() if cause == "fixture-crash" and said in end.text]
    outcome = Outcome(cause, "".join([one_line(end.text, 600) or end.name, *advice]))
    return _blame(end.role, outcome) if outcome.rule.status == "fail" else outcome


def _no_end(remains: Remains) -> Outcome:
    status = remains.exit.status if remains.exit else 0
    if status in (errno.ENOSPC, errno.EFBIG):
        return Outcome("out-of-space", "The cell could not write its record: the disk is full, or the file too large.")
    if status > 128:
        return Outcome("killed", f"The cell was killed by signal {status - 128}.")
    # Conch's code is imported before the driver can catch anything, so a traceback here is Conch's own.
    cause = "conch-crash" if "/app/conch/" in remains.stderr else "killed"
    return Outcome(cause, f"The cell exited with status {status} before the end. {last_lines(remains.stderr)}")


def _blame(role: Role, outcome: Outcome) -> Outcome:
    """What goes wrong with a helper says nothing of the tested model."""
    if role == "tested" or outcome.cause == "over-budget":
        return outcome
    return Outcome("helper-failed", f"The {role} failed. {outcome.reason}")
