import json
import time
from email.utils import formatdate

import pytest

from harness.contract.outcomes import RULES
from harness.gateway.model.faults import classify


def gemini(status, *details):
    return {"error": {"code": status, "message": "You exceeded your quota; check your billing.", "details": details}}


RETRY = {"@type": "RetryInfo", "retryDelay": "34s"}
CASES = [
    (401, {"error": {"message": "Incorrect API key"}}, "bad-key"),
    (401, {"detail": "Unauthorized"}, "bad-key"),
    (400, gemini(400, {"reason": "API_KEY_INVALID"}), "bad-key"),
    (
        403,
        {"error": {"code": 403, "message": "flagged", "metadata": {"reasons": ["x"], "flagged_input": "y"}}},
        "rejected-request",
    ),
    (400, {"error": {"type": "invalid_request_error", "message": "Your credit balance is too low"}}, "no-credit"),
    (400, {"error": {"message": "You have reached your specified workspace API usage limits."}}, "no-credit"),
    (429, {"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}, "no-credit"),
    (429, {"error": {"type": "insufficient_quota"}}, "no-credit"),
    (429, {"error": {"code": "credit_balance_exhausted"}}, "no-credit"),
    (429, {"error": {"code": "project_spend_limit_exceeded"}}, "no-credit"),
    (402, {"error": {"message": "Insufficient Balance"}}, "no-credit"),
    (429, gemini(429, {"violations": [{"quotaId": "RequestsPerDayPerProject"}]}, RETRY), "no-credit"),
    (429, [gemini(429, {"violations": [{"quotaId": "RequestsPerMinutePerProject"}]}, RETRY)], "rate-limit"),
    (429, {"message": "Requests rate limit exceeded"}, "rate-limit"),
    (422, {"object": "error", "message": {"detail": [{"type": "extra_forbidden"}]}}, "unexplained-refusal"),
    (422, {"detail": [{"type": "extra_forbidden", "loc": ["body", "tools", 0, "x"]}]}, "rejected-request"),
    (400, {"error": {"message": "tools[0].quota: rate limit is not a valid type"}}, "rejected-request"),
    (400, {"message": "Invalid model: x", "type": "invalid_model"}, "unknown-model"),
    (400, {"error": {"message": "a/b is not a valid model ID"}}, "unknown-model"),
    (400, {"error": {"message": "User location is not supported for the API use."}}, "bad-key"),
    (404, {"error": {"message": "No endpoints found that support image input"}}, "rejected-request"),
    (529, {"error": {"type": "overloaded_error"}}, "outage"),
    (408, {}, "outage"),
    (302, "", "outage"),
    (403, "<html><h1>Blocked by the firewall</h1></html>", "outage"),
    (200, "<!doctype html>Sign in to the guest network", "outage"),
    (200, {"type": "error", "error": {"type": "overloaded_error"}}, "outage"),
    (200, {"error": {"code": 429}}, "rate-limit"),
    (200, {"error": {"code": "insufficient_quota"}}, "no-credit"),
    (200, {"error": {"code": "context_length_exceeded"}}, "rejected-request"),
]


@pytest.mark.parametrize(("status", "body", "cause"), CASES)
def test_an_error_has_its_cause(status, body, cause):
    assert classify(status, {}, body if isinstance(body, str) else json.dumps(body), "KEY").cause == cause


@pytest.mark.parametrize(
    "error",
    [
        {"message": "Invalid schema for function 'f': array schema missing items."},
        {"message": "Invalid schema for function 'open_account': 'plan' is not valid."},
        {"message": "Too long.", "param": "messages[3].content"},
        {"message": "tools.0.custom.input_schema: JSON is invalid"},
        {"message": "* GenerateContentRequest.tools[0].function_declarations[2].name: Invalid function name."},
        {"message": "prompt is too long: 210000 tokens > 200000 maximum"},
        {"message": "This model's maximum context length is 8192 tokens."},
        {"message": "the request exceeds the available context size", "type": "exceed_context_size_error"},
        {"message": "The input token count (2000000) exceeds the maximum number of tokens allowed."},
        {"message": "Failed to call a function.", "code": "tool_use_failed"},
        {"message": "gemma does not support tools"},
        {"message": "Provider returned error", "metadata": {"raw": "messages.2: roles must alternate"}},
    ],
)
def test_a_refusal_of_the_conversation_or_the_tools_is_a_fail(error):
    assert RULES[classify(400, {}, json.dumps({"error": error}), "KEY").cause].status == "fail"


@pytest.mark.parametrize(
    "message",
    [
        "'max_tokens' or 'max_completion_tokens' is too large: 16000. This model's maximum context length is 8192.",
        "The maximum context length is 8192. You asked for 17200 (1200 in the messages, 16000 in the completion).",
        "The maximum context length is 8192 tokens. You asked for 17200 (1200 of text input, 16000 in the output).",
        "This model's maximum context length is 8192 tokens. However, you requested 16000 output tokens.",
        "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000",
        "`inputs` tokens + `max_new_tokens` must be <= 4096.",
    ],
)
def test_no_room_for_the_reply_is_the_rows_fault(message):
    failure = classify(400, {}, json.dumps({"error": {"message": message, "param": "messages"}}), "KEY")
    assert (failure.cause, failure.on_every_request().cause) == ("unexplained-refusal", "account-fault")
    assert "give the row its true context" in failure.reason
    assert "give the row its true context" in failure.on_every_request().reason


@pytest.mark.parametrize("status", [400, 405, 410, 413, 415, 422, 451])
@pytest.mark.parametrize(
    "error",
    [
        {},
        "Bad Request",
        {"message": "Something that no provider has said yet"},
        {"message": "Say where.", "type": "invalid_request_error", "details": {"error_code": "inference_geo_required"}},
        {"message": "Your organization must be verified to stream this model.", "param": "stream"},
        {"message": "Tool use is turned off for this workspace.", "param": "tools"},
        {"message": "Your plan allows a context length of 8192."},
        {"message": "The prompt was filtered.", "code": "content_filter", "param": "messages"},
        {"message": '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'},
        {"message": "Unsupported value: 'temperature'.", "param": "temperature"},
    ],
)
def test_any_other_refusal_is_an_error(status, error):
    assert classify(status, {}, json.dumps({"error": error}), "KEY").cause == "unexplained-refusal"


@pytest.mark.parametrize(
    ("headers", "message", "seconds"),
    [
        ({"retry-after": "180"}, "", 180),
        ({"retry-after": "1.5"}, "", 1.5),
        ({"retry-after-ms": "2500", "retry-after": "3"}, "", 2.5),
        ({"x-ms-retry-after-ms": "40"}, "", 0.04),
        ({}, "Limit 30000 a minute. Please try again in 41.2s. Visit the site.", 41.2),
        ({}, "Please try again in 1m30.5s", 90.5),
        ({}, "Try again in 820ms.", 0.82),
        ({}, "Please retry after 6 seconds.", 6),
        ({}, "Wait 2 minutes", 120),
        ({"retry-after": "inf"}, "Try again in a while, with 3 models", None),
    ],
)
def test_every_form_of_a_wait_is_read(headers, message, seconds):
    assert classify(429, headers, json.dumps({"error": {"message": message}}), "KEY").wait == pytest.approx(seconds)


def test_a_402_that_says_when_to_retry_is_a_rate_limit():
    assert classify(402, {"retry-after": "2"}, "{}", "KEY")[:3:2] == ("rate-limit", 2)


def test_the_wait_is_read_from_a_header_a_date_or_the_body():
    assert classify(429, {}, json.dumps(gemini(429, RETRY)), "KEY").wait == 34
    assert 3000 < classify(429, {"retry-after": formatdate(time.time() + 3600, usegmt=True)}, "", "KEY").wait <= 3600
    assert classify(429, {"retry-after": "soon"}, "", "KEY").wait is None


def test_a_reason_names_the_fix_on_one_inert_line():
    reason = classify(401, {}, json.dumps({"error": {"message": "no\n\x1b[2Jway ##[error]"}}), "MISTRAL_API_KEY").reason
    assert reason == "The provider rejected the key; check MISTRAL_API_KEY. HTTP 401: no \ufffd[2Jway ## [error]"
