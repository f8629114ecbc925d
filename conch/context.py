"""Fits a chat to the model's context and to its provider's limits on images. The model is told of each cut."""

import io
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from conch.events import Listener, Note, Stopped
from conch.history import History, Image, Reply, Result
from conch.model import EngineModel
from conch.tools.base import Tool

# An estimate that errs high: English is nearer 4 bytes a token, JSON and page text 3.
BYTES_PER_TOKEN = 3
IMAGE_TOKENS = 1600
MAX_RESULT_BYTES = 40_000
REMOVED = Result("[This old result was removed to make room. Call the tool again if you need it.]")
# Anthropic's limits, which are the lowest: a side in pixels, and 5 MiB of Base64.
MAX_IMAGE_SIDE = 8000
MAX_IMAGE_BYTES = (5 << 20) * 3 // 4
_DROPPED = "[An image was left out here, to keep within the provider's limit on images.]"


def result_limit(model: EngineModel) -> int:
    """Return how many bytes of one result a model is shown."""
    return min(MAX_RESULT_BYTES, model.context_tokens * BYTES_PER_TOKEN // 3)


def clipped(result: Result, model: EngineModel, listener: Listener) -> Result:
    """Cut a result that would take more than a third of the context, and say so in it."""
    limit = result_limit(model)
    data = result.text.encode(errors="replace")
    if len(data) <= limit:
        return result
    note = f"Only the first {limit:,} of this result's {len(data):,} bytes are shown."
    listener(Note("trimmed", note))
    return replace(result, text=f"{data[:limit].decode(errors='ignore')}\n[{note}]")


def make_room(system: str, history: History, tools: Sequence[Tool], model: EngineModel, listener: Listener) -> None:
    """Remove the oldest tool results once the chat is too long. Raises `Stopped` if that is not enough."""
    room = _room(system, tools, model)
    if _size(history) <= room:
        return
    replies = [message for message in history if isinstance(message, Reply)]
    # Signed reasoning is bound to the messages before it, so it cannot outlive a change to them.
    for reply in replies:
        reply.native = None
    removed = 0
    for call in (call for reply in replies[:-1] for call in reply.calls):
        # Going well below the limit keeps the prefix unchanged, and cached, for many turns.
        if _size(history) <= room * 0.6:
            break
        if _result_tokens(call.result) > _result_tokens(REMOVED):
            call.result = REMOVED
            removed += 1
    require_room(system, history, tools, model)
    if replies:
        listener(Note("trimmed", f"Removed earlier reasoning and {removed} old tool results to fit the context."))


def require_room(system: str, history: History, tools: Sequence[Tool], model: EngineModel) -> None:
    """Raise `Stopped` if the chat cannot fit the model's context as it is. In doubt, the provider is left to say."""
    if model.context is None and model.provider != "ollama":  # which would drop what is over, and not refuse
        return
    # The estimate errs high, and prose can take half of it. But a local server may drop what is over, and not refuse.
    share = 1 if model.provider in ("ollama", "compatible") else 0.5
    if _size(history) * share > _room(system, tools, model) + _tokens(system) * (1 - share):
        reason = f"The chat no longer fits in the model's context of {model.context_tokens:,} tokens."
        raise Stopped("context-limit", reason)


def _room(system: str, tools: Sequence[Tool], model: EngineModel) -> int:
    definitions = sum(_tokens(tool.name + tool.description + json.dumps(tool.schema)) for tool in tools)
    return model.context_tokens - model.max_output - _tokens(system) - definitions


def _size(history: History) -> int:
    total = 0
    for message in history:
        total += _tokens(message.text)
        if isinstance(message, Reply):
            total += _tokens(message.commentary) if message.commentary else 0
            total += _tokens(message.reasoning) if message.native else 0
            total += sum(_tokens(call.name + str(call.sent)) + _result_tokens(call.result) for call in message.calls)
        else:
            total += IMAGE_TOKENS * len(message.images)
    return total


def _result_tokens(result: Result) -> int:
    return _tokens(result.text) + IMAGE_TOKENS * len(result.images)


def _tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // BYTES_PER_TOKEN + 8  # each part has markup around it


def with_images_fitted(history: History, max_images: int | None) -> History:
    """Return the chat with each image that is too large scaled down, and only the newest `max_images` of them."""
    room = max_images

    def fitted(text: str, images: tuple[Image, ...]) -> tuple[str, tuple[Image, ...]]:
        nonlocal room
        if room is not None:
            if len(images) > room:
                text, images = f"{text}\n{_DROPPED}", images[len(images) - room :]
            room -= len(images)
        return text, tuple(map(_scaled, images))

    newest_first: History = []
    for message in reversed(history):
        if isinstance(message, Reply):
            calls = []
            for call in reversed(message.calls):
                text, images = fitted(call.result.text, call.result.images)
                calls.append(replace(call, result=replace(call.result, text=text, images=images)))
            newest_first.append(replace(message, calls=calls[::-1]))
        else:
            text, images = fitted(message.text, message.images)
            newest_first.append(replace(message, text=text, images=images))
    return newest_first[::-1]


@lru_cache(maxsize=256)  # every request sends the chat's images again
def _scaled(image: Image) -> Image:
    import PIL.Image  # most chats have no image

    try:
        with PIL.Image.open(io.BytesIO(image.data)) as picture:
            side, is_photo = max(picture.size), picture.format == "JPEG"
            while side > MAX_IMAGE_SIDE or len(image.data) > MAX_IMAGE_BYTES:
                side = MAX_IMAGE_SIDE if side > MAX_IMAGE_SIDE else side * 2 // 3
                picture.thumbnail((side, side))
                picture.save(file := io.BytesIO(), "JPEG" if is_photo else "PNG")
                image = Image(file.getvalue(), "image/jpeg" if is_photo else "image/png")
    except (OSError, ValueError, PIL.Image.DecompressionBombError):
        pass  # the provider will say what is wrong with it
    return image
