"""Defines how a cell reaches a remote MCP server, and the record of what the two said."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from harness.contract.spec import CODE, AppSpec

REMOTE_MESSAGES = "remote.jsonl"
# Not a port: a container that shares the cell's loopback does not share its /tmp.
REMOTE_SOCKET = "/tmp/remote-servers.sock"

Message = dict[str, Any]  # of JSON-RPC


def remote_app(name: str, socket: str = REMOTE_SOCKET) -> AppSpec:
    """Return the stdio server that stands for a remote one in a cell. It has neither the URL nor the headers."""
    pipe = f"{CODE}/harness/cell/bridge.py"
    return AppSpec(command="python", args=["-I", "-S", pipe, socket, name], remote=True)


def is_request(message: Message) -> bool:
    return "method" in message and "id" in message


def is_response(message: Message) -> bool:
    return "method" not in message


class RemoteMessage(BaseModel):
    """One message between a cell and a remote server. It is a line of `remote.jsonl`."""

    server: str
    session: int = Field(description="Counts the cell's sessions with that server, from 1.")
    sender: Literal["cell", "server"]
    message: Message = {}
    failure: str | None = Field(default=None, description="In place of a message: why the server could not be used.")
