"""Spells content as each API does. A program's engine needs this too, and imports no provider's SDK."""

from collections.abc import Iterator, Mapping, Sequence

from conch.engines.dialects import Json
from conch.history import Call, Image, Reply, Result
from conch.model import EngineModel


def anthropic_content(text: str, images: Sequence[Image]) -> list[Json]:
    """Return text and images as Anthropic's content blocks. Blank text is left out, since it would be rejected."""
    blocks: list[Json] = []
    if text.strip():
        blocks.append({"type": "text", "text": text})
    for image in images:
        source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
        blocks.append({"type": "document" if image.is_pdf else "image", "source": source})
    return blocks


def anthropic_messages(
    reply: Reply, calls: Mapping[str, Call], model: EngineModel, *, is_own: bool = False, prefix: str = ""
) -> Iterator[Json]:
    """Yield a reply, and then the results of its `calls`, which are by id. `prefix` goes before each tool's name."""
    blocks = anthropic_content(reply.said, ())
    results = []
    for call_id, call in calls.items():
        blocks.append({"type": "tool_use", "id": call_id, "name": prefix + call.name, "input": call.arguments})
        result = call.result.seen_by(model)
        content = anthropic_content(result.text, result.images)
        results.append({"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": result.failed})
    if sent := reply.native if is_own else blocks:
        yield {"role": "assistant", "content": sent}
    if results:
        yield {"role": "user", "content": results}


def responses_content(text: str, images: Sequence[Image]) -> list[Json]:
    parts: list[Json] = [{"type": "input_text", "text": text}]
    for number, image in enumerate(images, 1):
        if image.is_pdf:
            parts.append({"type": "input_file", **inline_pdf(image, number)})
        else:
            parts.append({"type": "input_image", "image_url": image.url})
    return parts


def inline_pdf(pdf: Image, number: int) -> Json:
    return {"filename": f"attachment-{number}.pdf", "file_data": pdf.url}  # OpenAI requires some name


def mcp_result(result: Result) -> Json:
    images = [{"type": "image", "data": image.base64, "mimeType": image.media_type} for image in result.images]
    return {"content": [{"type": "text", "text": result.text}, *images], "isError": result.failed}
