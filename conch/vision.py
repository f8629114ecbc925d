"""Has a model that can see describe images for one that cannot."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from conch.events import Listener, Note
from conch.history import History, Reply, Result, UserMessage
from conch.tools.base import Tool

DESCRIBE = "Describe this image for someone who cannot see it. Copy out all of its text and numbers exactly."


class Describer(Protocol):
    """Describes images. Any engine for a plain API can."""

    async def complete(self, system: str, history: History, tools: Sequence[Tool]) -> Reply:
        """Return one whole reply to a chat."""


async def in_words(result: Result, describer: Describer | None, listener: Listener) -> Result:
    """Return the result with its images described. The describer is sent the images alone, never the chat."""
    if describer is None:
        listener(Note("blind", "The model cannot see images, and it has no describer."))
        words = "[You cannot see images, and no other model is set up to describe them.]"
    else:
        reply = await describer.complete("You describe images.", [UserMessage(DESCRIBE, result.images)], [])
        listener(Note("described", f"{reply.author} described the image."))
        words = f"[You cannot see images, so another model describes this one:]\n{reply.text}"
    return replace(result, text=f"{result.text}\n{words}")
