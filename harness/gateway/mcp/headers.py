"""Works out the headers that MCP's HTTP transport asks for, from the messages of a session."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

from harness.contract.remote import Message

SESSION_HEADER = "mcp-session-id"
_VERSION_HEADER = "mcp-protocol-version"
_VERSION_IN_META = "io.modelcontextprotocol/protocolVersion"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_TOKEN = re.compile(r"[A-Za-z0-9_.-]+")


class SessionHeaders:
    """Follows one session. From MCP 2026-07-28 there is no handshake, and each request repeats parts of its body."""

    def __init__(self) -> None:
        self.common: dict[str, str] = {}  # what every request of the session carries
        self.stateless = False
        self._schemas: dict[str, Any] = {}  # by tool

    def note_result(self, result: Any) -> None:
        """Learn the version from the handshake's result, and each tool's schema from a list of them."""
        if not isinstance(result, dict):
            return
        if "serverInfo" in result and isinstance(result.get("protocolVersion"), str):
            self.common[_VERSION_HEADER] = _encoded(result["protocolVersion"])
        for tool in result["tools"] if isinstance(result.get("tools"), list) else ():
            if isinstance(tool, dict):
                self._schemas[str(tool.get("name"))] = tool.get("inputSchema")

    def of(self, message: Message) -> dict[str, str]:
        """Return the headers to send a message with."""
        headers = {"accept": "application/json, text/event-stream", **self.common}
        method, params = message.get("method", ""), message.get("params") or {}
        meta = params.get("_meta")
        if "id" in message and method:
            self.stateless = isinstance(meta, dict) and _VERSION_IN_META in meta
        if not isinstance(meta, dict) or _VERSION_IN_META not in meta:
            return headers
        headers |= {_VERSION_HEADER: _encoded(meta[_VERSION_IN_META]), "mcp-method": _encoded(method)}
        if method in _NAMED_BY:
            headers["mcp-name"] = _encoded(params.get(_NAMED_BY[method]))
        if method == "tools/call":
            headers.update(_mirrored(self._schemas.get(str(params.get("name"))), params.get("arguments")))
        return headers


def _mirrored(schema: Any, value: Any) -> Iterator[tuple[str, str]]:
    """Yield a header for each argument whose schema has `x-mcp-header`."""
    if not isinstance(schema, dict):
        return
    name, properties = schema.get("x-mcp-header"), schema.get("properties")
    if isinstance(name, str) and _TOKEN.fullmatch(name) and isinstance(value, str | int | float):
        yield f"mcp-param-{name.lower()}", _encoded(value)
    if isinstance(properties, dict) and isinstance(value, dict):
        for field, inner in value.items():
            yield from _mirrored(properties.get(field), inner)


def _encoded(value: Any) -> str:
    """Return a value as it is if a header can hold it, and otherwise in MCP's base64 form."""
    text = value if isinstance(value, str) else json.dumps(value)
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="
