"""The table of wire formats. Each format's folder owns all that the host knows of it:

    fields.py   what Conch, a program and an agent may send
    wire.py     its `Wire`: routes, reading and encoding replies, usage, and the gateway's own requests
    control.py  how the controls read a request and answer it. They reject what the provider is documented to reject.

An agent's fields follow the request types of the official SDKs, less whatever makes a provider reach the network, use
stored state or charge another price. tests/gateway/wires/test_agent_fields.py holds them against the installed SDKs.

What is gathered here from every format applies to all of them, because proxies translate between formats.
"""

from harness.gateway.wires.anthropic.wire import ANTHROPIC, CLAUDE_CODE
from harness.gateway.wires.chat.wire import CHAT
from harness.gateway.wires.gemini.wire import GEMINI
from harness.gateway.wires.responses.wire import CODEX, RESPONSES
from harness.gateway.wires.wire import Wire
from harness.suite.request_fields import normalize, path_globs

# By the `wire` of a provider in conch/providers.toml.
WIRES: dict[str, Wire] = {
    "anthropic": ANTHROPIC,
    "chat": CHAT,
    "claude_code": CLAUDE_CODE,
    "codex": CODEX,
    "gemini": GEMINI,
    "responses": RESPONSES,
}
_WIDEST = [wire.for_agents() for wire in WIRES.values()]

KEY_HEADERS = {name for wire in WIRES.values() for name in (wire.key_header, *wire.other_key_headers)}
_COSTLY = path_globs(*(path for wire in WIRES.values() for path in wire.costly_fields))


def is_costly(path: str) -> bool:
    return bool(_COSTLY.match(normalize(path)))


def wire_for(target: str) -> Wire | None:
    """Return the format of a stored request, from the path that it was sent to."""
    return next((wire for wire in _WIDEST if wire.has_target(target)), None)
