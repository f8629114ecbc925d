"""Reads and encodes Chat Completions, as the many compatible servers speak it."""

from dataclasses import replace
from typing import Any, ClassVar, Self

from harness.gateway.wires.chat import control, fields
from harness.gateway.wires.controls import ControlFormat
from harness.gateway.wires.shapes import Json
from harness.gateway.wires.usage import Usage, dollars, token_count, usage_from, value_at
from harness.gateway.wires.wire import ModelCall, Reading, ToolResult, Wire, halves, objects, text_in

# Any other finish reason ends a whole reply: servers have many words for that, such as `eos` and `eos_token`.
_SERVER_FAILURES = ("error", "abort", "network_error", "insufficient_system_resource")


class ChatCompletions(Wire):
    name = "chat"
    control: ClassVar[ControlFormat] = control
    base_path = "/v1"
    output_limit_fields = ("max_completion_tokens", "max_tokens")
    label_fields = ("metadata", "prompt_cache_key", "safety_identifier", "user")
    spare_fields: ClassVar = {"max_tokens": "max_completion_tokens", "stream_options": None}
    costly_fields = ("n", "best_of", "service_tier", "provider")
    event_fields = ("choices", "usage", "x_groq", "error")
    stream_end = "[DONE]"
    written_fields = ("content", "text", "thinking", "reasoning", "reasoning_content", "refusal", "arguments", "input")

    def for_agents(self) -> Self:
        return replace(self, shape=fields.AGENT)

    def agent_variables(self, server: str, key: str) -> dict[str, str]:
        return {"OPENAI_BASE_URL": f"{server}/v1", "OPENAI_API_KEY": key}

    def tool_names(self, body: Json) -> list[str]:
        tools = [tool.get("function") or tool.get("custom") for tool in self.tools(body)]
        return [tool["name"] for tool in objects(tools) + objects(body.get("functions")) if tool.get("name")]

    def results(self, body: Json) -> list[ToolResult]:
        return [
            ToolResult(message.get("tool_call_id") or "", message.get("name") or "", text_in(message.get("content")))
            for message in objects(body.get("messages"))
            if message.get("role") in ("tool", "function")
        ]

    def read_event(self, reading: Reading, event: Json) -> None:
        reading.count({"model": event.get("model"), "service_tier": event.get("service_tier")})
        groq = event.get("x_groq")
        if groq:
            reading.count(value_at(groq, "usage"))
        if event.get("usage"):
            reading.count(event["usage"])
        if event.get("timings"):  # llama.cpp's
            reading.count({"timings": event["timings"]})
        # Azure's content filter sends chunks with no choice, and choices with no delta.
        for choice in event.get("choices") or ():
            if choice is not None:
                _read_choice(reading, choice)
        if event.get("error") and not _is_cut_off(event):
            reading.error = event
        elif event.get("object") == "error":  # as vLLM and Mistral write one
            reading.error = {"error": event}
        elif groq and (stopped_early := value_at(groq, "error")):
            reading.error = {"error": stopped_early}

    def usage(self, counts: Json) -> Usage:
        """Read the counts under any of the names that servers give them, and OpenRouter's cost."""
        prompt = token_count(counts, "prompt_tokens", "input_tokens")
        output = token_count(counts, "completion_tokens", "output_tokens", "timings.predicted_n")
        cached_names = ("cached_tokens", "num_cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
        cached = token_count(counts, "prompt_tokens_details.cached_tokens", *cached_names, "timings.cache_n")
        written = token_count(counts, "prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens")
        if not prompt:
            prompt = token_count(counts, "timings.prompt_n") + token_count(counts, "timings.cache_n")

        # The total supplies a missing count, and shows when a server has left a part out of its count.
        total = token_count(counts, "total_tokens")
        if prompt and output:
            left_out = total - prompt - output
            if left_out == cached + written != token_count(counts, "completion_tokens_details.reasoning_tokens"):
                prompt += left_out
            elif left_out > 0:  # thinking, which Gemini's compatible endpoint counts nowhere else
                output += left_out
        elif prompt and total >= prompt:
            output = total - prompt
        elif output and total > output:
            prompt = total - output
        return usage_from(counts, prompt, output, cached, written)._replace(cost_usd=_cost(counts))

    def mend(self, event: Json) -> bool:
        """OpenRouter reports the output limit as an error too, which the SDK would raise."""
        had_error = "error" in event and _is_cut_off(event) and bool(event.pop("error"))
        return super().mend(event) or had_error

    def split_reply(self, reply: Any) -> list[Json]:
        head = {name: value for name, value in reply.items() if name not in ("choices", "usage")}
        head["object"] = "chat.completion.chunk"
        chunks = []
        for choice in reply["choices"]:
            place = {"index": choice.get("index", 0)}
            for delta in _deltas(choice.get("message") or choice.get("delta") or _withheld(choice)):
                chunks.append(head | {"choices": [place | {"delta": delta, "finish_reason": None}]})
            others = {name: value for name, value in choice.items() if name != "message"}
            # A reply that is whole has finished, whether or not it says why.
            ending: Json = {"delta": {}, "finish_reason": choice.get("finish_reason") or "stop"}
            chunks.append(head | {"choices": [place | others | ending]})
        if reply.get("usage"):
            chunks.append(head | {"choices": [], "usage": reply["usage"]})
        return chunks


def _is_cut_off(event: Json) -> bool:
    return any(choice.get("finish_reason") == "length" for choice in objects(event.get("choices")))


def _withheld(choice: Json) -> Json:
    """Return the message of a choice that has none, which a filter leaves. It must say why it ended."""
    if not choice.get("finish_reason"):
        raise LookupError("a choice is empty")
    return {"role": "assistant"}


def _deltas(message: Json) -> list[Json]:
    """Split a message into its role and reasoning, its content, and its calls."""
    content = message.get("content") or []
    opening = {name: value for name, value in message.items() if name != "tool_calls"}
    deltas = [opening | {"content": ""}]
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, str):
            deltas += [{"content": half} for half in halves(part)]
        else:
            deltas.append({"content": [part]})
    for index, call in enumerate(message.get("tool_calls") or ()):
        pieces = [call]
        if isinstance(arguments := value_at(call, "function.arguments"), str) and len(arguments) > 1:
            first, rest = halves(arguments)
            pieces = [call | {"function": call["function"] | {"arguments": first}}, {"function": {"arguments": rest}}]
        deltas += [{"tool_calls": [piece | {"index": index}]} for piece in pieces]
    return deltas


def _read_choice(reading: Reading, choice: Json) -> None:
    if choice.get("usage"):
        reading.count(choice["usage"])
    is_whole = "delta" not in choice and bool(choice.get("message"))
    message = choice.get("delta") or choice.get("message") or {}
    content = message.get("content") or message.get("refusal")
    if is_whole and reading.began:  # the total so far, which some servers send after the deltas
        message = {}
    elif content:
        reading.words.append(text_in(content))
    old_style_calls = [{"function": message["function_call"]}] if message.get("function_call") else []
    for piece in message.get("tool_calls") or old_style_calls:
        _read_call(reading, piece, is_whole)
    if not reading.began and any(value for name, value in message.items() if name != "role"):
        reading.began = True
    # Until the end, Ollama and SGLang have sent "" where others send null.
    finish_reason = choice.get("finish_reason")
    if finish_reason or is_whole:
        reading.finished = True
    reading.cut_off |= finish_reason == "length"
    if choice.get("error") or finish_reason in _SERVER_FAILURES:
        reading.error = {"error": choice.get("error") or f"the reply ended with {finish_reason}"}


def _read_call(reading: Reading, piece: Any, is_whole: bool) -> None:
    """Add a call, or more of one. A later piece may repeat the name, and parallel calls may share an index or an id."""
    index, call_id = value_at(piece, "index"), str(value_at(piece, "id") or "")
    name = value_at(piece, "function.name") or value_at(piece, "custom.name")
    arguments = value_at(piece, "function.arguments") or value_at(piece, "custom.input") or ""
    call = reading.open_calls.get(index)
    if name and (is_whole or call is None or (call_id and call_id != call.id) or name != call.name):
        reading.add_call(ModelCall(call_id, name, arguments), index)
    elif call and arguments and call.arguments in ("", "{}"):  # which was a placeholder
        call.arguments = arguments
    elif call and arguments and not (name and arguments == call.arguments):  # a last piece may repeat the whole call
        call.arguments += arguments


def _cost(counts: Json) -> float | None:
    cost = dollars(counts.get("cost"))
    if not counts.get("is_byok"):
        return cost
    # With the account's own key for the provider behind it, OpenRouter's figure is only its fee.
    upstream = dollars(value_at(counts, "cost_details.upstream_inference_cost"))
    return (cost or 0) + upstream if upstream else None


CHAT = ChatCompletions(["/v1/chat/completions"], fields.SHAPE)
