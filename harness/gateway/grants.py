"""What one role in one cell may ask of one model, and the screening of each request against it."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from harness.contract.exchange import Exchange
from harness.contract.frames import MAX_REQUEST_BYTES, RequestHead
from harness.contract.outcomes import Fault
from harness.contract.spec import Role
from harness.contract.untrusted import parse_untrusted
from harness.gateway.clock import Clock
from harness.gateway.money import Budget
from harness.gateway.wires.shapes import violation
from harness.gateway.wires.wire import Json, Wire


class Responder(Protocol):
    """The way back to the client in the cell."""

    def head(self, status: int, content_type: str) -> None: ...
    def data(self, text: str) -> None: ...
    def end(self) -> None: ...
    def abort(self) -> None: ...


@dataclass(frozen=True)
class Granted:
    """A request that passed screening."""

    role: Role
    target: str  # as the cell asked
    path: str  # below the provider's base URL
    headers: dict[str, str]
    body: Json


class Upstream(Protocol):
    """Whatever answers: a provider, a control or a recording."""

    @property
    def free(self) -> bool: ...

    async def answer(
        self, request: Granted, to: Responder, clock: Clock, record: Callable[[Exchange], None], budget: Budget
    ) -> None:
        """Replies to the cell and records every try, even when it is cancelled."""


@dataclass
class Grant:
    role: Role
    wire: Wire
    model: str
    upstream: Upstream
    key: str = field(default_factory=lambda: f"stand-in-{secrets.token_hex(16)}", repr=False)
    closed: bool = False

    def is_held_by(self, head: RequestHead) -> bool:
        offered = (head.headers.get(name, "") for name in ("authorization", "x-api-key", "x-goog-api-key"))
        return any(secrets.compare_digest(key.removeprefix("Bearer ").encode(), self.key.encode()) for key in offered)

    def screen(self, head: RequestHead, data: bytes) -> Granted:
        """Raises `Fault` for anything outside the grant."""
        if self.closed:
            raise Fault("refused", f"the {self.role}'s turn is over")
        routes = {target: target for target in self.wire.targets} | dict(self.wire.aliases)
        routes = {asked.format(model=self.model): sent.format(model=self.model) for asked, sent in routes.items()}
        if head.method != "POST" or head.target not in routes:
            raise Fault("refused", f"{head.method[:10]} to this path is not granted")
        body = _parsed(head, data)
        headers = {name: value for name, value in head.headers.items() if name in self.wire.headers}
        if problem := violation(body, self.wire.shape) or violation(headers, dict(self.wire.headers), "headers"):
            raise Fault("refused", f"{problem}, which is not granted")
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise Fault("refused", "a header is not plain text")
        if "model" in self.wire.shape and body.get("model") != self.model:
            raise Fault("refused", f"the model {str(body.get('model'))[:80]!r} is not granted")
        if objection := self.wire.objection(body):
            raise Fault("refused", objection)
        return Granted(self.role, head.target, routes[head.target].removeprefix(self.wire.base_path), headers, body)


def _parsed(head: RequestHead, data: bytes) -> Json:
    if max(head.length, len(data)) > MAX_REQUEST_BYTES:
        raise Fault("broke-limit", f"A model request was over the limit of {MAX_REQUEST_BYTES >> 20} MiB.")
    try:
        body = parse_untrusted(data)
    except ValueError as error:
        raise Fault("broke-limit", f"A model request was not JSON within the limits: {error}.") from None
    if not isinstance(body, dict):
        raise Fault("refused", "the body is not a JSON object")
    return body
