"""Reads and encodes Chat Completions, as the many compatible servers speak it."""

from dataclasses import replace
from typing import Any, ClassVar, Self

from harness.gateway.wires.chat import control, fields
from harness.gateway.wires.controls import ControlFormat
from harness.gateway.wires.shapes import Json
from harness.gateway.wires.usage import Usage, dollars, token_count, usage_from, value_at
from harness.gateway.wires.wire import Reading, Wire, halves

# Any other finish reason ends a whole reply: servers have many words for that, such as `eos` and `eos_token`.
_SERVER_FAILURES = ("error", "abort", "network_error", "insufficient_system_resource")


class ChatCompletions(Wire):
    name = "chat"
    control: ClassVar[ControlFormat] = control
    base_path = "/v1"
    label_fields = ("metadata", "prompt_cache_key", "safety_identifier", "user")
    spare_fields: ClassVar = {"max_tokens": "max_completion_tokens", "stream_options": None}
    event_fields = ("choices", "usage", "x_groq", "error")
    stream_end = "[DONE]"
    written_fields = ("content", "text", "thinking", "reasoning", "reasoning_content", "refusal", "arguments", "input")

    def for_agents(self) -> Self:
        return replace(self, shape=fields.AGENT)

    def agent_variables(self, server: str, key: str) -> dict[str, str]:
        return {"OPENAI_BASE_URL": f"{server}/v1", "OPENAI_API_KEY": key}

    def read_event(self, reading: Reading, event: Json) -> None:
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
        if event.get("error"):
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
            if left_out == token_count(counts, "completion_tokens_details.reasoning_tokens"):
                output += left_out
            elif left_out == cached + written:
                prompt += left_out
        elif prompt and total >= prompt:
            output = total - prompt
        elif output and total > output:
            prompt = total - output
        return usage_from(prompt, output, cached, written, _cost(counts))

    def split_reply(self, reply: Any) -> list[Json]:
        head = {name: value for name, value in reply.items() if name not in ("choices", "usage")}
        head["object"] = "chat.completion.chunk"
        chunks = []
        for choice in reply["choices"]:
            place = {"index": choice.get("index", 0)}
            for delta in _deltas(choice.get("message") or choice["delta"]):
                chunks.append(head | {"choices": [place | {"delta": delta, "finish_reason": None}]})
            others = {name: value for name, value in choice.items() if name != "message"}
            # A reply that is whole has finished, whether or not it says why.
            ending: Json = {"delta": {}, "finish_reason": choice.get("finish_reason") or "stop"}
            chunks.append(head | {"choices": [place | others | ending]})
        if reply.get("usage"):
            chunks.append(head | {"choices": [], "usage": reply["usage"]})
        return chunks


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
    for call in message.get("tool_calls") or ():
        name = value_at(call, "function.name")
        if name and (is_whole or _is_new_call(reading, call)):
            reading.tools_called.append(name)
    if not reading.began and any(value for name, value in message.items() if name != "role"):
        reading.began = True
    # Until the end, Ollama and SGLang have sent "" where others send null.
    finish_reason = choice.get("finish_reason")
    if finish_reason or is_whole:
        reading.finished = True
    if choice.get("error") or finish_reason in _SERVER_FAILURES:
        reading.error = {"error": choice.get("error") or f"the reply ended with {finish_reason}"}


def _is_new_call(reading: Reading, call: Json) -> bool:
    """Tell a call's first piece from a later one that repeats its name. Parallel calls may share an index or an id."""
    position = f"index {call.get('index')}"
    identity = f"{position} id {call['id']}" if call.get("id") else position
    is_new = identity not in reading.streamed_calls
    reading.streamed_calls |= {position, identity}
    return is_new


def _cost(counts: Json) -> float | None:
    cost = dollars(counts.get("cost"))
    if not counts.get("is_byok"):
        return cost
    # With the account's own key for the provider behind it, OpenRouter's figure is only its fee.
    upstream = dollars(value_at(counts, "cost_details.upstream_inference_cost"))
    return (cost or 0) + upstream if upstream else None


CHAT = ChatCompletions(["/v1/chat/completions"], fields.SHAPE)
