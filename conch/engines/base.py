"""Defines the `Engine` interface and its two kinds: for a plain API, and for a program such as Claude Code."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from conch.context import with_images_fitted
from conch.engines.answers import split_reasoning
from conch.engines.dialects import DIALECTS, Json
from conch.events import Note, Stopped
from conch.history import Call, History, Image, Reply, UserMessage
from conch.model import Effort, EngineModel
from conch.schemas import Schema, rewrite
from conch.tools.base import Tool
from conch.turn import Turn

COMPACTED = Note("trimmed", "The program replaced the chat so far with a summary, to fit the context.")


class Engine(ABC):
    def __init__(self, model: EngineModel) -> None:
        self.model = model
        self.dialect = DIALECTS[model.provider].for_model(model.id)

    def options(self, effort: Effort) -> Json:
        """Return the model's settings as its provider spells them. Its own win over those of a low-effort mode.

        Raises `ValueError` for a setting that the provider does not take, so that none is dropped silently.
        """
        settings: Json = {}
        if "max_output_tokens" in self.dialect.settings:
            settings["max_output_tokens"] = self.model.max_output
        if effort == "low":
            settings.update(self.dialect.low_effort)
        settings.update(self.model.settings)

        options: Json = {}
        for name, value in settings.items():
            if name not in self.dialect.settings:
                raise ValueError(f"{self.model.provider} does not take {name}")
            *parents, field = self.dialect.settings[name]["field"].split(".")
            holder = options
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[field] = value
        return options

    def schema(self, tool: Tool) -> Schema:
        return rewrite(tool.schema, self.dialect.schemas)

    def reply(self, text: str, calls: list[Call], reasoning: str, native: Any = None, commentary: str = "") -> Reply:
        """Return a reply by this model, with any reasoning that it wrote in its text moved out of the answer."""
        answer, inline_reasoning = split_reasoning(text)
        all_reasoning = "\n".join(part for part in (reasoning, inline_reasoning) if part)
        return Reply(answer, calls, all_reasoning, self.model.name, native, commentary)

    @abstractmethod
    async def respond(self, turn: Turn) -> None:
        """Answer the last message: each reply goes to `turn.add`, and each of its calls to `turn.use`.

        Raises `Stopped` when the turn ends without an answer.
        """


class ApiEngine(Engine):
    """Runs the loop of replies and calls itself, for a provider that gives one reply at a time."""

    goes_on_after_commentary = False  # whether a reply that holds nothing else leaves the turn open

    async def respond(self, turn: Turn) -> None:
        while True:
            turn.fit_context()
            tools = list(turn.toolbox.tools.values())  # a call can change them
            reply = await self.complete(turn.system, turn.history, tools, turn.effort, turn.response_schema)
            turn.add(reply)
            if not reply.calls:
                if reply.text or not reply.commentary or not self.goes_on_after_commentary:
                    return
                turn.limits.take_step()  # or a model could comment for ever
            for call in reply.calls:  # in order: a click depends on the typing before it
                await turn.use(call)

    async def complete(
        self,
        system: str,
        history: History,
        tools: Sequence[Tool],
        effort: Effort = "default",
        schema: Schema | None = None,
    ) -> Reply:
        """Ask for one whole reply, and raise `Stopped` for anything less. An empty `system` or `tools` is not sent."""
        if self.model.sees:
            history = with_images_fitted(history, self.dialect.max_images)
        return await self.ask(system, history, tools, effort, schema)

    @abstractmethod
    async def ask(
        self, system: str, history: History, tools: Sequence[Tool], effort: Effort, schema: Schema | None
    ) -> Reply:
        """Do what `complete` says, with a chat that the provider can take."""

    def is_own(self, reply: Reply) -> bool:
        """Return whether this model wrote the reply, and so may be sent it back in its provider's own format."""
        return reply.author == self.model.name and reply.native is not None

    def calls_by_id(self, reply: Reply, position: int) -> dict[str, Call]:
        """Return the calls of the reply at `position` in the chat, by the ids that the provider is sent.

        A model gets its own ids back. Any other is a stable nine letters and digits, which every provider accepts.
        """
        calls = {}
        for index, call in enumerate(reply.calls):
            if self.is_own(reply) and call.id and call.id not in calls:
                calls[call.id] = call
            else:
                calls[hashlib.sha256(f"{position} {index}".encode()).hexdigest()[:9]] = call
        return calls

    def images(self, call: Call) -> tuple[Image, ...]:
        return call.result.seen_by(self.model).images


@contextmanager
def provider_errors(*kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise Stopped("provider-failed", str(error) or type(error).__name__) from None


@contextmanager
def unreadable_replies() -> Iterator[None]:
    """Turn what is raised for a reply that is out of shape into `Stopped`. The SDKs have no error type for that.

    Only the SDK's call and the reading of its reply belong in the block, so that it hides no fault of Conch's.
    """
    try:
        yield
    except (AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise Stopped("provider-failed", f"The reply cannot be read: {type(error).__name__}: {error}") from None


class ProgramEngine(Engine):
    """Leaves the loop of replies and calls to another program, while Conch runs the tools.

    Each turn starts the program afresh from Conch's history, so that no other record of a chat has to be kept in step.
    """

    def folder(self, turn: Turn) -> Path:
        """Return the folder for the program's state. It is beside the workspace, so no file tool reaches it."""
        folder = turn.home.root / self.model.provider
        folder.mkdir(exist_ok=True)
        return folder

    def tools(self, turn: Turn) -> list[Tool]:
        return [replace(tool, schema=self.schema(tool)) for tool in turn.toolbox.tools.values()]


def earlier_messages(turn: Turn) -> Iterator[UserMessage | Reply]:
    """Yield the chat before its last message, with call ids that every provider accepts."""
    for position, message in enumerate(turn.history[:-1]):
        if isinstance(message, Reply):
            calls = [
                replace(call, id=f"call_{position}_{index}", result=call.result.seen_by(turn.model))
                for index, call in enumerate(message.calls)
            ]
            message = replace(message, calls=calls)
        yield message
