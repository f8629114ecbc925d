"""Defines what one role in one cell may ask of one model, and screens each request against that."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from harness.contract.exchange import Exchange
from harness.contract.frames import MAX_REQUEST_BYTES, RequestHead
from harness.contract.outcomes import Fault
from harness.contract.roles import Role
from harness.contract.untrusted import parse_untrusted
from harness.gateway.clock import Clock
from harness.gateway.model.money import Budget
from harness.gateway.wires import KEY_HEADERS, is_costly
from harness.gateway.wires.shapes import Json, Violation, violation
from harness.gateway.wires.wire import Wire


class Responder(Protocol):
    """Carries a reply back to the client in the cell."""

    def head(self, status: int, content_type: str) -> None: ...

    def data(self, text: str) -> None: ...

    def end(self) -> None: ...

    def abort(self) -> None:
        """Break the reply off, so that the client sees a failed transfer."""


@dataclass(frozen=True)
class Granted:
    """A request that passed screening."""

    role: Role
    target: str  # as the cell asked
    path: str  # below the provider's base URL
    headers: dict[str, str]
    body: Json
    starts_cell: bool = False  # nothing has been asked for its cell yet


class Upstream(Protocol):
    """Answers granted requests, as a provider, a control or a recording."""

    @property
    def free(self) -> bool: ...

    async def answer(
        self, request: Granted, to: Responder, clock: Clock, record: Callable[[Exchange], None], budget: Budget
    ) -> None:
        """Reply to the cell and record every try, even when it is cancelled."""


@dataclass
class Grant:
    """Lets whoever holds `key` ask one model, in one wire format."""

    role: Role
    wire: Wire
    model: str
    upstream: Upstream
    key: str = field(default_factory=lambda: f"stand-in-{secrets.token_hex(16)}", repr=False)
    closed: bool = False
    allow_fields: Sequence[str] = ()  # the row's additions to the wire's allow-list

    def is_held_by(self, head: RequestHead) -> bool:
        return head.carries(self.key, KEY_HEADERS)

    def screen(self, head: RequestHead, data: bytes) -> Granted:
        """Return the request as it may be sent on, or raise `Fault`.

        The cause is `refused` for what is outside the grant, and `unknown-field` if the only thing wrong is a field
        that no list names. That one is a gap in the list, so it says nothing of the model.
        """
        if self.closed:
            raise Fault("refused", f"the {self.role}'s turn is over")
        path = self.wire.route(head.target, self.model)
        if head.method != "POST" or path is None:
            raise Fault("refused", f"{head.method[:10]} to this path is not granted")
        body = _parse_body(head, data)
        headers = {name: value for name, value in head.headers.items() if name in self.wire.headers}
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise Fault("refused", "a header is not plain text")

        violations = self._violations(body, headers)
        for found in violations:
            if not found.unknown:
                hint = f" unless the row's allow_fields has {found.allow_field!r}" if found.allow_field else ""
                raise Fault("refused", f"{found.description}, which is not granted{hint}")
        if "model" in self.wire.shape and body.get("model") != self.model:
            raise Fault("refused", f"the model {str(body.get('model'))[:80]!r} is not granted")
        if reason := self.wire.check_body(body):
            raise Fault("refused", reason)
        if violations:
            raise Fault(
                "unknown-field",
                f"The gateway does not know {violations[0].description}. If it is safe to send, give the model's row "
                f"allow_fields=[{violations[0].allow_field!r}] in models.py.",
            )
        return Granted(self.role, head.target, path, headers, body)

    def _violations(self, body: Json, headers: dict[str, str]) -> list[Violation]:
        check = partial(violation, forbids=self.wire.forbids, is_costly=is_costly, allow_fields=self.allow_fields)
        found = (check(body, self.wire.shape), check(headers, self.wire.headers, place="headers"))
        return [one for one in found if one]


def _parse_body(head: RequestHead, data: bytes) -> Json:
    if max(head.length, len(data)) > MAX_REQUEST_BYTES:
        raise Fault("broke-limit", f"A model request was over the limit of {MAX_REQUEST_BYTES >> 20} MiB.")
    try:
        body = parse_untrusted(data)
    except ValueError as error:
        raise Fault("broke-limit", f"A model request was not JSON within the limits: {error}.") from None
    if not isinstance(body, dict):
        raise Fault("refused", "the body is not a JSON object")
    return body
