"""Anthropic's Messages API."""

from collections.abc import Iterator, Sequence

import anthropic
import httpx2

from conch.engines.base import ApiEngine, provider_errors, require_finish
from conch.engines.blocks import anthropic_content, anthropic_result
from conch.engines.dialects import Json
from conch.history import Call, History, Reply, UserMessage
from conch.model import EngineModel
from conch.modes import Effort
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
    def __init__(self, model: EngineModel) -> None:
        super().__init__(model)
        self._client = anthropic.AsyncAnthropic(base_url=model.server, api_key=model.key, max_retries=0, timeout=None)

    async def complete(self, system: str, history: History, tools: Sequence[Tool], effort: Effort = "default") -> Reply:
        request: Json = {
            "model": self.model.id,
            # One cache point after the part that all chats share, and one that follows the chat's end.
            "system": [{"type": "text", "text": system, "cache_control": _CACHE}],
            "cache_control": _CACHE,
            "messages": list(self._messages(history)),
            **self.options(effort),
        }
        if tools:
            request["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": self.schema(tool)}
                for tool in tools
            ]
        with provider_errors(anthropic.APIError, httpx2.HTTPError):
            async with self._client.messages.stream(**request) as stream:
                seen = {event.type async for event in stream}
                require_finish("message_stop" if "message_stop" in seen else None, "message_stop")
                message = await stream.get_final_message()
        require_finish(message.stop_reason, "end_turn", "tool_use", "stop_sequence")
        blocks = [
            {"type": block.type} | {key: getattr(block, key) for key in _REPLAYED[block.type]}
            for block in message.content
            if block.type in _REPLAYED and getattr(block, "text", None) != ""  # empty text is rejected on return
        ]
        return Reply(
            text="\n".join(block["text"] for block in blocks if block["type"] == "text"),
            calls=[Call(block["id"], block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"],
            reasoning="\n".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
            author=self.model.name,
            native=blocks,
        )

    def _messages(self, history: History) -> Iterator[Json]:
        for position, message in enumerate(history):
            if isinstance(message, UserMessage):
                yield {"role": "user", "content": anthropic_content(message.text, message.images)}
                continue
            calls = [(self.call_id(message, call, position), call) for call in message.calls]
            if self.is_own(message):
                blocks = message.native
            else:
                uses = [{"type": "tool_use", "id": id_, "name": c.name, "input": c.arguments} for id_, c in calls]
                blocks = [*anthropic_content(message.text, ()), *uses]
            if blocks:
                yield {"role": "assistant", "content": blocks}
            if calls:
                results = [anthropic_result(call_id, call, self.images(call)) for call_id, call in calls]
                yield {"role": "user", "content": results}
