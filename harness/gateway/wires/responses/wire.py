"""Reads and encodes OpenAI Responses."""

import re
from dataclasses import replace
from typing import Any, ClassVar, Self

from harness.gateway.wires.controls import ControlFormat
from harness.gateway.wires.responses import control, fields
from harness.gateway.wires.shapes import Json
from harness.gateway.wires.usage import Usage, mend_counts, token_count, usage_from, written_bytes
from harness.gateway.wires.wire import ModelCall, Reading, ToolResult, Wire, halves, objects, text_in


class Responses(Wire):
    name = "responses"
    control: ClassVar[ControlFormat] = control
    base_path = "/v1"
    conversation_field = "input"
    system_fields = ("instructions",)
    output_limit_fields = ("max_output_tokens",)
    label_fields = ("metadata", "client_metadata", "prompt_cache_key", "safety_identifier", "user")
    costly_fields = ("reasoning.mode", "service_tier")
    event_types = re.compile(r"response\.[\w.]+|error")
    written_fields = ("text", "refusal", "delta", "arguments", "input")

    def for_agents(self) -> Self:
        return replace(self, shape=fields.AGENT, headers={})

    def check_body(self, body: Json) -> str | None:
        if self.shape["store"] == {False} and body.get("store") is not False:  # left out, it means true
            return "`store` is not false"
        if any(item and item.get("type") is None and not item.get("role") for item in objects(body.get("input"))):
            return "an input with no type and no role is a reference to a stored item"
        return None

    def tool_names(self, body: Json) -> list[str]:
        """Tools may also come as an item, and in a namespace."""
        tools = []
        for holder in (body, *objects(body.get("input"))):
            for tool in objects(holder.get("tools")):
                tools += objects(tool.get("tools")) or [tool]
        return super().tool_names({"tools": tools})

    def results(self, body: Json) -> list[ToolResult]:
        return [
            ToolResult(item.get("call_id") or "", item.get("name") or "", text_in(item.get("output")))
            for item in objects(body.get("input"))
            if item.get("type") in ("function_call_output", "custom_tool_call_output")
        ]

    def read_event(self, reading: Reading, event: Json) -> None:
        kind = event.get("type")
        response: Json = {}
        items: list[Json] = []
        if event.get("object") == "response":
            response, items = event, event.get("output") or []
        elif kind == "response.output_item.added":
            reading.began = True
        elif kind == "response.output_item.done":
            items = [event["item"]]
        elif isinstance(kind, str) and kind.startswith("response."):
            response = event.get("response") or {}
            if not (reading.calls or reading.words):  # some proxies send the items only here
                items = objects(response.get("output"))
        reading.count(response.get("usage"))
        reading.count({"model": response.get("model"), "service_tier": response.get("service_tier")})
        reading.cut_off |= response.get("status") == "incomplete"
        for item in items:
            reading.began = True
            if item.get("name"):
                arguments = item.get("arguments") or item.get("input") or ""
                reading.add_call(ModelCall(item.get("call_id") or "", item["name"], arguments))
            elif item.get("type") == "message":
                reading.words += ["\n" if reading.words else "", text_in(item.get("content"))]
        has_ended = response.get("status") in ("completed", "incomplete")
        if has_ended or kind in ("response.completed", "response.incomplete"):
            reading.finished = True
        if kind in ("error", "response.failed") or response.get("status") == "failed" or event.get("error"):
            reading.error = {"error": response.get("error") or event.get("error") or event}

    def usage(self, counts: Json) -> Usage:
        """Read the counts of a response, whose input includes the cached tokens."""
        prompt = token_count(counts, "input_tokens", "prompt_tokens")
        output = token_count(counts, "output_tokens", "completion_tokens")
        if prompt:  # some servers count thinking only in the total
            output = max(output, token_count(counts, "total_tokens") - prompt)
        cached = token_count(counts, "input_tokens_details.cached_tokens")
        written = token_count(counts, "input_tokens_details.cache_write_tokens")
        return usage_from(counts, prompt, output, cached, written)

    def count_written(self, reading: Reading, event: Json) -> None:
        """Each text is sent again when it is done, and once more with the whole response."""
        response = event if event.get("object") == "response" else event.get("response")
        if isinstance(response, dict):
            reading.written = max(reading.written, written_bytes(response.get("output"), self.written_fields))
        elif not str(event.get("type")).endswith(".done"):
            super().count_written(reading, event)

    def mend(self, event: Json) -> bool:
        return mend_counts(event["response"] if isinstance(event.get("response"), dict) else event, "usage")

    def split_reply(self, reply: Any) -> list[Json]:
        opening: Json = {**reply, "status": "in_progress", "output": [], "usage": None}
        events: list[Json] = [{"type": "response.created", "response": opening}]
        for index, item in enumerate(reply["output"]):
            events += _item_events(item, index)
        status = reply.get("status") or "completed"
        events.append({"type": f"response.{status}", "response": {"status": "completed"} | reply})
        return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def _item_events(item: Json, index: int) -> list[Json]:
    place = {"output_index": index, "item_id": item.get("id")}
    empty_item = {name: value for name, value in item.items() if name != "encrypted_content"}
    deltas: list[Json] = []
    if item["type"] == "function_call":
        empty_item = {**item, "arguments": ""}
        for half in halves(item["arguments"]):
            deltas.append({"type": "response.function_call_arguments.delta", **place, "delta": half})
    elif item["type"] == "message":
        empty_item = {**item, "content": []}
        for part_index, part in enumerate(item["content"]):
            part_place = {**place, "content_index": part_index}
            is_text = part["type"] == "output_text"
            empty_part = {**part, "text": ""} if is_text else part
            deltas.append({"type": "response.content_part.added", **part_place, "part": empty_part})
            for half in halves(part["text"]) if is_text else ():
                deltas.append({"type": "response.output_text.delta", **part_place, "delta": half, "logprobs": []})
    added = {"type": "response.output_item.added", "output_index": index, "item": empty_item}
    done = {"type": "response.output_item.done", "output_index": index, "item": item}
    return [added, *deltas, done]


RESPONSES = Responses(["/v1/responses"], fields.SHAPE)
CODEX = Responses(["/v1/responses"], fields.CODEX, fields.CODEX_HEADERS)
