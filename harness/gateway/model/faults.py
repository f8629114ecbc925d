"""Says what a provider's error means, and whose fault it is.

It goes by the status and the fields, and by wording only where a provider gives nothing else. A refusal counts against
the model only if it shows that the conversation or the tools were at fault. Any other is left unexplained.
"""

import json
import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from harness.text import one_line

_ADVICE = {
    "bad-key": "The provider rejected the key; check {key}",
    "no-credit": "The account is out of credit or quota; top it up",
    "unknown-model": "The provider has no such model or path; check its id and the base URL",
    "account-fault": "The provider refuses even a minimal request; check the account, the base URL and the row",
    "unexplained-refusal": "The provider refused the request, for no reason that is known to be the model's",
    "rate-limit": "The provider's rate limit did not lift; use --resume later",
    "outage": "The provider is failing; use --resume later",
    "rejected-request": "The provider rejected the request",
}
_WORKSPACE_ADVICE = "The provider wants to be told the key's workspace; set ANTHROPIC_WORKSPACE_ID to its id"
_ROOM_ADVICE = "The room kept for the reply does not fit; give the row its true context, or a lower max_output_tokens"

# An error inside a 200 has a name in place of a status.
_STATUS_OF = {
    "authentication_error": 401,
    "invalid_api_key": 401,
    "permission_error": 403,
    "billing_error": 402,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "slow_down": 429,
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "context_length_exceeded": 400,
}
_CODE_FIELDS = ("type", "code", "error_code", "reason", "quotaId")
_PASSING_STATUSES = (408, 409, 423, 424, 425, 498, 499)  # the 4xx that say nothing of the request or the account

_NO_CREDIT_CODE = re.compile(r"insufficient_quota|credit_balance_exhausted|.*spend_limit_(exceeded|reached)|.*PerDay.*")
# These come as a plain 400 or 404. Knowing them only saves a probe, and gives better advice.
_WORDING = {
    "no-credit": re.compile(r"credit balance is too low|reached your specified .*usage limits"),
    "unknown-model": re.compile(r"is not a valid model ID|Model Not Exist"),
    "bad-key": re.compile(r"location is not supported|organization has been disabled"),
}

# What shows that a request was refused for what the model or Conch put in it.
_CONTENT_FIELDS = "tools|functions|messages|input|contents"
_CONTENT_PATH = re.compile(rf"\b({_CONTENT_FIELDS})(\[\d|\.\d|\.parts)")  # as in `tools[0].name` or `messages.2`
_EVIDENCE = re.compile(
    "|".join(
        [
            # The conversation is too long.
            r"context[ _](length|window|size|limit)|(prompt|input) is too long|input token count|too large for model",
            # A tool's schema, a call or its result is not in order.
            r"\bschema\b|function_parameters|tool[ _](call|result|output|message|name)|tool_use",
            r"function (call|response)",
            r"reasoning_(content|details)|thought_signature|`thinking` block|unexpected role|roles must alternate",
            # The model lacks what the task needs.
            r"support (tool|function|image|vision)|not a multimodal model",
        ]
    ),
    re.IGNORECASE,
)
# A refusal with both of these counts the room that the row keeps for the reply, which the model has no say in.
_CONTEXT_LIMIT = re.compile(r"context[ _](length|window|size|limit)|must be <=", re.IGNORECASE)
_ROOM_FOR_REPLY = re.compile(r"max_(\w+_)?tokens|[1-9]\d* (in the (completion|output)|output tokens)", re.IGNORECASE)
# Unless it gives such a path, an error that speaks of these may be the fault of the account or the server.
_DOUBT = re.compile(
    r"organi[sz]ation|account|workspace|subscription|billing|\b(plan|tier|policy|quota|region|admin\w*)\b"
    r"|content.?filter|guardrail|per minute| --[a-z]",
    re.IGNORECASE,
)

_DURATION = r"(\d+(?:\.\d+)?) ?(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hours?)(?![a-z])"
_WAIT_IN_WORDS = re.compile(rf"(?:again|retry|wait|resets?)(?: (?:in|after|for))? ((?:{_DURATION} ?)+)", re.IGNORECASE)


class ProviderFailure(NamedTuple):
    """Says why a try gave no answer."""

    cause: str  # a key of `RULES`
    reason: str
    wait: float | None = None  # the seconds that the provider asked for
    message: str = ""  # the provider's own status and words
    fields: tuple[str, ...] = ()  # of the request, that the error's `param` or `loc` names

    def on_every_request(self) -> "ProviderFailure":
        """Return this refusal as the fault of the account or the endpoint, since a minimal request got it too."""
        if self.cause not in ("unexplained-refusal", "rejected-request"):
            return self
        advice = _ROOM_ADVICE if _lacks_room_for_reply(self.message) else _ADVICE["account-fault"]
        return self._replace(cause="account-fault", reason=f"{advice}. {self.message}")


def classify(status: int, headers: Mapping[str, str], body: str, key_variable: str) -> ProviderFailure:
    """Return the cause of an error reply, with a reason that names the fix. Status 200 means an error in a stream."""
    error = _error_in(body)
    message = _message_of(error) if error is not None else body
    codes = []
    for name in _CODE_FIELDS:
        codes += _values(error, name)
    if status == 200:
        status = _status_named_by(codes)
    wait = _wait_in_fields(headers, error)
    fields = _named_fields(error)
    if error is None and body.lstrip().startswith("<"):  # from a proxy or a firewall, so its status means nothing
        cause = "rate-limit" if status == 429 else "outage"
        message = "an HTML page: " + re.sub(r"<[^>]*>", " ", body[:4000])
    elif _values(error, "flagged_input"):  # OpenRouter's moderation, whose 403 is not about the key
        cause = "unexplained-refusal"
    else:
        cause = _cause(status, [str(code) for code in codes], message[:4000], fields, wait)
    advice = _ADVICE[cause].format(key=key_variable or "the row's key_variable")
    if "anthropic-workspace-id" in message.lower() and 400 <= status < 429:
        cause, advice = "account-fault", _WORKSPACE_ADVICE
    elif cause == "unexplained-refusal" and _lacks_room_for_reply(message[:4000]):
        advice = _ROOM_ADVICE
    elif "support image" in message:
        advice += "; if the model cannot see, give its row sees=False"
    if wait is None:
        wait = _wait_in_words(message[:4000])
    quoted = f"HTTP {status}: {one_line(message)}"
    return ProviderFailure(cause, f"{advice}. {quoted}", wait, quoted, fields)


def _cause(status: int, codes: list[str], message: str, fields: tuple[str, ...], wait: float | None) -> str:
    if any(_NO_CREDIT_CODE.fullmatch(code) for code in codes):
        return "no-credit"
    if status == 429:
        return "rate-limit"
    if status == 402:
        return "no-credit" if wait is None else "rate-limit"
    if status in (401, 403) or "API_KEY_INVALID" in codes:
        return "bad-key"
    if not 400 <= status < 500 or status in _PASSING_STATUSES:
        return "outage"
    if "model_not_found" in codes or "invalid_model" in codes:
        return "unknown-model"
    for cause, wording in _WORDING.items():
        if wording.search(message):
            return cause
    if _lacks_room_for_reply(message):
        return "unexplained-refusal"
    if _blames_the_content(" ".join([message, *codes]), fields):
        return "rejected-request"
    return "unknown-model" if status == 404 else "unexplained-refusal"


def _lacks_room_for_reply(message: str) -> bool:
    return bool(_CONTEXT_LIMIT.search(message) and _ROOM_FOR_REPLY.search(message))


def _blames_the_content(text: str, fields: tuple[str, ...]) -> bool:
    if _CONTENT_PATH.search(text):
        return True
    if _DOUBT.search(re.sub(r"'\w+'", "", text)):  # a name in quotes is a tool's, or a parameter's
        return False
    return bool(_EVIDENCE.search(text)) or any(re.fullmatch(_CONTENT_FIELDS, field) for field in fields)


def _error_in(body: str) -> Any:
    try:
        error = json.loads(body)
    except (ValueError, RecursionError):
        return None
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict):
        return error.get("error") or error  # Mistral has no wrapper
    return error


def _message_of(error: Any) -> str:
    if not isinstance(error, dict):
        return str(error)
    message = str(error.get("message") or error.get("detail") or error)
    # OpenRouter says only "Provider returned error", and quotes that provider apart.
    return " ".join([message, *map(str, _values(error.get("metadata"), "raw"))])


def _status_named_by(codes: list[str | int]) -> int:
    for code in codes:
        status = code if isinstance(code, int) else _STATUS_OF.get(code, 0)
        if 400 <= status < 600:
            return status
    return 500


def _named_fields(error: Any) -> tuple[str, ...]:
    """Return the top-level fields that are named by OpenAI's `param`, or by the `loc` of a pydantic error."""
    paths = [str(param) for param in _values(error, "param")]
    for location in _nodes(error, "loc"):
        if isinstance(location, list):
            paths.append(".".join(str(step) for step in location if step != "body"))
    return tuple(re.split(r"[.\[]", path)[0] for path in paths)


def _wait_in_fields(headers: Mapping[str, str], error: Any) -> float | None:
    for name in ("retry-after-ms", "x-ms-retry-after-ms"):
        milliseconds = _seconds(headers.get(name, ""))
        if milliseconds is not None:
            return milliseconds / 1000
    for asked in (headers.get("retry-after", ""), *_values(error, "retryDelay"), *_values(error, "retry_after")):
        seconds = _seconds(str(asked))
        if seconds is not None:
            return seconds
    return None


def _seconds(text: str) -> float | None:
    """Read a number of seconds, or a date."""
    try:
        seconds = float(text.strip().removesuffix("s"))
    except ValueError:
        try:
            seconds = parsedate_to_datetime(text).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return max(0, seconds) if math.isfinite(seconds) else None


def _wait_in_words(message: str) -> float | None:
    """Read a wait such as "try again in 1m30.5s" or "retry after 6 seconds"."""
    phrase = _WAIT_IN_WORDS.search(message)
    if phrase is None:
        return None
    seconds = 0.0
    for number, unit in re.findall(_DURATION, phrase[1].lower()):
        unit_seconds = 0.001 if unit.startswith(("ms", "milli")) else {"s": 1, "m": 60, "h": 3600}[unit[0]]
        seconds += float(number) * unit_seconds
    return seconds


def _values(error: Any, name: str) -> list[str | int]:
    """Return every text or whole number under this name, at any depth."""
    return [node for node in _nodes(error, name) if isinstance(node, str | int)]


def _nodes(error: Any, name: str) -> list[Any]:
    found = []
    unread = [error]
    for node in unread:  # which grows as it is read, so that no depth of nesting is too deep
        if isinstance(node, dict):
            if name in node:
                found.append(node[name])
            unread += node.values()
        elif isinstance(node, list):
            unread += node
    return found
