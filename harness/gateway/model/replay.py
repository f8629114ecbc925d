"""Answers a cell from the exchanges of an earlier one, with no provider, key or cost."""

from collections import deque
from collections.abc import Callable, Iterable

from harness.contract.exchange import Exchange
from harness.contract.roles import Role
from harness.gateway.clock import Clock
from harness.gateway.model.grants import Granted, Responder
from harness.gateway.model.money import Budget
from harness.gateway.model.reply import send_error


class Replay:
    """Plays one role's recorded replies in order. `timed_out` says that the earlier cell reached its time limit."""

    free = True

    def __init__(self, exchanges: Iterable[Exchange], role: Role, *, timed_out: bool) -> None:
        self._left = deque(exchanges_sent_on(exchanges, role))
        self._timed_out = timed_out

    async def answer(
        self, request: Granted, to: Responder, clock: Clock, record: Callable[[Exchange], None], budget: Budget
    ) -> None:
        """Send the cell the next recorded reply, whatever it asked."""
        recorded = self._left.popleft() if self._left else None
        if recorded is None or (recorded.abandoned and not recorded.cause):
            if self._timed_out:
                clock.run_out()
                return
            reason = "The cell asked the model for more than the record holds."
            recorded = Exchange(role=request.role, target=request.target, cause="replay-ended", reason=reason)
        replayed = {"request": request.body, "cost_usd": 0.0, "cost_estimated": False, "seconds": 0.0}
        record(recorded.model_copy(update=replayed | {"assumed_usd": 0.0, "reused": False, "saved_usd": 0.0}))
        if recorded.cause:
            send_error(to, recorded.cause, recorded.reason)
        else:
            send_recorded(to, recorded)


def exchanges_sent_on(exchanges: Iterable[Exchange], role: Role) -> list[Exchange]:
    """Return the last try of each request that the gateway admitted. What it refused then, it refuses again."""
    last_tries = [one for one in exchanges if one.role == role and not one.retried]
    return [one for one in last_tries if one.cause not in ("refused", "broke-limit", "unknown-field")]


def send_recorded(to: Responder, recorded: Exchange) -> None:
    """Send a cell a recorded answer, all at once."""
    to.head(200, "text/event-stream" if "event-stream" in recorded.content_type else "application/json")
    to.data(recorded.body)
    to.end()
