"""Talks to a model over OpenAI's Responses API, with nothing stored at the provider."""

import json
from collections.abc import Iterator, Sequence

import httpx2
import openai

from conch.engines.answers import require_finish
from conch.engines.base import ApiEngine, provider_errors, unreadable_replies
from conch.engines.blocks import responses_content
from conch.engines.dialects import Json
from conch.engines.response_schemas import openai_format
from conch.events import Stopped
from conch.history import Call, History, Reply, UserMessage
from conch.model import Effort, EngineModel
from conch.schemas import Schema
from conch.tools.base import Tool

# The fields of each item that go back to the model.
_REPLAYED = {
    "reasoning": ("type", "id", "summary", "content", "encrypted_content"),
    "message": ("type", "id", "role", "status", "content", "phase"),
    "function_call": ("type", "id", "call_id", "name", "arguments"),
}


class ResponsesEngine(ApiEngine):
    """Asks for each reply through the OpenAI SDK, and sends the model's encrypted reasoning back to it."""

    goes_on_after_commentary = True

    def __init__(self, model: EngineModel) -> None:
        super().__init__(model)
        self._client = openai.AsyncOpenAI(
            base_url=f"{model.server}/v1", api_key=model.key, max_retries=0, timeout=None, http_client=model.http_client
        )

    async def ask(
        self, system: str, history: History, tools: Sequence[Tool], effort: Effort, schema: Schema | None
    ) -> Reply:
        request: Json = {
            "model": self.model.id,
            "input": list(self._items(history)),
            "store": False,
            **self.options(effort),
        }
        if system.strip():
            request["instructions"] = system
        if schema:
            request["text"] = {"format": {"type": "json_schema", **openai_format(schema)}}
        if tools:
            request["tools"] = [self._function(tool) for tool in tools]
        items: list[Json] = []
        finish = None
        with unreadable_replies(), provider_errors(openai.APIError, httpx2.HTTPError):
            async with await self._client.responses.create(**request, stream=True) as stream:
                async for typed in stream:
                    event: Json = typed.to_dict(warnings=False)
                    kind = event.get("type")
                    response = event.get("response") or {}
                    if kind == "response.output_item.done":  # the one place with the encrypted reasoning
                        items.append(event["item"])
                    elif kind == "response.completed":
                        finish = "completed"
                        items = items or response.get("output") or []  # some proxies send the items only here
                    elif kind == "response.incomplete":
                        finish = (response.get("incomplete_details") or {}).get("reason") or "incomplete"
                    elif kind in ("error", "response.failed"):  # the SDK raises for neither
                        raise Stopped("provider-failed", str(response.get("error") or event))
            require_finish(finish, only="completed")
            return self._read(items)

    def _read(self, items: list[Json]) -> Reply:
        texts, commentary, thoughts, calls = [], [], [], []
        for item in items:
            if item["type"] == "message" and item.get("phase") == "commentary":
                commentary += _texts(item.get("content"))
            elif item["type"] == "message":
                texts += _texts(item.get("content"))
            elif item["type"] == "reasoning":
                thoughts += _texts(item.get("summary")) + _texts(item.get("content"))
            elif item["type"] == "function_call":
                calls.append(Call(item["call_id"], item["name"], item.get("arguments") or ""))
        return self.reply("\n".join(texts), calls, "\n".join(thoughts), _replayable(items), "\n".join(commentary))

    def _function(self, tool: Tool) -> Json:
        # Strict mode would make every optional field required.
        function = {"name": tool.name, "description": tool.description, "parameters": self.schema(tool)}
        return {"type": "function", "strict": False, **function}

    def _items(self, history: History) -> Iterator[Json]:
        for position, message in enumerate(history):
            if isinstance(message, UserMessage):
                yield {"type": "message", "role": "user", "content": responses_content(message.text, message.images)}
                continue
            calls = self.calls_by_id(message, position)
            if self.is_own(message):
                yield from message.native
            else:
                if message.said:
                    yield {"type": "message", "role": "assistant", "content": message.said}
                for call_id, call in calls.items():
                    arguments = json.dumps(call.arguments)
                    yield {"type": "function_call", "call_id": call_id, "name": call.name, "arguments": arguments}
            for call_id, call in calls.items():
                text, images = call.result.text, self.images(call)
                output = responses_content(text, images) if images else text
                yield {"type": "function_call_output", "call_id": call_id, "output": output}


def _texts(parts: list[Json] | None) -> list[str]:
    return [part.get("text") or part.get("refusal") or "" for part in parts or ()]


def _replayable(items: list[Json]) -> list[Json]:
    """Return the items of a reply in the form that the provider accepts when they are sent back."""
    kept = []
    for item in items:
        if item["type"] in _REPLAYED:
            kept.append({name: item[name] for name in _REPLAYED[item["type"]] if item.get(name) is not None})
    while kept and kept[-1]["type"] == "reasoning":  # it is rejected without the item that followed it
        kept.pop()
    if any(item["type"] == "reasoning" and "encrypted_content" not in item for item in kept):
        # Nothing is stored, so reasoning that is only an id is not found; and the other ids depend on it.
        kept = [item for item in kept if item["type"] != "reasoning"]
        for item in kept:
            item.pop("id", None)
    return kept
