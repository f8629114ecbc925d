"""Reads and writes Bedrock's binary stream, each frame of which holds one of Anthropic's events.

A frame is its length, its headers' length and a checksum of the two, then the headers, the payload and a checksum.
"""

import base64
import json
import struct
import zlib
from collections.abc import AsyncIterator

import httpx

from harness.gateway.sse import ServerEvent

CONTENT_TYPE = "application/vnd.amazon.eventstream"
MAX_FRAME_BYTES = 32 << 20
_PRELUDE = 12
_STRING = 7
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # by a header's type; the others state their size


async def as_server_events(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Yield each frame as a server-sent event. Damage is raised as a broken connection, and half a frame is dropped."""
    pending = bytearray()
    async for chunk in chunks:
        pending += chunk
        while len(pending) >= _PRELUDE:
            length, headers_length = struct.unpack_from(">II", pending)
            if _checked(pending[:8]) != pending[:_PRELUDE] or not _PRELUDE + 4 <= length <= MAX_FRAME_BYTES:
                raise httpx.ReadError("a frame of the stream has a damaged start")
            if len(pending) < length:
                break
            whole = bytes(pending[:length])
            del pending[:length]
            if _checked(whole[:-4]) != whole:
                raise httpx.ReadError("a frame of the stream has a wrong checksum")
            headers_end = _PRELUDE + headers_length
            yield _event(_headers(whole[_PRELUDE:headers_end]), whole[headers_end:-4]).encode()


def frame(headers: dict[str, str], payload: bytes) -> bytes:
    packed = b""
    for name, value in headers.items():
        packed += bytes([len(name)]) + name.encode() + struct.pack(">BH", _STRING, len(value)) + value.encode()
    prelude = _checked(struct.pack(">II", _PRELUDE + len(packed) + len(payload) + 4, len(packed)))
    return _checked(prelude + packed + payload)


def chunk_frame(event: str) -> bytes:
    headers = {":event-type": "chunk", ":content-type": "application/json", ":message-type": "event"}
    return frame(headers, json.dumps({"bytes": base64.b64encode(event.encode()).decode()}).encode())


def _checked(data: bytes | bytearray) -> bytes:
    return bytes(data) + struct.pack(">I", zlib.crc32(data))


def _headers(data: bytes) -> dict[str, str]:
    headers = {}
    while data:
        name, kind, data = data[1 : 1 + data[0]], data[1 + data[0]], data[2 + data[0] :]
        size = _VALUE_SIZES.get(kind)
        if size is None:
            size, data = int.from_bytes(data[:2]), data[2:]
        headers[name.decode()], data = data[:size].decode(errors="replace"), data[size:]
    return headers


def _event(headers: dict[str, str], payload: bytes) -> str:
    if headers.get(":message-type") != "event":
        text = payload.decode(errors="replace")
        said = ServerEvent.parse(text).data
        error = {
            "type": headers.get(":exception-type") or headers.get(":error-code"),
            "message": (isinstance(said, dict) and said.get("message")) or headers.get(":error-message") or text,
        }
        return ServerEvent.of({"type": "error", "error": error}, "error").raw
    if headers.get(":event-type") != "chunk":
        return ""
    data = json.loads(base64.b64decode(json.loads(payload)["bytes"]))
    return ServerEvent.of(data, data.get("type", "")).raw
