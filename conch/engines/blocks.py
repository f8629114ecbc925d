"""Content as an API spells it, for its engine and for its maker's program, which imports no such SDK."""

from collections.abc import Sequence

from conch.engines.dialects import Json
from conch.history import Call, Image, Result


def anthropic_content(text: str, images: Sequence[Image]) -> list[Json]:
    sources = [{"type": "base64", "media_type": image.media_type, "data": image.base64} for image in images]
    words: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
    return words + [{"type": "image", "source": source} for source in sources]


def anthropic_result(call_id: str, call: Call, images: Sequence[Image]) -> Json:
    content = anthropic_content(call.result.text, images)
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": call.result.failed}


def responses_content(text: str, images: Sequence[Image]) -> list[Json]:
    return [{"type": "input_text", "text": text}, *({"type": "input_image", "image_url": one.url} for one in images)]


def mcp_result(result: Result) -> Json:
    images = [{"type": "image", "data": image.base64, "mimeType": image.media_type} for image in result.images]
    return {"content": [{"type": "text", "text": result.text}, *images], "isError": result.failed}
