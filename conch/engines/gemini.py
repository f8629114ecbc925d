"""Talks to a model over Google's Gemini API."""

import ssl
from collections.abc import Iterator, Sequence
from functools import cache

import httpx2
from google import genai
from google.genai import errors, types

from conch.engines.answers import require_finish
from conch.engines.base import ApiEngine, provider_errors, unreadable_replies
from conch.engines.response_schemas import gemini_schema
from conch.history import Call, History, Image, Reply, UserMessage
from conch.model import Effort, EngineModel
from conch.schemas import Schema
from conch.tools.base import Tool

# Gemini rejects an unsigned call. This is the signature that it documents for another model's.
_FOREIGN_SIGNATURE = b"skip_thought_signature_validator"


class GeminiEngine(ApiEngine):
    def __init__(self, model: EngineModel) -> None:
        super().__init__(model)
        options = types.HttpOptions(base_url=model.server, api_version="v1beta")
        if model.http_client:
            options.httpx_async_client = model.http_client
            options.httpx_client, options.async_client_args = _unused_transports()
        self._client = genai.Client(api_key=model.key, http_options=options)

    async def ask(
        self, system: str, history: History, tools: Sequence[Tool], effort: Effort, schema: Schema | None
    ) -> Reply:
        functions = [
            types.FunctionDeclaration(
                name=tool.name, description=tool.description, parameters_json_schema=self.schema(tool)
            )
            for tool in tools
        ]
        config = types.GenerateContentConfig(
            system_instruction=system if system.strip() else None,
            tools=[types.Tool(function_declarations=functions)] if functions else None,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            automatic_continuation=False,  # it would send, and be billed for, requests that Conch never sees
            response_mime_type="application/json" if schema else None,
            response_json_schema=gemini_schema(schema) if schema else None,
            **self.options(effort),
        )
        contents: list[types.ContentUnionDict] = list(self._contents(history))
        parts: list[types.Part] = []
        finish = None
        with unreadable_replies(), provider_errors(errors.APIError, errors.UnknownApiResponseError, httpx2.HTTPError):
            async for chunk in await self._client.aio.models.generate_content_stream(
                model=self.model.id, contents=contents, config=config
            ):
                if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
                    finish = chunk.prompt_feedback.block_reason.value
                for candidate in chunk.candidates or ():
                    if candidate.finish_reason:
                        finish = candidate.finish_reason.value
                    if candidate.content and candidate.content.parts:
                        parts += candidate.content.parts
        require_finish(finish, only="stop")
        return self._read(parts)

    def _read(self, parts: list[types.Part]) -> Reply:
        text, reasoning, calls = "", "", []
        for part in parts:
            if part.thought:
                reasoning += part.text or ""
            else:
                text += part.text or ""
            if part.function_call:
                call = part.function_call
                calls.append(Call(call.id or "", call.name or "", call.args or {}))
        native = [part for part in parts if part.text or part.function_call or part.thought_signature]
        return self.reply(text, calls, reasoning, native)

    def _contents(self, history: History) -> Iterator[types.Content]:
        for message in history:
            if isinstance(message, UserMessage):
                yield types.Content(
                    role="user", parts=[types.Part(text=message.text), *map(_image_part, message.images)]
                )
                continue
            own = self.is_own(message)
            parts = message.native if own else _foreign_parts(message)
            if parts:
                yield types.Content(role="model", parts=parts)
            if message.calls:
                results = [self._result(call, own) for call in message.calls]
                if not self.dialect.images_in_results:
                    results += [_image_part(image) for call in message.calls for image in self.images(call)]
                yield types.Content(role="user", parts=results)

    def _result(self, call: Call, own: bool) -> types.Part:
        images = [
            types.FunctionResponsePart.from_bytes(data=image.data, mime_type=image.media_type)
            for image in self.images(call)
            if self.dialect.images_in_results
        ]
        response = types.FunctionResponse(
            id=call.id if own and call.id else None,
            name=call.name,
            # As text: a `$ref` key in a JSON result would be read as a reference and rejected.
            response={"error" if call.result.failed else "output": call.result.text},
            parts=images or None,
        )
        return types.Part(function_response=response)


@cache
def _unused_transports() -> tuple[httpx2.Client, dict[str, ssl.SSLContext]]:
    """Return a blocking client and the settings for WebSockets, for which each SDK client would load certificates."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx2.Client(verify=context), {"ssl": context}


def _image_part(image: Image) -> types.Part:
    return types.Part.from_bytes(data=image.data, mime_type=image.media_type)


def _foreign_parts(reply: Reply) -> list[types.Part]:
    calls = [types.Part.from_function_call(name=call.name, args=call.arguments) for call in reply.calls]
    if calls:
        calls[0].thought_signature = _FOREIGN_SIGNATURE
    return [types.Part(text=reply.said), *calls] if reply.said else calls
