"""Finds the answer in a reply: whether its finish reason makes it one, and which of its text is only reasoning."""

import json
import re

from conch.events import Stopped

# Servers have many words for an ordinary end (`stop`, `eos`, `eos_token`, `end_turn`), so only the others are listed.
_CUT_OFF = {
    "continuation",
    "incomplete",
    "length",
    "max_output_tokens",
    "max_tokens",
    "model_context_window_exceeded",
    "model_length",
    "pause_turn",
    "token_limit",
}
_WITHHELD = {
    "blocklist",
    "content_filter",
    "content_filtered",
    "guardrail_intervened",
    "image_safety",
    "language",
    "prohibited_content",
    "recitation",
    "refusal",
    "safety",
    "sensitive",
    "spii",
}
_MALFORMED = {
    "malformed_function_call",
    "malformed_response",
    "missing_thought_signature",
    "repetition",
    "schema_enforcement_failed",
    "too_many_tool_calls",
    "unexpected_tool_call",
}
_SERVER_FAILED = {"abort", "cancelled", "error", "insufficient_system_resource", "network_error", "timeout"}
# A server with no reasoning parser passes on the model's own tags, which differ by family. Each has its closing tag.
_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",
}
# An answer in XML may well have such an element, so this tag marks reasoning only where it begins the text.
_ONLY_AT_THE_START = ("<reasoning>", "</reasoning>")

_ANY_TAG = "|".join(re.escape(tag) for tag in (*_TAGS, *_TAGS.values()))
# Markdown code is matched too, so that a tag which the model only quotes is passed over.
_CODE_OR_TAG = re.compile(rf"```.*?```|`[^`\n]*`|(?P<tag>{_ANY_TAG})", re.DOTALL | re.IGNORECASE | re.ASCII)


def require_finish(reason: str | None, *, only: str | None = None) -> None:
    """Raise `Stopped` unless the reply is an answer. No SDK raises for one that is cut off or withheld.

    A reason that is not listed counts as an ordinary end, unless the format has `only` one word for that. Then it is
    the server's failure, since nothing shows that the model missed.
    """
    if not reason:
        raise Stopped("provider-failed", "The reply stopped before it was finished.")
    word = reason.lower()
    if word in _CUT_OFF | _WITHHELD | _MALFORMED:
        raise Stopped("bad-reply", f"The model's reply ended with {reason}, so it is not an answer.")
    if word in _SERVER_FAILED or (only is not None and word != only):
        raise Stopped("provider-failed", f"The server ended the reply with {reason}.")


def split_reasoning(text: str) -> tuple[str, str]:
    """Return the answer and the reasoning in a model's text. Text with no reasoning is returned unchanged."""
    answer = ""
    thoughts = []
    position = 0  # where the text that has not been sorted yet begins
    search_from = 0
    while match := _CODE_OR_TAG.search(text, search_from):
        search_from = match.end()
        if match["tag"] is None:
            continue
        if not answer.strip() and _is_json(text[position:]):
            break  # the tag is inside one of its strings
        tag = match["tag"].lower()
        before = answer + text[position : match.start()]
        begins_the_text = not before.strip()
        if tag in _ONLY_AT_THE_START and not begins_the_text:
            continue

        if tag not in _TAGS:
            # A closing tag with no opening: the server's template put the opening tag in the prompt.
            thoughts.append(before)
            answer = ""
        elif closing := _find_closing(tag, text, match.end()):
            thoughts.append(text[match.end() : closing.start()])
            answer = before
            search_from = closing.end()
        elif begins_the_text:
            # The model never finished reasoning, so it gave no answer.
            thoughts.append(text[match.end() :])
            search_from = len(text)
        else:
            break
        position = search_from

    if not thoughts:
        return text, ""
    answer += text[position:]
    return answer.strip(), "\n".join(thought.strip() for thought in thoughts if thought.strip())


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _find_closing(opening: str, text: str, start: int) -> re.Match[str] | None:
    return re.compile(re.escape(_TAGS[opening]), re.IGNORECASE).search(text, start)
