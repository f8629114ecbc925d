"""Passes the messages for each remote MCP server to the host, which alone has its URL and its headers."""

import asyncio
import contextlib
import json

from harness.cell.link import Link
from harness.contract.frames import FrameKind
from harness.contract.remote import REMOTE_SOCKET
from harness.contract.tunnel import SocketDuplex, join


async def listen_for_remote_apps(link: Link, path: str = REMOTE_SOCKET) -> asyncio.Server:
    """Listen for `remote_pipe.py`. Each connection names its server in a line of JSON, and is then one session."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ValueError, OSError):
            name = str(json.loads(await reader.readline()))
            with link.tunnel(FrameKind.SESSION, name) as tunnel:
                await join(SocketDuplex(reader, writer), tunnel)

    return await asyncio.start_unix_server(serve, path)
