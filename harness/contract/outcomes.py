"""The one table that says what each way of ending means, and what is done about it."""

from typing import Literal, NamedTuple

Status = Literal["pass", "fail", "error", "skipped"]

# request: the gateway sends the request again.  cell: the cell is started once more.
# stop-model: no other cell of this model is started.  stop-run: no other cell at all.
# resume, request and both of those: --resume starts the cell again.
Retry = Literal["never", "request", "cell", "resume", "stop-model", "stop-run"]


class Rule(NamedTuple):
    status: Status
    retry: Retry = "never"

    @property
    def awaits_resume(self) -> bool:
        return self.status == "skipped" or self.retry in ("request", "resume", "stop-model", "stop-run")


# There is no default: a cause that is missing here is a bug, not a score.
RULES = {
    "passed": Rule("pass"),
    # The model or the assistant missed.
    "missed": Rule("fail"),
    "refused": Rule("fail"),
    "step-limit": Rule("fail"),
    "time-limit": Rule("fail"),
    "context-limit": Rule("fail"),
    "bad-reply": Rule("fail"),
    "rejected-request": Rule("fail"),
    "conch-crash": Rule("fail"),
    "agent-crash": Rule("fail"),
    # The provider measured nothing.
    "rate-limit": Rule("error", "request"),
    "outage": Rule("error", "request"),
    "cut-stream": Rule("error", "cell"),
    "bad-key": Rule("error", "stop-model"),
    "no-credit": Rule("error", "stop-model"),
    "unknown-model": Rule("error", "stop-model"),
    "account-fault": Rule("error", "stop-model"),
    "unexplained-refusal": Rule("error", "resume"),
    "silence": Rule("error", "resume"),
    "helper-failed": Rule("error"),
    "unknown-field": Rule("error", "resume"),
    "over-budget": Rule("error", "resume"),
    # The sandbox measured nothing.
    "docker-fault": Rule("error", "cell"),
    "killed": Rule("error", "cell"),
    "browser-crash": Rule("error", "cell"),
    "fixture-crash": Rule("error"),
    "out-of-memory": Rule("error"),
    "hung": Rule("error"),
    "unsafe-start": Rule("error"),
    "out-of-space": Rule("error"),
    "broke-limit": Rule("error"),
    "bad-record": Rule("error"),
    "task-crash": Rule("error"),
    "harness-crash": Rule("error"),
    "replay-ended": Rule("error"),
    "engine-lost": Rule("error", "stop-run"),
    "disk-full": Rule("error", "stop-run"),
    # Not run.
    "unavailable": Rule("skipped"),
    "model-stopped": Rule("skipped"),
    "budget-spent": Rule("skipped"),
    "run-stopped": Rule("skipped"),
    "interrupted": Rule("skipped"),
}


class Outcome(NamedTuple):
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
