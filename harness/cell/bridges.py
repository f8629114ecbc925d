"""Joins each `bridge.py` to a tunnel to the host, which alone can reach its server."""

import asyncio
import contextlib
import json
from collections.abc import Callable

from harness.contract.tunnel import SocketDuplex, Tunnel, join


async def listen_for_bridges(
    path: str, open_tunnel: Callable[[str], contextlib.AbstractContextManager[Tunnel]]
) -> asyncio.Server:
    """Each connection names its server in a line of JSON, and is then one session."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ValueError, OSError):
            name = str(json.loads(await reader.readline()))
            with open_tunnel(name) as tunnel:
                await join(SocketDuplex(reader, writer), tunnel)

    return await asyncio.start_unix_server(serve, path)
