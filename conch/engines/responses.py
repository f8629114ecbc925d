"""OpenAI's Responses API, with nothing stored at the provider."""

import json
from collections.abc import Iterator, Sequence

import httpx2
import openai

from conch.engines.base import ApiEngine, provider_errors, require_finish
from conch.engines.blocks import responses_content
from conch.engines.dialects import Json
from conch.events import Stopped
from conch.history import Call, History, Reply, UserMessage
from conch.model import EngineModel
from conch.modes import Effort
from conch.tools.base import Tool

# The fields of each item that go back to the model.
_REPLAYED = {
    "reasoning": ("type", "id", "summary", "content", "encrypted_content"),
    "message": ("type", "id", "role", "status", "content", "phase"),
    "function_call": ("type", "id", "call_id", "name", "arguments"),
}


class ResponsesEngine(ApiEngine):
    def __init__(self, model: EngineModel) -> None:
        super().__init__(model)
        self._client = openai.AsyncOpenAI(base_url=f"{model.server}/v1", api_key=model.key, max_retries=0, timeout=None)

    async def complete(self, system: str, history: History, tools: Sequence[Tool], effort: Effort = "default") -> Reply:
        request: Json = {
            "model": self.model.id,
            "instructions": system,
            "input": list(self._items(history)),
            "store": False,
            **self.options(effort),
        }
        if tools:
            request["tools"] = [self._function(tool) for tool in tools]
        items: list[Json] = []
        finish = None
        with provider_errors(openai.APIError, httpx2.HTTPError):
            async with await self._client.responses.create(**request, stream=True) as stream:
                async for typed in stream:
                    event: Json = typed.to_dict(warnings=False)
                    if event["type"] == "response.output_item.done":  # the one place with the encrypted reasoning
                        items.append(event["item"])
                    elif event["type"] == "response.completed":
                        finish = "completed"
                    elif event["type"] == "response.incomplete":
                        finish = (event["response"].get("incomplete_details") or {}).get("reason") or "incomplete"
                    elif event["type"] in ("error", "response.failed"):  # the SDK raises for neither
                        raise Stopped("provider-failed", str(event.get("response", {}).get("error") or event))
        require_finish(finish, "completed")
        return self._reply([item for item in items if item["type"] in _REPLAYED])

    def _reply(self, items: list[Json]) -> Reply:
        def words(kind: str, *fields: str) -> str:
            parts = [part for item in items if item["type"] == kind for key in fields for part in item.get(key) or ()]
            return "\n".join(part.get("text") or part.get("refusal") or "" for part in parts)

        calls = [Call(it["call_id"], it["name"], it["arguments"]) for it in items if it["type"] == "function_call"]
        native = [{key: item[key] for key in _REPLAYED[item["type"]] if item.get(key) is not None} for item in items]
        while native and native[-1]["type"] == "reasoning":  # it is rejected without the item that followed it
            native.pop()
        if any(item["type"] == "reasoning" and "encrypted_content" not in item for item in native):
            # Nothing is stored, so reasoning that is only an id is not found; and other ids depend on it.
            native = [{k: v for k, v in item.items() if k != "id"} for item in native if item["type"] != "reasoning"]
        return Reply(
            words("message", "content"), calls, words("reasoning", "summary", "content"), self.model.name, native
        )

    def _function(self, tool: Tool) -> Json:
        # Strict mode would make every optional field required.
        function = {"name": tool.name, "description": tool.description, "parameters": self.schema(tool)}
        return {"type": "function", "strict": False, **function}

    def _items(self, history: History) -> Iterator[Json]:
        for position, message in enumerate(history):
            if isinstance(message, UserMessage):
                yield {"type": "message", "role": "user", "content": responses_content(message.text, message.images)}
                continue
            calls = [(self.call_id(message, call, position), call) for call in message.calls]
            if self.is_own(message):
                yield from message.native
            else:
                if message.text:
                    yield {"type": "message", "role": "assistant", "content": message.text}
                for call_id, call in calls:
                    arguments = json.dumps(call.arguments)
                    yield {"type": "function_call", "call_id": call_id, "name": call.name, "arguments": arguments}
            for call_id, call in calls:
                text, images = call.result.text, self.images(call)
                output = responses_content(text, images) if images else text
                yield {"type": "function_call_output", "call_id": call_id, "output": output}
