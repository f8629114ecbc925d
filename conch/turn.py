"""Holds one turn as an engine sees it: the chat so far, the tools, and the way to use one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from conch.context import clipped, make_room, require_room
from conch.events import Answered, Listener, Note
from conch.history import Call, History, Reply, Result, UserMessage
from conch.home import Home
from conch.limits import Limits
from conch.model import Effort, EngineModel
from conch.schemas import Schema
from conch.toolbox import Toolbox
from conch.tools.base import Tool

DESCRIBE = "Describe this image for someone who cannot see it. Copy out all of its text and numbers exactly."


class Describer(Protocol):
    """Describes images. Any engine for a plain API can."""

    async def complete(self, system: str, history: History, tools: Sequence[Tool]) -> Reply: ...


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


@dataclass
class Turn:
    system: str
    history: History  # as the model is sent it
    chat: History  # as it is kept
    toolbox: Toolbox
    limits: Limits
    listener: Listener
    model: EngineModel
    effort: Effort
    describer: Describer | None
    home: Home
    verbatim: bool = False  # the chat and the apps' results reach the model as they are
    response_schema: Schema | None = None

    def add(self, reply: Reply) -> None:
        self.history.append(reply)
        self.chat.append(reply)
        self.listener(reply)

    def fit_context(self) -> None:
        """Make the history fit the model's context, before a request. Raises `Stopped` if it cannot."""
        tools = list(self.toolbox.tools.values())
        if self.verbatim:
            require_room(self.system, self.history, tools, self.model)
        else:
            make_room(self.system, self.history, tools, self.model, self.listener)

    async def use(self, call: Call, problem: str | None = None) -> Result:
        """Run a call if the approver agrees. Raises `Stopped` at the step limit, or when the model is stuck.

        A call with a `problem` is counted and judged like any other, but never run.
        """
        self.limits.take_step()
        result = await self.toolbox.run(call, problem)
        call.result = await self._adapted(result, call)
        self.listener(Answered(call))
        if not self.toolbox.is_raw(call):
            self.limits.stop_if_stuck(call)
        await self.refresh_tools()
        return call.result.seen_by(self.model)

    async def refresh_tools(self) -> None:
        if await self.toolbox.refresh():
            # Signed reasoning is bound to the tools that were on offer, so it cannot outlive a change to them.
            for message in self.chat:
                if isinstance(message, Reply):
                    message.native = None

    async def _adapted(self, result: Result, call: Call) -> Result:
        """Describe a result's images for a model that cannot see, and cut a result that is too long."""
        unseen = result.images and not self.model.sees
        tool = self.toolbox.tools.get(call.name)
        if self.verbatim and tool and tool.app:
            if unseen:
                self.listener(Note("blind", "The model cannot see images, so it was given only the result's text."))
            return result
        if unseen:
            result = await in_words(result, self.describer, self.listener)
        return clipped(result, self.model, self.listener)
