"""Reads and encodes Anthropic Messages."""

import json
import re
from dataclasses import replace
from typing import Any, ClassVar, Self

from harness.gateway.wires.anthropic import control, fields
from harness.gateway.wires.controls import ControlFormat
from harness.gateway.wires.shapes import Json
from harness.gateway.wires.usage import Usage, mend_counts, token_count, usage_from, value_at
from harness.gateway.wires.wire import ModelCall, Reading, ToolResult, Wire, halves, objects, text_in


class Anthropic(Wire):
    name = "anthropic"
    control: ClassVar[ControlFormat] = control
    other_key_headers = ("x-api-key",)
    listing_headers: ClassVar = {"anthropic-version": "2026-10-21"}
    system_fields = ("system",)
    label_fields = ("metadata",)
    costly_fields = fields.COSTLY
    event_types = re.compile(r"message_\w+|content_block_\w+|ping|error")
    written_fields = ("text", "thinking", "partial_json", "input")

    def for_agents(self) -> Self:
        return replace(
            self,
            shape=fields.AGENT,
            headers=fields.AGENT_HEADERS,
            targets=["/v1/messages", "/v1/messages?beta=true"],
            aliases={"/messages": "/v1/messages"},  # Vercel's AI SDK expects the base URL to end in /v1
        )

    def read_event(self, reading: Reading, event: Json) -> None:
        kind = event.get("type")
        blocks = []
        if kind == "message_start":
            opening = value_at(event, "message.usage")
            if isinstance(opening, dict):
                # The output count here is a placeholder. The real one comes with `message_delta`.
                reading.count(opening | {"output_tokens": None})
        elif kind == "content_block_start":
            blocks = [event["content_block"]]
        elif kind == "content_block_delta":
            _read_delta(reading, event)
        elif kind == "message":
            blocks = event.get("content") or []
            reading.finished = bool(event.get("stop_reason"))
        elif kind == "message_stop":
            reading.finished = True
        elif kind == "error" or event.get("error"):
            reading.error = event
        reading.count(event.get("usage"))
        for block in blocks:
            reading.began = True
            if block["type"] == "tool_use":
                call = ModelCall(block.get("id") or "", block["name"], block.get("input") or "")
                reading.add_call(call, event.get("index"))
            elif block["type"] == "text":
                reading.words.append(block.get("text"))
            elif block["type"] == "thinking":
                reading.thoughts.append(block.get("thinking") or "")

    def said(self, reading: Reading, body: Json) -> str:
        has_updates = (
            value_at(body, "thinking.display") == "updates" or value_at(body, "thinking.type") == "between_tools"
        )
        updates = "".join(map(str, reading.thoughts)) if has_updates else ""
        return "\n".join(filter(None, (updates, super().said(reading, body))))

    def results(self, body: Json) -> list[ToolResult]:
        results = []
        for message in objects(body.get("messages")):
            for block in objects(message.get("content")):
                if block.get("type") == "tool_result":
                    text, failed = text_in(block.get("content")), bool(block.get("is_error"))
                    results.append(ToolResult(block.get("tool_use_id") or "", "", text, failed))
        return results

    def usage(self, counts: Json) -> Usage:
        """Read Anthropic's counts, whose `input_tokens` leaves out what was read from or written to the cache."""
        uncached = token_count(counts, "input_tokens")
        cached = token_count(counts, "cache_read_input_tokens")
        written = token_count(counts, "cache_creation_input_tokens")
        usage = usage_from(counts, uncached + cached + written, token_count(counts, "output_tokens"), cached, written)
        for_an_hour = token_count(counts, "cache_creation.ephemeral_1h_input_tokens")
        return usage._replace(cache_written_1h=min(for_an_hour, written))

    def mend(self, event: Json) -> bool:
        """The SDK raises an error if a count is missing."""
        holder = event["message"] if isinstance(event.get("message"), dict) else event
        if event.get("type") in ("message", "message_start"):
            return mend_counts(holder, "usage", ("input_tokens", "output_tokens"))
        return mend_counts(holder, "usage", ("output_tokens",) if event.get("type") == "message_delta" else ())

    def split_reply(self, reply: Any) -> list[Json]:
        usage = reply.get("usage")
        opening = {**reply, "content": [], "stop_reason": None, "usage": usage}
        events: list[Json] = [{"type": "message_start", "message": opening}]
        for index, block in enumerate(reply["content"]):
            empty_block, deltas = _split_block(block)
            events.append({"type": "content_block_start", "index": index, "content_block": empty_block})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        stop = {"stop_reason": reply["stop_reason"], "stop_sequence": reply.get("stop_sequence")}
        return [*events, {"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]


def _read_delta(reading: Reading, event: Json) -> None:
    delta = event.get("delta") or {}
    if delta.get("type") == "text_delta":
        reading.words.append(delta["text"])
    elif delta.get("type") == "thinking_delta":
        reading.thoughts.append(delta["thinking"])
    elif delta.get("partial_json") and (call := reading.open_calls.get(event.get("index"))):
        call.arguments = (call.arguments if isinstance(call.arguments, str) else "") + delta["partial_json"]


def _split_block(block: Json) -> tuple[Json, list[Json]]:
    """Split a block into its opening and the deltas that fill it, since some clients read only the deltas."""
    if block["type"] == "text":
        return {**block, "text": ""}, [{"type": "text_delta", "text": half} for half in halves(block["text"])]
    if block["type"] == "tool_use":
        arguments = halves(json.dumps(block["input"]))
        return {**block, "input": {}}, [{"type": "input_json_delta", "partial_json": half} for half in arguments]
    if block["type"] == "thinking":
        thinking = {"type": "thinking_delta", "thinking": block["thinking"]}
        signature = {"type": "signature_delta", "signature": block.get("signature") or ""}
        return {**block, "thinking": "", "signature": ""}, [thinking, signature]
    return block, []


ANTHROPIC = Anthropic(["/v1/messages"], fields.SHAPE, fields.HEADERS)
CLAUDE_CODE = Anthropic(["/v1/messages?beta=true"], fields.CLAUDE_CODE, fields.CLAUDE_CODE_HEADERS)
