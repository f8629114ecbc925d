import json
import time
from email.utils import formatdate

import pytest

from harness.gateway.faults import classify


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
    (422, {"object": "error", "message": {"detail": [{"type": "extra_forbidden"}]}}, "rejected-request"),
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


def test_a_402_that_says_when_to_retry_is_a_rate_limit():
    assert classify(402, {"retry-after": "2"}, "{}", "KEY")[::2] == ("rate-limit", 2)


def test_the_wait_is_read_from_a_header_a_date_or_the_body():
    assert classify(429, {}, json.dumps(gemini(429, RETRY)), "KEY").wait == 34
    assert 3000 < classify(429, {"retry-after": formatdate(time.time() + 3600, usegmt=True)}, "", "KEY").wait <= 3600
    assert classify(429, {"retry-after": "soon"}, "", "KEY").wait is None


def test_a_reason_names_the_fix_on_one_inert_line():
    reason = classify(401, {}, json.dumps({"error": {"message": "no\n\x1b[2Jway ##[error]"}}), "MISTRAL_API_KEY").reason
    assert reason == "The provider rejected the key; check MISTRAL_API_KEY. HTTP 401: no \ufffd[2Jway ## [error]"
