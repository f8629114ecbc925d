"""Answers a cell from the exchanges of an earlier one: no provider, no key and no cost."""

from collections import deque
from collections.abc import Callable, Iterable

from harness.contract.exchange import Exchange
from harness.contract.spec import Role
from harness.gateway.clock import Clock
from harness.gateway.grants import Granted, Responder
from harness.gateway.reply import send_error


class Replay:
    free = True

    def __init__(self, exchanges: Iterable[Exchange], role: Role, *, timed_out: bool) -> None:
        seen = (one for one in exchanges if one.role == role and not one.retried)
        # What the gateway refused then, it refuses again by itself.
        self._left = deque(one for one in seen if one.cause not in ("refused", "broke-limit"))
        self._timed_out = timed_out

    async def answer(self, request: Granted, to: Responder, clock: Clock, record: Callable[[Exchange], None]) -> None:
        recorded = self._left.popleft() if self._left else None
        if recorded is None or recorded.abandoned:
            if self._timed_out:
                clock.run_out()
                return
            reason = "The cell asked the model for more than the record holds."
            recorded = Exchange(role=request.role, target=request.target, cause="replay-ended", reason=reason)
        record(recorded.model_copy(update={"request": request.body, "cost_usd": 0.0, "seconds": 0.0}))
        if recorded.cause:
            send_error(to, recorded.cause, recorded.reason)
        else:
            to.head(200, "text/event-stream" if "event-stream" in recorded.content_type else "application/json")
            to.data(recorded.body)
            to.end()
