"""Reads and encodes Gemini's generateContent."""

from dataclasses import replace
from typing import Any, ClassVar, Self

from harness.gateway.wires.controls import ControlFormat
from harness.gateway.wires.gemini import control, fields
from harness.gateway.wires.shapes import Json
from harness.gateway.wires.usage import Usage, mend_counts, token_count, usage_from, value_at
from harness.gateway.wires.wire import ModelCall, Reading, ToolResult, Wire, halves, objects
from harness.suite.request_fields import normalize

# The model is pinned by the path, not the body.
_TARGETS = ["/v1beta/models/{model}:streamGenerateContent?alt=sse", "/v1beta/models/{model}:generateContent"]


class Gemini(Wire):
    name = "gemini"
    control: ClassVar[ControlFormat] = control
    key_header = "x-goog-api-key"
    listing_path = "/v1beta/models"
    conversation_field = "contents"
    system_fields = ("systemInstruction", "system_instruction")
    tool_fields = ("tools", "toolConfig", "tool_config")
    output_limit_fields = tuple(
        f"{config}.{limit}"
        for config in ("generationConfig", "generation_config")
        for limit in ("maxOutputTokens", "max_output_tokens")
    )
    costly_fields = ("generation_config.candidate_count",)
    event_fields = ("candidates", "usageMetadata", "promptFeedback", "error")
    written_fields = ("text", "args")

    def for_agents(self) -> Self:
        # The SDK asks for `v1`, which lacks the `-latest` ids. Some libraries expect the base URL to hold the version.
        aliases = {target.replace("/v1beta", version): target for target in _TARGETS for version in ("/v1", "")}
        return replace(self, shape=fields.AGENT, aliases=aliases)

    def forbids(self, path: str) -> bool:
        """Gemini tells its tools apart by field, and it runs every kind but functions itself."""
        top, *below = normalize(path).split(".")
        return super().forbids(path) or (top == "tools" and below[:1] not in ([], ["functiondeclarations"]))

    def wants_stream(self, path: str, body: Json) -> bool:
        return ":streamGenerateContent" in path

    def user_message(self, text: str) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    def system_prompts(self, body: Json) -> list[Any]:
        return [value_at(prompt, "parts") or prompt for prompt in super().system_prompts(body)]

    def tools(self, body: Json) -> list[Json]:
        tools = []
        for holder in super().tools(body):
            tools += objects(fields.either(holder, "function_declarations")) or [holder]
        return tools

    def results(self, body: Json) -> list[ToolResult]:
        results = []
        for content in objects(body.get("contents")):
            for part in objects(content.get("parts")):
                if result := fields.either(part, "function_response"):
                    response = result.get("response")
                    text, failed = control.result_text(response), bool(value_at(response, "error"))
                    results.append(ToolResult(result.get("id") or "", result.get("name") or "", text, failed))
        return results

    def read_event(self, reading: Reading, event: Json) -> None:
        reading.count(event.get("usageMetadata"))
        reading.count({"model": event.get("modelVersion")})
        if value_at(event, "promptFeedback.blockReason"):
            reading.finished = True
        for candidate in event.get("candidates") or ():
            for part in value_at(candidate, "content.parts") or ():
                reading.began = True
                if call := part.get("functionCall"):
                    reading.add_call(ModelCall(call.get("id") or "", call["name"], call.get("args") or {}))
                elif not part.get("thought"):
                    reading.words.append(part.get("text"))
            if value_at(candidate, "finishReason"):
                reading.finished = True
                reading.cut_off = candidate["finishReason"] == "MAX_TOKENS"
        if event.get("error"):
            reading.error = event

    def usage(self, counts: Json) -> Usage:
        """Read Gemini's counts, which give the thoughts apart from the answer."""
        prompt = token_count(counts, "promptTokenCount")
        answer = token_count(counts, "candidatesTokenCount")
        output = answer + token_count(counts, "thoughtsTokenCount")
        if prompt and not answer:
            output = max(output, token_count(counts, "totalTokenCount") - prompt)
        return usage_from(counts, prompt, output, token_count(counts, "cachedContentTokenCount"), 0)

    def mend(self, event: Json) -> bool:
        return mend_counts(event, "usageMetadata")

    def split_reply(self, reply: Any) -> list[Json]:
        if isinstance(reply, list):  # the chunks, when a proxy drops `alt=sse`
            return [dict(chunk) for chunk in reply]
        candidates = reply.get("candidates") or []
        if len(candidates) != 1 or not value_at(candidates[0], "content.parts"):
            return [reply]
        content = candidates[0]["content"]
        parts = []
        for part in content["parts"]:
            parts += [{"text": half} for half in halves(part["text"])] if part.keys() == {"text"} else [part]
        chunks = [reply | {"candidates": [{"content": content | {"parts": [part]}}]} for part in parts]
        return [*chunks, reply | {"candidates": [candidates[0] | {"content": content | {"parts": [{"text": ""}]}}]}]

    def read_listing(self, page: Json) -> tuple[set[str], dict[str, str] | None]:
        names = {name.removeprefix("models/") for name in super().read_listing(page)[0]}
        return names, {"pageToken": page["nextPageToken"]} if page.get("nextPageToken") else None


GEMINI = Gemini(_TARGETS, fields.SHAPE)
