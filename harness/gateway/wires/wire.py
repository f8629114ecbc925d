"""Defines what the gateway needs to know of a wire format."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, ClassVar, NamedTuple, Self

from harness.gateway.wires.controls import ControlFormat
from harness.gateway.wires.shapes import Fields, Json
from harness.gateway.wires.usage import Usage, mend_counts, merge_counts, written_bytes
from harness.suite.request_fields import is_forbidden


@dataclass
class ModelCall:
    id: str  # empty if the provider gives none
    name: str
    arguments: Any = ""  # JSON text, or a value


class ToolResult(NamedTuple):
    """A result that a client sent to the model. It has its call's id, or its tool's name, or both."""

    id: str
    name: str
    text: str
    failed: bool = False


@dataclass
class Reading:
    counts: Json = field(default_factory=dict)  # the provider's usage fields
    written: int = 0  # bytes of the model's own, from which missing counts are estimated
    words: list[Any] = field(default_factory=list)  # the pieces of what the model said, without its reasoning
    thoughts: list[str] = field(default_factory=list)  # only where a request can make them words for the person
    calls: list[ModelCall] = field(default_factory=list)
    open_calls: dict[Any, ModelCall] = field(default_factory=dict)  # by what a later event knows each by
    began: bool = False  # some of the answer has come, so it is too late to try again
    finished: bool = False
    cut_off: bool = False  # at the output limit, which is the model's miss whatever the server reports after it
    error: Json | None = None

    @property
    def tools_called(self) -> list[str]:
        return [call.name for call in self.calls]

    def add_call(self, call: ModelCall, key: Any = None) -> None:
        self.calls.append(call)
        self.open_calls[key] = call

    def count(self, usage: Any) -> None:
        merge_counts(self.counts, usage)


@dataclass(frozen=True)
class Wire(ABC):
    """A subclass is a wire format, and an instance is what one kind of client may send in it.

    Whatever reads a reply raises `AttributeError`, `LookupError` or `TypeError` if the reply is malformed.
    """

    targets: Sequence[str]  # the paths, with their queries, that a cell may post to
    shape: Fields  # the allow-list of a request's body
    headers: Fields = field(default_factory=dict)  # those that are passed on; all others are dropped
    aliases: Mapping[str, str] = field(default_factory=dict)  # other targets, each with the one it is sent on as

    name: ClassVar[str]
    control: ClassVar[ControlFormat]
    key_header: ClassVar[str] = "authorization"
    other_key_headers: ClassVar[Sequence[str]] = ()  # in which a client's library may send its key instead
    base_path: ClassVar[str] = ""  # the start of each target, where a provider's base URL already has it
    listing_path: ClassVar[str] = "/v1/models"
    listing_headers: ClassVar[Mapping[str, str]] = {}

    # The top-level fields of a request
    conversation_field: ClassVar[str] = "messages"
    system_fields: ClassVar[Sequence[str]] = ()
    tool_fields: ClassVar[Sequence[str]] = ("tools", "tool_choice", "parallel_tool_calls")
    output_limit_fields: ClassVar[Sequence[str]] = ("max_tokens",)  # dotted paths, for the most tokens in a reply
    label_fields: ClassVar[Sequence[str]] = ()  # they name a client's session, and the model never sees them
    spare_fields: ClassVar[Mapping[str, str | None]] = {}  # some servers refuse them; each has another name, or none

    # Globs for the paths of fields that change the price or the routing, which a row has to ask for
    costly_fields: ClassVar[Sequence[str]] = ()

    # A format either names each of its events by a type, or has events that are known by their fields.
    event_types: ClassVar[re.Pattern[str] | None] = None
    event_fields: ClassVar[Collection[str]] = ()
    stream_end: ClassVar[str | None] = None  # the text of a last event that is not JSON
    written_fields: ClassVar[Collection[str]]  # of a reply, at any depth: those that hold what the model wrote

    # Requests

    @abstractmethod
    def for_agents(self) -> Self:
        """Return the format with all that agents' libraries may send."""

    def agent_variables(self, server: str, key: str) -> dict[str, str]:
        """Return the variables that point any library of this format at a server, whoever the provider is."""
        return {}

    def route(self, target: str, model: str) -> str | None:
        """Return the path below the provider's base URL for a cell's target, or `None` if it is not granted."""
        for template in (*self.targets, *self.aliases):
            if template.format(model=model) == target:
                return self.aliases.get(template, template).format(model=model).removeprefix(self.base_path)
        return None

    def has_target(self, target: str) -> bool:
        return any(fnmatchcase(target, template.format(model="*")) for template in (*self.targets, *self.aliases))

    def forbids(self, path: str) -> bool:
        """Say whether a field makes the provider reach outside the request, so that no row may admit it."""
        return is_forbidden(path)

    def check_body(self, body: Json) -> str | None:
        """Return a reason to refuse a request that its shape cannot give."""
        return None

    def wants_stream(self, path: str, body: Json) -> bool:
        return bool(body.get("stream"))

    def user_message(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def probe(self, body: Json) -> Json:
        """Return a request's settings, with one short message in place of its conversation and tools."""
        left_out = (*self.system_fields, *self.tool_fields)
        settings = {name: value for name, value in body.items() if name not in left_out}
        return settings | {self.conversation_field: [self.user_message("Say OK.")]}

    def without(self, body: Json, refused: Collection[str]) -> Json:
        """Return a request with each of these spare fields renamed or left out."""
        sent = {}
        for name, value in body.items():
            sent_name = self.spare_fields[name] if name in refused else name
            if sent_name is not None:
                sent[sent_name] = value
        return sent

    def system_prompts(self, body: Json) -> list[Any]:
        """Return the content of each system prompt of a request, in its own field or among the messages."""
        prompts = [body.get(name) for name in self.system_fields]
        for message in objects(body.get(self.conversation_field)):
            if message.get("role") in ("system", "developer"):
                prompts.append(message.get("content"))
        return [prompt for prompt in prompts if prompt]

    def tools(self, body: Json) -> list[Json]:
        return objects(body.get("tools"))

    def tool_names(self, body: Json) -> list[str]:
        return [tool["name"] for tool in self.tools(body) if tool.get("name")]

    @abstractmethod
    def results(self, body: Json) -> list[ToolResult]:
        """Return every tool's result in a request that passed the screening, in order."""

    # Replies

    def said(self, reading: Reading, body: Json) -> str:
        """Return the words for the person in the reply to this request."""
        return "".join(word for word in reading.words if isinstance(word, str))

    def read(self, reading: Reading, event: Any) -> None:
        """Update `reading` from one streamed event, or from a whole reply. A proxy's own event is skipped."""
        if isinstance(event, dict):
            self.count_written(reading, event)
            self.read_event(reading, event)

    @abstractmethod
    def read_event(self, reading: Reading, event: Json) -> None: ...

    def count_written(self, reading: Reading, event: Json) -> None:
        reading.written += written_bytes(event, self.written_fields)

    @abstractmethod
    def usage(self, counts: Json) -> Usage:
        """Read `Reading.counts`. It never raises."""

    def mend(self, event: Json) -> bool:
        """Put an event or a whole reply in a form that the SDKs accept, and say if that changed it."""
        return mend_counts(event, "usage")

    @abstractmethod
    def split_reply(self, reply: Any) -> list[Json]:
        """Return the events in which a whole reply would have been streamed."""

    def read_listing(self, page: Json) -> tuple[set[str], dict[str, str] | None]:
        """Return the ids and aliases on a page of the list of models, and the query for the next page, if any."""
        names = set()
        for entry in page.get("data") or page.get("models") or ():
            name = entry.get("id") or entry["name"]
            names |= {name, name.removesuffix(":latest"), *(entry.get("aliases") or ())}
        return names, {"after_id": page.get("last_id") or page["data"][-1]["id"]} if page.get("has_more") else None


def objects(value: Any) -> list[Json]:
    """Return the objects in a list from a request, which may be anything else."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_in(content: Any) -> str:
    """Return the text of a string, or of a list of parts."""
    if isinstance(content, str):
        return content
    texts = (part.get("text") or part.get("refusal") for part in objects(content))
    return "\n".join(text for text in texts if isinstance(text, str))


def halves(text: str) -> list[str]:
    """Split text in two, so that a client has to join a made stream as it does a real one."""
    middle = len(text) // 2
    return [half for half in (text[:middle], text[middle:]) if half]
