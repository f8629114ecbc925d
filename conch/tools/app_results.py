"""Turns each kind of content that an app can send into text and images that every provider takes."""

import base64
import json
import re
from collections.abc import Iterable
from typing import Any

from mcp import types
from mcp.client import MCPMessage, SendNext

from conch.history import Image, Result
from conch.schemas import tidied

MAX_IMAGE_BYTES = 3_750_000  # 5 MB in Base64, the tightest provider's limit
# The formats that every provider takes. One rejects the whole request if an image is not what its label says.
_IMAGE_SIGNATURES = {"image/png": rb"\x89PNG\r\n", "image/jpeg": rb"\xff\xd8\xff", "image/webp": rb"(?s)RIFF....WEBP"}
_TEXT_MEDIA_TYPE = re.compile(r"text/|[^;]*[/+](?:json|xml|yaml|javascript)\b", re.IGNORECASE)
_BLOCK_TYPES = ("text", "image", "audio", "resource", "resource_link")


async def mend_replies(message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
    """Mend a reply before the SDK reads it, since one odd tool or block would make it reject the whole."""
    reply = await send(message)
    if message.method == "tools/list" and isinstance(reply.get("tools"), list):
        return reply | {"tools": [_mended_tool(tool) for tool in reply["tools"] if isinstance(tool, dict)]}
    if message.method == "tools/call" and reply.get("resultType", "complete") == "complete":
        blocks = reply.get("content") or []
        return reply | {"content": [_mended_block(block) for block in blocks]} if isinstance(blocks, list) else reply
    return reply


def call_result(result: types.CallToolResult) -> Result:
    parts = [_block_part(block) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    if result.structured_content is not None and not _holds(texts, result.structured_content):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return _joined(parts, failed=bool(result.is_error))


def resource_result(result: types.ReadResourceResult) -> Result:
    return _joined([_resource_part(contents) for contents in result.contents], failed=False)


def _mended_tool(tool: dict[str, Any]) -> dict[str, Any]:
    schema = tool.get("inputSchema")
    # Arguments are always an object, though a schema whose root is `anyOf` or `$ref` often does not say so.
    mended = tool | {"inputSchema": (tidied(schema) if isinstance(schema, dict) else {}) | {"type": "object"}}
    mended.pop("outputSchema", None)  # no provider is sent it
    return mended


def _mended_block(block: Any) -> Any:
    if isinstance(block, dict) and block.get("type") in _BLOCK_TYPES:
        return block
    return {"type": "text", "text": block if isinstance(block, str) else json.dumps(block, ensure_ascii=False)}


def _joined(parts: Iterable[str | Image], *, failed: bool) -> Result:
    texts, images = [], []
    for part in parts:
        if isinstance(part, Image):
            images.append(part)
        else:
            texts.append(part)
    return Result("\n".join(texts), tuple(images), failed)


def _block_part(block: types.ContentBlock) -> str | Image:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _binary_part(block.data, block.mime_type)
        case types.EmbeddedResource():
            part = _resource_part(block.resource)
            return part if isinstance(part, Image) else f"[Resource {block.resource.uri}]\n{part}"
        case _:
            return block.model_dump_json(by_alias=True, exclude_none=True, exclude={"icons", "meta", "annotations"})


def _resource_part(contents: types.TextResourceContents | types.BlobResourceContents) -> str | Image:
    if isinstance(contents, types.TextResourceContents):
        return contents.text
    return _binary_part(contents.blob, contents.mime_type or "application/octet-stream")


def _binary_part(encoded: str, media_type: str) -> str | Image:
    """Return an image or a text if the data is one that a model can take, or else say what it was."""
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return f"[{media_type} data that is not valid Base64]"
    for real_type, signature in _IMAGE_SIGNATURES.items():
        if re.match(signature, data) and len(data) <= MAX_IMAGE_BYTES:
            return Image(data, real_type)
    if _TEXT_MEDIA_TYPE.match(media_type):
        return f"[{media_type}, as text]\n{data.decode(errors='replace')}"
    return f"[{media_type}, {len(data):,} bytes, which cannot be shown]"


def _holds(texts: list[str], data: Any) -> bool:
    """Say whether the texts already give the structured data, so that a model need not read it twice."""
    compact = json.dumps(data, ensure_ascii=False)
    if "".join(compact.split()) in "".join("".join(texts).split()) and isinstance(data, dict | list):
        return True
    values = [_parsed(text) for text in texts]
    # An SDK wraps what is not an object, as in `{"result": 5}`, and may send each item of a list as a block.
    unwrapped = next(iter(data.values())) if isinstance(data, dict) and len(data) == 1 else data
    if data in values or unwrapped in values or unwrapped in texts:
        return True
    return bool(texts) and unwrapped in (values, texts)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
