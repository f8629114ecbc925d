"""Says what a provider's error means. It goes by status and fields, and by wording only where there is no other."""

import contextlib
import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from harness.text import one_line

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
_SPENT_CODE = re.compile(r"insufficient_quota|credit_balance_exhausted|.*spend_limit_(exceeded|reached)|.*PerDay.*")
_SPENT_WORDS = re.compile(r"credit balance is too low|reached your specified .*usage limits")  # Anthropic's plain 400
# These come as a plain 400 or 404, which would otherwise be scored as a miss or stop the model.
_WORDED = {
    "unknown-model": re.compile(r"is not a valid model ID|Model Not Exist"),
    "bad-key": re.compile(r"location is not supported|organization has been disabled"),
    "rejected-request": re.compile(r"No endpoints found that support"),
}
_CODE_FIELDS = ("type", "code", "error_code", "reason", "quotaId")
_ADVICE = {
    "bad-key": "The provider rejected the key; check {key}",
    "no-credit": "The account is out of credit or quota; top it up",
    "unknown-model": "The provider has no such model or path; check its id and the base URL",
    "rate-limit": "The provider's rate limit was hit; lower --jobs or run later",
    "outage": "The provider is failing; run later",
    "rejected-request": "The provider rejected the request",
}


class ProviderFailure(NamedTuple):
    cause: str
    reason: str
    wait: float | None = None  # as the provider asked


def classify(status: int, headers: Mapping[str, str], body: str, key_variable: str) -> ProviderFailure:
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        parsed = None
    error = parsed[0] if isinstance(parsed, list) and parsed else parsed
    if isinstance(error, dict):
        error = error.get("error") or error  # Mistral has no wrapper
    message = str(error.get("message") or error.get("detail") or error if isinstance(error, dict) else error or body)
    codes = [value for name in _CODE_FIELDS for value in _values(error, name)]
    if status == 200:
        named = (code if isinstance(code, int) else _STATUS_OF.get(code, 0) for code in codes)
        status = next((code for code in named if 400 <= code < 600), 500)
    wait = _asked_wait(headers, error)
    if parsed is None and body.lstrip().startswith("<"):  # from a proxy or a firewall, so its status means nothing
        cause, message = "outage", "an HTML page: " + re.sub(r"<[^>]*>", " ", body[:4000])
    elif _values(error, "flagged_input"):  # OpenRouter's moderation, whose 403 is not about the key
        cause = "rejected-request"
    else:
        cause = _cause(status, [str(code) for code in codes], message, wait)
    hint = "; if the model cannot see, give its row sees=False" if "support image" in message else ""
    return ProviderFailure(
        cause, f"{_ADVICE[cause].format(key=key_variable)}{hint}. HTTP {status}: {one_line(message)}", wait
    )


def _cause(status: int, codes: list[str], message: str, wait: float | None) -> str:
    if any(map(_SPENT_CODE.fullmatch, codes)) or (status == 400 and _SPENT_WORDS.search(message)):
        return "no-credit"
    if status in (400, 404) and (worded := [cause for cause, words in _WORDED.items() if words.search(message)]):
        return worded[0]
    if status == 402:
        return "no-credit" if wait is None else "rate-limit"
    if status in (401, 403) or "API_KEY_INVALID" in codes:
        return "bad-key"
    if status == 404 or {"model_not_found", "invalid_model"} & set(codes):
        return "unknown-model"
    if status == 429:
        return "rate-limit"
    return "rejected-request" if status in (400, 413, 422) else "outage"


def _asked_wait(headers: Mapping[str, str], error: Any) -> float | None:
    for asked in filter(None, (headers.get("retry-after"), *map(str, _values(error, "retryDelay")))):
        if seconds := re.fullmatch(r"(\d+(?:\.\d+)?)s?", asked.strip()):
            return float(seconds[1])
        with contextlib.suppress(ValueError):
            return max(0, parsedate_to_datetime(asked).timestamp() - time.time())
    return None


def _values(node: Any, name: str) -> list[str | int]:
    """Every text or number under this name, at any depth."""
    if isinstance(node, list):
        return [value for inner in node for value in _values(inner, name)]
    if not isinstance(node, dict):
        return []
    own = [node[name]] if isinstance(node.get(name), str | int) else []
    return own + _values(list(node.values()), name)
