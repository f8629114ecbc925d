"""The `Engine` interface, and the loop that the engines for plain APIs share."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from conch.context import make_room
from conch.engines.dialects import DIALECTS, Json
from conch.events import Stopped
from conch.history import Call, History, Image, Reply
from conch.model import EngineModel
from conch.modes import Effort
from conch.schemas import Schema, rewrite
from conch.tools.base import Tool
from conch.turn import Turn


class Engine(ABC):
    def __init__(self, model: EngineModel) -> None:
        self.model = model
        self.dialect = DIALECTS[model.provider]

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

    @abstractmethod
    async def respond(self, turn: Turn) -> None:
        """Answers the last message: each reply goes to `turn.add`, and each of its calls to `turn.use`.

        Raises `Stopped` when the turn ends without an answer.
        """


class ApiEngine(Engine):
    """An engine whose provider gives one reply at a time, leaving the loop to Conch."""

    async def respond(self, turn: Turn) -> None:
        tools = list(turn.toolbox.tools.values())
        while True:
            make_room(turn.system, turn.history, tools, self.model, turn.listener)
            reply = await self.complete(turn.system, turn.history, tools, turn.effort)
            turn.add(reply)
            if not reply.calls:
                return
            for call in reply.calls:  # in order: a click depends on the typing before it
                await turn.use(call)

    @abstractmethod
    async def complete(self, system: str, history: History, tools: Sequence[Tool], effort: Effort = "default") -> Reply:
        """One whole reply. Raises `Stopped` for anything less."""

    def is_own(self, reply: Reply) -> bool:
        return reply.author == self.model.name and reply.native is not None

    def call_id(self, reply: Reply, call: Call, position: int) -> str:
        """A model's own id, or else a stable one of nine letters and digits, which every provider accepts."""
        if self.is_own(reply) and call.id:
            return call.id
        index = next(index for index, other in enumerate(reply.calls) if other is call)
        return hashlib.sha256(f"{position} {index}".encode()).hexdigest()[:9]

    def images(self, call: Call) -> tuple[Image, ...]:
        return call.result.seen_by(self.model).images


@contextmanager
def provider_errors(*kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise Stopped("provider-failed", str(error) or type(error).__name__) from None


def require_finish(reason: str | None, *good: str) -> None:
    """The SDKs raise nothing when a stream closes early, or when a reply is cut off or withheld."""
    if not reason:
        raise Stopped("provider-failed", "The reply stopped before it was finished.")
    if reason not in good:
        raise Stopped("bad-reply", f"The model's reply ended with {reason}, so it is not an answer.")
