"""Talks to a model over Chat Completions: DeepSeek, Mistral, OpenRouter, Ollama and any compatible server."""

import json
from collections.abc import Sequence

import httpx2
import openai

from conch.engines.base import ApiEngine, provider_errors, unreadable_replies
from conch.engines.blocks import inline_pdf
from conch.engines.chat_reply import ChatReply, read_reply
from conch.engines.dialects import Json
from conch.engines.response_schemas import openai_format
from conch.history import History, Image, Reply, UserMessage
from conch.model import Effort, EngineModel
from conch.schemas import Schema
from conch.tools.base import Tool

# Servers reject an empty assistant message. This has no words, so it adds nothing to a suite's own prompt.
_NOTHING_SAID = "..."


class ChatEngine(ApiEngine):
    def __init__(self, model: EngineModel) -> None:
        super().__init__(model)
        self._client = openai.AsyncOpenAI(
            base_url=f"{model.server}/v1", api_key=model.key, max_retries=0, timeout=None, http_client=model.http_client
        )

    async def ask(
        self, system: str, history: History, tools: Sequence[Tool], effort: Effort, schema: Schema | None
    ) -> Reply:
        request: Json = {"model": self.model.id, "messages": self._messages(system, history), **self.dialect.options}
        if tools:
            request["tools"] = [self._tool(tool) for tool in tools]
        extra_body = self.options(effort)
        if schema:
            request["response_format"] = {"type": "json_schema", "json_schema": openai_format(schema)}
            extra_body |= self.dialect.schema_options
        if self.model.id.startswith("anthropic/"):  # through OpenRouter, Claude caches only when asked
            extra_body["cache_control"] = {"type": "ephemeral"}

        create = self._client.chat.completions.with_streaming_response.create
        with unreadable_replies(), provider_errors(openai.APIError, httpx2.HTTPError):
            async with create(**request, extra_body=extra_body, stream=True) as response:
                body = await response.read()
            read = read_reply(body.decode("utf-8-sig", errors="replace"))

        return self.reply(read.text, read.calls, read.reasoning, read)

    def _tool(self, tool: Tool) -> Json:
        function = {"name": tool.name, "description": tool.description, "parameters": self.schema(tool)}
        return {"type": "function", "function": function}

    def _messages(self, system: str, history: History) -> list[Json]:
        messages: list[Json] = []
        if system.strip():
            messages.append({"role": "system", "content": system})
        for position, message in enumerate(history):
            if isinstance(message, UserMessage):
                content = self._content(message.text, message.images) if message.images else message.text
                self._add_user_message(messages, content)
                continue

            calls = self.calls_by_id(message, position)
            messages.append(self._assistant_message(message, list(calls)))
            image_parts: list[Json] = []
            for call_id, call in calls.items():
                messages.append({"role": "tool", "tool_call_id": call_id, "content": call.result.text})
                if self.images(call):
                    image_parts += self._content(call.name, self.images(call))
            # A tool message holds only text, and nothing may come between the results. So the images follow them all.
            if image_parts:
                self._add_user_message(messages, image_parts)
        return messages

    def _add_user_message(self, messages: list[Json], content: str | list[Json]) -> None:
        if messages and messages[-1]["role"] == "tool" and not self.dialect.user_after_tool:
            messages.append({"role": "assistant", "content": _NOTHING_SAID})
        messages.append({"role": "user", "content": content})

    def _assistant_message(self, reply: Reply, call_ids: list[str]) -> Json:
        own = reply.native if self.is_own(reply) else ChatReply()
        message: Json = {"role": "assistant", "content": reply.said or ("" if reply.calls else _NOTHING_SAID)}
        if own.thinking_parts:
            text_parts = [{"type": "text", "text": message["content"]}] if message["content"] else []
            message["content"] = [*own.thinking_parts, *text_parts]
        for index, (call_id, call) in enumerate(zip(call_ids, reply.calls, strict=True)):
            # The repaired arguments: Ollama rejects a history that holds any which are not JSON.
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            sent = {"id": call_id, "type": "function", "function": function, **own.call_signatures.get(index, {})}
            message.setdefault("tool_calls", []).append(sent)

        # A server that gives reasoning in one of these fields wants it back there.
        message |= own.signed
        field = self.dialect.reasoning_field or own.reasoning_field
        if field and (own.reasoning or self.dialect.reasoning_required):
            message[field] = own.reasoning
        return message

    def _content(self, text: str, images: Sequence[Image]) -> list[Json]:
        parts: list[Json] = [{"type": "text", "text": text}]
        for number, image in enumerate(images, 1):
            if not image.is_pdf:
                parts.append({"type": "image_url", "image_url": {"url": image.url}})
            elif self.dialect.pdf_as_url:
                parts.append({"type": "document_url", "document_url": image.url})
            else:
                parts.append({"type": "file", "file": inline_pdf(image, number)})
        return parts
