"""Talks to a model over Anthropic's Messages API."""

from collections.abc import Iterator, Sequence

import anthropic
import httpx2

from conch.engines.answers import require_finish
from conch.engines.base import ApiEngine, provider_errors, unreadable_replies
from conch.engines.blocks import anthropic_content, anthropic_messages
from conch.engines.dialects import Json
from conch.engines.response_schemas import plain_schema
from conch.history import Call, History, Reply, UserMessage
from conch.model import Effort, EngineModel
from conch.schemas import Schema
from conch.tools.base import Tool

_CACHE = {"type": "ephemeral"}
# The fields of each block that go back to the model; the rest are for display.
_REPLAYED = {
    "text": ("text",),
    "thinking": ("thinking", "signature"),
    "redacted_thinking": ("data",),
    "tool_use": ("id", "name", "input"),
}


class AnthropicEngine(ApiEngine):
    """Asks for each reply through the Anthropic SDK, with prompt caching."""

    def __init__(self, model: EngineModel) -> None:
        super().__init__(model)
        self._client = anthropic.AsyncAnthropic(
            base_url=model.server, api_key=model.key, max_retries=0, timeout=None, http_client=model.http_client
        )

    async def ask(
        self, system: str, history: History, tools: Sequence[Tool], effort: Effort, schema: Schema | None
    ) -> Reply:
        request: Json = {
            "model": self.model.id,
            "cache_control": _CACHE,  # this cache point follows the chat's end
            "messages": list(self._messages(history)),
            **self.options(effort),
        }
        if system.strip():
            # This one is after the part that all chats share.
            request["system"] = [{"type": "text", "text": system, "cache_control": _CACHE}]
        if self.dialect.progress_updates:
            request["thinking"] = {"type": "adaptive", "display": "updates"}
            request["extra_headers"] = {"anthropic-beta": "thinking-display-updates-2026-08-18"}
        if schema:
            # The SDK moves the keywords that the API refuses into descriptions.
            held_to = anthropic.transform_schema(plain_schema(schema))
            request.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": held_to}
        if tools:
            request["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": self.schema(tool)}
                for tool in tools
            ]
        with unreadable_replies(), provider_errors(anthropic.APIError, httpx2.HTTPError):
            async with self._client.messages.stream(**request) as stream:
                seen = {event.type async for event in stream}
                if "message_stop" not in seen:
                    require_finish(None)
                message = await stream.get_final_message()
            require_finish(message.stop_reason)
            return self._read(message)

    def _read(self, message: anthropic.types.Message) -> Reply:
        texts, thoughts, calls, native = [], [], [], []
        for block in message.content:
            if block.type == "text":
                if not block.text:
                    continue  # empty text is rejected when it is sent back
                texts.append(block.text)
            elif block.type == "thinking":
                thoughts.append(block.thinking)
            elif block.type == "tool_use":
                calls.append(Call(block.id, block.name, block.input))
            if block.type in _REPLAYED:
                fields = {name: getattr(block, name) for name in _REPLAYED[block.type]}
                native.append({"type": block.type, **fields})
        thinking = "\n".join(filter(None, thoughts))
        if self.dialect.progress_updates:  # reasoning then comes empty, and any text is meant for the person
            return self.reply("\n".join(texts), calls, "", native, commentary=thinking)
        return self.reply("\n".join(texts), calls, thinking, native)

    def _messages(self, history: History) -> Iterator[Json]:
        for position, message in enumerate(history):
            if isinstance(message, UserMessage):
                yield {"role": "user", "content": anthropic_content(message.text, message.images)}
            else:
                calls = self.calls_by_id(message, position)
                yield from anthropic_messages(message, calls, self.model, is_own=self.is_own(message))
