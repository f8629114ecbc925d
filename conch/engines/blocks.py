"""Spells content as each API does. A program's engine needs this too, and imports no provider's SDK."""

from collections.abc import Sequence

from conch.engines.dialects import Json
from conch.history import Call, Image, Result


def anthropic_content(text: str, images: Sequence[Image]) -> list[Json]:
    """Return text and images as Anthropic's content blocks. Blank text is left out, since it would be rejected."""
    blocks: list[Json] = []
    if text.strip():
        blocks.append({"type": "text", "text": text})
    for image in images:
        source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
        blocks.append({"type": "image", "source": source})
    return blocks


def anthropic_result(call_id: str, call: Call, images: Sequence[Image]) -> Json:
    content = anthropic_content(call.result.text, images)
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": call.result.failed}


def responses_content(text: str, images: Sequence[Image]) -> list[Json]:
    image_parts = [{"type": "input_image", "image_url": image.url} for image in images]
    return [{"type": "input_text", "text": text}, *image_parts]


def mcp_result(result: Result) -> Json:
    images = [{"type": "image", "data": image.base64, "mimeType": image.media_type} for image in result.images]
    return {"content": [{"type": "text", "text": result.text}, *images], "isError": result.failed}
