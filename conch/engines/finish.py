"""Decides from a reply's finish reason whether it is an answer, the model's miss or the server's failure."""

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
