"""Chat Completions, for DeepSeek, Mistral, OpenRouter and Ollama."""

import json
from collections.abc import Iterator, Sequence

import httpx2
import openai

from conch.engines.base import ApiEngine, provider_errors, require_finish
from conch.engines.dialects import Json
from conch.history import Call, History, Image, Reply, UserMessage
from conch.model import EngineModel
from conch.modes import Effort
from conch.tools.base import Tool


class ChatEngine(ApiEngine):
    def __init__(self, model: EngineModel) -> None:
        super().__init__(model)
        self._client = openai.AsyncOpenAI(base_url=f"{model.server}/v1", api_key=model.key, max_retries=0, timeout=None)

    async def complete(self, system: str, history: History, tools: Sequence[Tool], effort: Effort = "default") -> Reply:
        request: Json = {"model": self.model.id, **self.dialect.options}
        request["messages"] = self._in_order([{"role": "system", "content": system}, *self._messages(history)])
        if tools:
            request["tools"] = [{"type": "function", "function": self._function(tool)} for tool in tools]
        request["extra_body"] = dict(self.options(effort))
        if self.model.id.startswith("anthropic/"):  # through OpenRouter, Claude caches only when asked
            request["extra_body"]["cache_control"] = {"type": "ephemeral"}
        reading = _Reading()
        with provider_errors(openai.APIError, httpx2.HTTPError):
            async with await self._client.chat.completions.create(**request, stream=True) as stream:
                async for chunk in stream:
                    for choice in chunk.to_dict(warnings=False).get("choices") or ():  # type: ignore[attr-defined]
                        reading.add(choice)
        require_finish(reading.finish, "stop", "tool_calls")
        native = reading.details if self.dialect.reasoning_field == "reasoning_details" else reading.reasoning
        return Reply(reading.text, reading.calls, reading.reasoning, self.model.name, native)

    def _function(self, tool: Tool) -> Json:
        return {"name": tool.name, "description": tool.description, "parameters": self.schema(tool)}

    def _messages(self, history: History) -> Iterator[Json]:
        for position, message in enumerate(history):
            if isinstance(message, UserMessage):
                yield _user(message.text, message.images)
                continue
            ids = [self.call_id(message, call, position) for call in message.calls]
            yield self._assistant(message, ids)
            for call_id, call in zip(ids, message.calls, strict=True):
                yield {"role": "tool", "tool_call_id": call_id, "content": call.result.text}
            # A tool message holds only text, and nothing may come between the results.
            if images := [image for call in message.calls for image in self.images(call)]:
                yield _user("The images from the tool results above:", images)

    def _assistant(self, reply: Reply, ids: list[str]) -> Json:
        message: Json = {"role": "assistant", "content": reply.text or ("" if reply.calls else "(no answer)")}
        if reply.calls:
            # The repaired arguments: Ollama rejects a history that holds any which are not JSON.
            functions = [{"name": call.name, "arguments": json.dumps(call.arguments)} for call in reply.calls]
            message["tool_calls"] = [
                {"id": call_id, "type": "function", "function": function}
                for call_id, function in zip(ids, functions, strict=True)
            ]
        reasoning = reply.native if self.is_own(reply) else ""
        if self.dialect.reasoning_field and (reasoning or self.dialect.reasoning_required):
            message[self.dialect.reasoning_field] = reasoning
        return message

    def _in_order(self, messages: list[Json]) -> list[Json]:
        ordered: list[Json] = []
        for message in messages:
            if message["role"] == "user" and ordered[-1]["role"] == "tool" and not self.dialect.user_after_tool:
                ordered.append({"role": "assistant", "content": "OK."})
            ordered.append(message)
        return ordered


def _user(text: str, images: Sequence[Image]) -> Json:
    parts = [{"type": "image_url", "image_url": {"url": image.url}} for image in images]
    return {"role": "user", "content": [{"type": "text", "text": text}, *parts] if parts else text}


class _Reading:
    """Puts a streamed reply back together."""

    def __init__(self) -> None:
        self.text = self.reasoning = ""
        self.details: list[Json] = []
        self.calls: list[Call] = []
        self.finish: str | None = None
        self._open_calls: dict[int | None, Call] = {}

    def add(self, choice: Json) -> None:
        self.finish = choice.get("finish_reason") or self.finish
        delta = choice.get("delta") or {}
        self.reasoning += delta.get("reasoning_content") or delta.get("reasoning") or ""
        content = delta.get("content") or ""
        parts: list[Json] = [{"text": content}] if isinstance(content, str) else content  # Mistral sends a list
        for part in parts:
            self.text += part.get("text", "")
            self.reasoning += "".join(thought.get("text", "") for thought in part.get("thinking", ()))
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        for call in delta.get("tool_calls") or ():
            self._add_call(call)

    def _add_call(self, delta: Json) -> None:
        call = self._open_calls.get(delta.get("index"))
        # Some servers give parallel calls one index, so a new id also starts a new call.
        if call is None or (delta.get("id") or call.id) != call.id:
            call = self._open_calls[delta.get("index")] = Call(delta.get("id") or "", "", "")
            self.calls.append(call)
        function = delta.get("function") or {}
        call.name = function.get("name") or call.name
        arguments = function.get("arguments") or ""
        call.sent += arguments if isinstance(arguments, str) else json.dumps(arguments)

    def _add_detail(self, detail: Json) -> None:
        """A block of reasoning arrives in pieces, and its signature holds only for the whole."""
        last = self.details[-1] if self.details else {}
        if "data" in detail or any(detail.get(key) != last.get(key) for key in ("type", "index")):
            self.details.append(dict(detail))
            return
        for key, value in detail.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value
