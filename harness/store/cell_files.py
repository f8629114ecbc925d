"""Reads what a cell left in its folder. None of it is trusted: a link, which could lead anywhere, counts as absent."""

import re
from pathlib import Path
from typing import NamedTuple

from harness.contract.events import EVENTS, LOGS, RECEIVED, STATE, TOOLS, Event, Received, State
from harness.contract.exchange import EXCHANGES, Exchange
from harness.contract.hosts import CONNECTIONS, Connection
from harness.contract.judgements import JUDGEMENTS, Judgement
from harness.contract.record import WorkspaceResult
from harness.contract.remote import REMOTE_MESSAGES, RemoteMessage
from harness.contract.tools import OfferedTool, OfferedTools
from harness.contract.workspace import WORKSPACE_RESULT
from harness.store.files import M, read_lines, read_model

EVENTS_SO_FAR = "events-so-far.jsonl"  # stands in for the transcript until the cell ends
MAX_IMAGE_BYTES = 4 << 20
# Never SVG, which can hold a script.
_SIGNATURES = {"png": rb"\x89PNG\r\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"(?s)RIFF....WEBP"}


class Screenshot(NamedTuple):
    """Holds a picture and its format, such as `png`."""

    kind: str
    data: bytes


def read_events(folder: Path) -> list[Event]:
    return _lines(folder / EVENTS, Event)


def read_events_so_far(folder: Path) -> list[Event]:
    """Read the transcript of a cell that has not ended."""
    path = folder / EVENTS_SO_FAR
    return read_lines(path, Event) if _is_plain_file(path) else read_events(folder)


def read_received(folder: Path) -> list[Received]:
    return _lines(folder / RECEIVED, Received)


def read_exchanges(folder: Path) -> list[Exchange]:
    return _lines(folder / EXCHANGES, Exchange)


def read_judgements(folder: Path) -> list[Judgement]:
    return _lines(folder / JUDGEMENTS, Judgement)


def read_connections(folder: Path) -> list[Connection]:
    """Read the connections that the cell asked its proxy for."""
    return _lines(folder / CONNECTIONS, Connection)


def read_logs(folder: Path) -> str:
    """Read what the site and the apps printed."""
    return (folder / LOGS).read_text(encoding="utf-8", errors="replace") if _is_plain_file(folder / LOGS) else ""


def read_remote_messages(folder: Path) -> list[RemoteMessage]:
    return _lines(folder / REMOTE_MESSAGES, RemoteMessage)


def read_state(folder: Path) -> State:
    """Read what Conch had stored when the cell ended."""
    return read_model(folder / STATE, State, "a cell's state") if _is_plain_file(folder / STATE) else State()


def read_tools(folder: Path) -> list[OfferedTool] | None:
    """Read which tools were offered, if the cell's image listed them."""
    path = folder / TOOLS
    return read_model(path, OfferedTools, "a list of tools").root if _is_plain_file(path) else None


def read_workspace(folder: Path) -> WorkspaceResult:
    """Read what the script's `after` and `keep` gave."""
    path = folder / WORKSPACE_RESULT
    return read_model(path, WorkspaceResult, "a workspace's result") if _is_plain_file(path) else WorkspaceResult()


def read_image(folder: Path, name: str) -> Screenshot | None:
    """Read the screenshot that an event names, if it really is a picture in that very folder."""
    path = folder / name
    try:
        if Path(name).name != name or not _is_plain_file(path) or path.stat().st_size > MAX_IMAGE_BYTES:
            return None
        data = path.read_bytes()
    except OSError:  # such as a name too long for the file system
        return None
    return next((Screenshot(kind, data) for kind, start in _SIGNATURES.items() if re.match(start, data)), None)


def _lines(path: Path, model: type[M]) -> list[M]:
    return read_lines(path, model) if _is_plain_file(path) else []


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()
