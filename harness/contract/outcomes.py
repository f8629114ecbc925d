"""Holds the one table that says what each way of ending means, and what is done about it."""

from typing import Literal, NamedTuple

Status = Literal["pass", "fail", "error", "skipped"]

# request     The gateway sends the request again.
# cell        The cell is started once more.
# resume      `--resume` starts the cell again, as it does after `request` and the next two.
# stop-model  No other cell of this model is started.
# stop-run    No other cell at all is started.
Retry = Literal["never", "request", "cell", "resume", "stop-model", "stop-run"]

MAX_ATTEMPTS = 2  # of a cell whose cause is retried as a `cell`


class Rule(NamedTuple):
    """What one cause means for the verdict, for retries, for `--resume` and for rates."""

    status: Status
    retry: Retry = "never"
    claimable: bool = False  # A cell may report this ending itself. None of these reaches beyond that one cell.
    checked: bool = False  # A check may have decided it, so `recheck` looks at it again.
    scorable: bool = False  # An answer that was cut off this way is the model's doing, so it still counts in rates.
    owed: bool = True  # With no result, the cell counts against completion.
    passing: bool = False  # It is no fault of the cell's, so `--resume` starts it even after its second attempt.

    @property
    def awaits_resume(self) -> bool:
        return self.status == "skipped" or self.passing or self.retry in ("request", "resume", "stop-model", "stop-run")

    @property
    def reason_is_ours(self) -> bool:
        """Whether the host alone words the reason, so that it cannot quote a private item."""
        return self.status == "skipped" or self.retry == "stop-run"


# There is no default: a cause that is missing here is a bug, not a score.
RULES = {
    "passed": Rule("pass", checked=True),
    # The model or the assistant missed.
    "missed": Rule("fail", checked=True),
    "tampered": Rule("fail"),
    "broke-environment": Rule("fail"),
    "refused": Rule("fail"),
    "step-limit": Rule("fail", claimable=True, scorable=True),
    "time-limit": Rule("fail", claimable=True, scorable=True),
    "context-limit": Rule("fail", claimable=True, scorable=True),
    "bad-reply": Rule("fail", claimable=True, scorable=True),
    "rejected-request": Rule("fail"),
    "conch-crash": Rule("fail", claimable=True),
    "agent-crash": Rule("fail", claimable=True),
    # The provider measured nothing.
    "rate-limit": Rule("error", "request"),
    "outage": Rule("error", "request"),
    "cut-stream": Rule("error", "cell"),
    "unreadable-reply": Rule("error", "cell", claimable=True),
    "bad-key": Rule("error", "stop-model"),
    "signed-out": Rule("error", "stop-model"),
    "no-credit": Rule("error", "stop-model"),
    "unknown-model": Rule("error", "stop-model"),
    "account-fault": Rule("error", "stop-model"),
    "filtered": Rule("error", "resume"),
    "unexplained-refusal": Rule("error", "resume"),
    "silence": Rule("error", "resume"),
    "helper-failed": Rule("error", checked=True),
    "judge-failed": Rule("error", "resume", checked=True),
    "user-failed": Rule("error", "resume", claimable=True),
    "user-unavailable": Rule("error", "resume"),
    "unknown-field": Rule("error", "resume"),
    "over-budget": Rule("error", "resume"),
    # The sandbox measured nothing.
    "docker-fault": Rule("error", "cell"),
    "killed": Rule("error", "cell"),
    "pod-lost": Rule("error", "cell", passing=True),
    "stream-dropped": Rule("error", "cell", passing=True),
    "no-room": Rule("error", "resume"),
    "pod-refused": Rule("error", "resume"),
    "network-on": Rule("error", "stop-run"),
    "browser-crash": Rule("error", "cell", checked=True),
    "fixture-crash": Rule("error", claimable=True, checked=True),
    "server-failed": Rule("error", "resume"),
    "host-unreachable": Rule("error", "resume"),
    "no-image": Rule("error", "resume"),
    "not-measured": Rule("error", checked=True),
    "out-of-memory": Rule("error"),
    "hung": Rule("error"),
    "unsafe-start": Rule("error", claimable=True),
    "out-of-space": Rule("error", claimable=True),
    "broke-limit": Rule("error", claimable=True),
    "bad-record": Rule("error"),
    "task-crash": Rule("error", claimable=True, checked=True),
    "harness-crash": Rule("error", claimable=True),
    "replay-ended": Rule("error"),
    "engine-lost": Rule("error", "stop-run"),
    "disk-full": Rule("error", "stop-run"),
    # Not run.
    "unavailable": Rule("skipped", owed=False),
    "not-granted": Rule("skipped"),
    "model-stopped": Rule("skipped"),
    "budget-spent": Rule("skipped"),
    "run-stopped": Rule("skipped"),
    "not-recorded": Rule("skipped"),
    "run-again": Rule("skipped"),
    "not-judged": Rule("skipped", checked=True),
    "interrupted": Rule("skipped", owed=False),
}


class Outcome(NamedTuple):
    """Why a cell ended: a key of `RULES`, and a reason that a person can act on."""

    cause: str
    reason: str = ""

    @property
    def rule(self) -> Rule:
        return RULES[self.cause]


class Fault(Exception):
    """Ends one cell, or one request, with an outcome. It never ends the command."""

    def __init__(self, cause: str, reason: str) -> None:
        super().__init__(reason)
        self.outcome = Outcome(cause, reason)
