"""Screens and reads Chat Completions, as Conch speaks it and as the many compatible servers answer."""

from harness.gateway.wires.shapes import ANY, INLINE_IMAGE, NUMBER, Fields, Tagged
from harness.gateway.wires.usage import Usage, dollars, token_count, usage_from, value_at
from harness.gateway.wires.wire import Json, Reading, Wire

# Any other finish reason ends a whole reply: servers have many words for that, such as `eos` and `eos_token`.
_SERVER_FAILURES = ("error", "abort", "network_error", "insufficient_system_resource")

PART = Tagged("type", text={"text": str}, image_url={"image_url": {"url": INLINE_IMAGE, "detail": str}})
CALL = Tagged("type", "function", function={"id": str, "index": int, "function": {"name": str, "arguments": str}})
TOOL = Tagged("type", function={"function": {"name": str, "description": str, "parameters": ANY, "strict": bool}})
_CONTENT: Fields = {"content": (str, [PART])}
_REASONING: Fields = {"reasoning": str, "reasoning_content": str, "reasoning_details": ANY}
MESSAGE = Tagged(
    "role",
    system=_CONTENT,
    developer=_CONTENT,
    user=_CONTENT,
    assistant={**_CONTENT, **_REASONING, "tool_calls": [CALL]},
    tool={**_CONTENT, "tool_call_id": str, "name": str},
)

SHAPE: Fields = {
    "model": str,
    "messages": [MESSAGE],
    "tools": [TOOL],
    "tool_choice": {"auto", "none", "required"},
    "stream": bool,
    "stream_options": {"include_usage": bool},
    "max_tokens": int,
    "max_completion_tokens": int,
    "temperature": NUMBER,
    "reasoning_effort": str,
    "reasoning": {"effort": str},
    "thinking": {"type": str},
    "cache_control": {"type": {"ephemeral"}, "ttl": str},
}


def read_event(reading: Reading, event: Json) -> None:
    """Update `reading` from one chunk, or from a whole completion."""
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


def usage(counts: Json) -> Usage:
    """Read the counts under any of the names that servers give them, and OpenRouter's cost."""
    prompt = token_count(counts, "prompt_tokens", "input_tokens")
    output = token_count(counts, "completion_tokens", "output_tokens", "timings.predicted_n")
    cached_names = ("cached_tokens", "num_cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
    cached = token_count(counts, "prompt_tokens_details.cached_tokens", *cached_names, "timings.cache_n")
    written = token_count(counts, "prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens")
    if not prompt:
        prompt = token_count(counts, "timings.prompt_n") + token_count(counts, "timings.cache_n")

    # The total supplies a missing count, and shows when a server has left a part out of the count that should hold it.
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


def _cost(counts: Json) -> float | None:
    cost = dollars(counts.get("cost"))
    if not counts.get("is_byok"):
        return cost
    # With the account's own key for the provider behind it, OpenRouter's figure is only its fee.
    upstream = dollars(value_at(counts, "cost_details.upstream_inference_cost"))
    return (cost or 0) + upstream if upstream else None


CHAT = Wire("chat", ["/v1/chat/completions"], SHAPE, read_event, usage, base_path="/v1")
