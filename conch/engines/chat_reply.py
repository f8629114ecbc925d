"""Reads a Chat Completions reply.

Many servers speak this format and each has its own habits, so a reply is accepted wherever its meaning is plain.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from conch.engines.answers import require_finish
from conch.engines.dialects import Json
from conch.events import Stopped
from conch.history import Call

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text", "thinking")
_SIGNED_FIELDS = ("reasoning_details", "thinking_blocks")  # OpenRouter's and LiteLLM's
_REASONING_PARTS = ("thinking", "reasoning", "reasoning_text", "reasoning_content")


@dataclass
class ChatReply:
    text: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    # What goes back to the model
    reasoning_field: str | None = None  # `reasoning_content`, if it came there. Some servers refuse their other fields.
    signed: dict[str, list[Json]] = field(default_factory=dict)  # the blocks of each of `_SIGNED_FIELDS`
    thinking_parts: list[Json] = field(default_factory=list)  # Mistral's, in the content
    call_signatures: dict[int, Json] = field(default_factory=dict)  # Gemini's, by the call's position
    _calls_by_index: dict[int, Call] = field(default_factory=dict)

    def add(self, delta: Json) -> None:
        """Add one chunk's delta, or a whole message."""
        for name in _REASONING_FIELDS:
            if delta.get(name):
                self.reasoning += _text_of(delta[name])
                self.reasoning_field = name if name == "reasoning_content" else None
                break  # some servers send the same words in two of the fields
        self._add_content(delta.get("content") or delta.get("refusal"))
        for name in _SIGNED_FIELDS:
            for piece in delta.get(name) or ():
                _add_to_blocks(self.signed.setdefault(name, []), piece)

        pieces = delta.get("tool_calls") or []
        if not pieces and delta.get("function_call"):  # the format's older spelling
            pieces = [{"function": delta["function_call"]}]
        for piece in pieces:
            self._add_call(piece or {})

    def _add_content(self, content: Any) -> None:
        parts = content if isinstance(content, list) else [content]
        for part in parts:
            if isinstance(part, dict) and (part.get("type") in _REASONING_PARTS or part.get("thought")):
                self.reasoning += _text_of(part)
                if part.get("type") == "thinking" and isinstance(part.get("thinking"), list):
                    self._add_thinking_part(part)
            else:
                self.text += _text_of(part)

    def _add_thinking_part(self, part: Json) -> None:
        if not self.thinking_parts:
            self.thinking_parts.append({"type": "thinking", "thinking": [{"type": "text", "text": ""}]})
        self.thinking_parts[0]["thinking"][0]["text"] += _text_of(part)
        if part.get("signature"):
            self.thinking_parts[0]["signature"] = part["signature"]

    def _add_call(self, piece: Json) -> None:
        function = piece.get("function") or {}
        call_id = str(piece.get("id") or "")
        name = function.get("name") or ""
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments)
        if not (call_id or name or arguments):
            return

        index = piece.get("index")
        call = self._latest_call(index, call_id)
        if call is None or _begins_another_call(call, call_id, name, arguments):
            call = Call(call_id, name, "")
            self.calls.append(call)
        if index is not None:
            self._calls_by_index[index] = call

        if signature := ((piece.get("extra_content") or {}).get("google") or {}).get("thought_signature"):
            position = next(place for place, one in enumerate(self.calls) if one is call)
            self.call_signatures[position] = {"extra_content": {"google": {"thought_signature": signature}}}
        call.id = call.id or call_id
        if name != call.name:
            call.name += name
        if call.sent == "{}" and arguments.strip():
            call.sent = arguments  # the empty object was a placeholder
        elif not (arguments == call.sent and _is_json(arguments)):  # a last chunk may repeat the whole call
            call.sent += arguments

    def _latest_call(self, index: int | None, call_id: str) -> Call | None:
        """Return the call that a piece would continue: by its index, else by its id, else the last one."""
        if index is not None:
            return self._calls_by_index.get(index)
        for call in reversed(self.calls):
            if call_id and call.id == call_id:
                return call
        return self.calls[-1] if self.calls else None


def read_reply(body: str) -> ChatReply:
    """Put together the reply in a response's body, which is a stream of events or one JSON document.

    Raises `Stopped` if the server failed, or if the reply is unfinished, cut off or withheld.
    """
    reply = ChatReply()
    message: Json = {}
    finish_reason = ""
    for chunk in _chunks(body):
        _raise_any_error(chunk)
        for choice in chunk.get("choices") or ():
            if not choice:
                continue
            _raise_any_error(choice)
            reply.add(choice.get("delta") or {})
            message = choice.get("message") or message
            finish_reason = choice.get("finish_reason") or finish_reason

    if not (reply.text or reply.calls):  # some servers send `message` beside the deltas, as the total so far
        reply = ChatReply() if message else reply
        reply.add(message)
    reply.calls = [call for call in reply.calls if call.name or call.sent]
    reply.reasoning = reply.reasoning or _text_of(next(iter(reply.signed.values()), None))

    # A few servers give no finish reason, and only close the stream in the proper way.
    closed_properly = re.search(r"^data: ?\[DONE\]", body, re.MULTILINE)
    if finish_reason or not (closed_properly and (reply.text or reply.calls)):
        require_finish(finish_reason)
    return reply


def _add_to_blocks(blocks: list[Json], piece: Json) -> None:
    """A block of reasoning arrives in pieces, and its signature holds only for the whole."""
    last = blocks[-1] if blocks else None
    if (
        last is None
        or "data" in piece
        or any(piece.get(key) != last.get(key) for key in ("type", "index"))
        or (last.get("signature") and piece.get("thinking"))
    ):
        blocks.append(dict(piece))
    else:
        for key, value in piece.items():
            if value and key in ("text", "summary", "thinking"):
                last[key] = (last.get(key) or "") + value
            elif value:
                last[key] = value


def _chunks(body: str) -> Iterator[Json]:
    """Yield the body's JSON objects. The SDK's own reader raises on a keep-alive event that is not JSON."""
    if body.lstrip().startswith("{"):
        yield _parse(body)
        return
    for event in body.replace("\r\n", "\n").split("\n\n"):
        lines = [line.removeprefix("data:") for line in event.split("\n") if line.startswith("data:")]
        data = "\n".join(lines).strip()
        if data.startswith("{"):
            yield _parse(data)


def _parse(data: str) -> Json:
    try:
        return dict(json.loads(data))
    except (ValueError, RecursionError):
        raise Stopped("provider-failed", "The server sent a part of the reply that is not JSON.") from None


def _raise_any_error(part: Json) -> None:
    error = part.get("error")
    if isinstance(error, dict) and error.get("message"):
        error = error["message"]
    if error:
        raise Stopped("provider-failed", str(error))


def _text_of(value: Any) -> str:
    if isinstance(value, list):
        return "".join(_text_of(part) for part in value)
    if isinstance(value, dict):
        for name in ("text", "thinking", "reasoning", "summary", "content", "refusal"):
            if value.get(name):
                return _text_of(value[name])
        return ""
    return "" if value is None else str(value)


def _begins_another_call(call: Call, call_id: str, name: str, arguments: str) -> bool:
    """Tell a new call from more of `call`. An index cannot: some servers give every call the same one, or none."""
    if not name or not call.name:
        return False
    if call_id and call.id and call_id != call.id:
        return True
    if name != call.name:
        is_rest_of_name = bool(call.id) and not (call_id or call.sent or arguments)
        return not is_rest_of_name
    if call_id != call.id or not _is_json(call.sent):
        return False  # the server repeats the name in each piece
    is_repeat = bool(call_id) and arguments in ("", call.sent)
    return not is_repeat


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
