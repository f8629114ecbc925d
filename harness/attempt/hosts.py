"""Says what a connection that failed means for a cell's verdict."""

from collections.abc import Sequence

from harness.contract.hosts import Connection
from harness.contract.outcomes import Outcome
from harness.contract.record import Record

_EXPLAINED = ("missed", "step-limit", "time-limit")  # a host that was out of reach may be why
_ADDED_TO = ("fixture-crash", "task-crash")


def with_failed_connections(outcome: Outcome, failures: Sequence[Connection], record: Record) -> Outcome:
    """Add a failed connection to a bad outcome's reason. A miss that no model could have avoided becomes an error."""
    if not failures or outcome.cause not in _EXPLAINED + _ADDED_TO:
        return outcome
    for failure in failures:
        if outcome.cause in _EXPLAINED and _was_needed(failure, record):
            return Outcome("host-unreachable", f"{failure.reason} After that: {outcome.reason}")
    return outcome._replace(reason=f"{outcome.reason} {failures[0].reason}")


def _was_needed(failure: Connection, record: Record) -> bool:
    """Say whether an app or the site wanted the host for the model's work, and not because the model strayed."""
    script = record.script
    if not failure.after_calls or not (script.apps or script.site):
        return False  # such as an app that looks for an update as it starts
    if failure.outcome == "unreachable":
        return True
    name = failure.host.removesuffix(":80").removesuffix(":443")
    from_the_model = any(name in str(call.arguments).lower() for call in record.calls)
    from_the_task = any(name in text.lower() for text in (script.system or "", *(say.text for say in script.turns)))
    return from_the_task or not from_the_model
