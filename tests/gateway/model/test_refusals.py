"""A refusal is blamed on the account only when a minimal request is refused too."""

import asyncio
import json

import httpx
import pytest

from harness import Model, Price
from harness.contract.outcomes import RULES, Rule
from harness.errors import UsageError
from harness.gateway.model.control import Control, idle
from harness.gateway.model.providers import PROVIDERS
from harness.gateway.model.sign_in import MissingVariable, endpoint_for, header_secrets
from tests.gateway.wire import answer, ask, error, forward, forwarder, in_turn, run

BODY = {"model": "m", "messages": [{"role": "user", "content": "Secret plan"}], "tools": [], "stream": True}
ACCOUNT_ERRORS = {
    "geo": error(400, message="Say where.", details={"error_code": "inference_geo_required"}),
    "verify": error(400, message="Your organization must be verified to stream this model.", param="stream"),
    "new": error(418, message="Something that no provider has said yet"),
}


def ask_five_at_once(handler):
    async def five():
        upstream = forwarder("mistral", handler, price=Price(1, 1))
        return await asyncio.gather(*(ask(upstream, body=BODY) for _ in range(5)))

    return run(five())


@pytest.mark.parametrize("name", ACCOUNT_ERRORS)
def test_an_account_fault_stops_the_model_after_one_probe(name):
    sent = []

    async def refuse(request):
        sent.append(json.loads(request.content))
        await asyncio.sleep(1)
        return ACCOUNT_ERRORS[name]()

    for received in ask_five_at_once(refuse):
        assert (received.last.cause, RULES[received.last.cause]) == ("account-fault", Rule("error", "stop-model"))
        assert ACCOUNT_ERRORS[name]().json()["error"]["message"] in received.last.reason
    probes = [body for body in sent if body != BODY]
    assert probes == [{"model": "m", "messages": [{"role": "user", "content": "Say OK."}], "stream": True}]


def test_a_refusal_of_one_request_is_an_error_of_that_cell_and_the_probe_is_paid_for():
    def refuse_the_plan(request):
        return error(400, message="No.")() if b"Secret plan" in request.content else answer()

    cells = ask_five_at_once(refuse_the_plan)
    assert {(received.last.cause, received.status) for received in cells} == {("unexplained-refusal", 402)}
    assert RULES["unexplained-refusal"] == Rule("error", "resume")
    assert [one.cost_usd for received in cells for one in received.exchanges if one.probe] == [0.0011]


def test_a_probe_that_meets_an_outage_blames_nobody():
    upstream = forwarder("mistral", in_turn(error(400), error(503), error(400)))
    assert run(ask(upstream)).last.cause == "unexplained-refusal"
    assert run(ask(upstream)).last.cause == "account-fault"


@pytest.mark.parametrize("provider", ["anthropic", "openai", "gemini", "mistral"])
def test_the_probe_is_a_valid_request_on_every_wire(provider):
    body = {
        "model": "m",
        "max_tokens": 9,
        "tools": ["not a tool"],
        **dict.fromkeys(PROVIDERS[provider].wire.system_fields, 1),
    }
    probe = PROVIDERS[provider].wire.probe(body)
    assert Control(provider, idle)(httpx.Request("POST", "http://mock", json=probe)).status_code == 200


@pytest.mark.parametrize(
    ("field", "sent_instead", "refusal"),
    [
        ("max_tokens", {"max_completion_tokens": 9}, error(400, param="max_tokens", code="unsupported_parameter")),
        ("max_tokens", {"max_completion_tokens": 9}, error(400, message="Use 'max_completion_tokens' instead.")),
        ("stream_options", {}, error(422, message="Unrecognized request argument supplied: stream_options")),
    ],
)
def test_a_refused_spelling_is_replaced_for_the_rest_of_the_run(field, sent_instead, refusal):
    sent = []

    def azure(request):
        sent.append(json.loads(request.content))
        return refusal() if field in sent[-1] else answer()

    upstream = forwarder("compatible", azure)
    for _ in range(2):
        assert run(ask(upstream, body=BODY | {field: 9})).last.cause is None
    assert sent == [BODY | {field: 9}, BODY | sent_instead, BODY | sent_instead]


def test_a_request_for_the_workspace_names_the_variable_which_is_then_sent():
    refusal = error(400, type="invalid_request_error", message="The `anthropic-workspace-id` header is required.")
    exchange = forward("anthropic", refusal).last
    assert RULES[exchange.cause] == Rule("error", "stop-model")
    assert "set ANTHROPIC_WORKSPACE_ID" in exchange.reason
    environment = {"ANTHROPIC_WORKSPACE_ID": " wrkspc_1\n"}
    for provider in ("anthropic", "claude-code"):
        assert headers_sent(Model("a", provider, ["m"]), environment)["anthropic-workspace-id"] == "wrkspc_1"
    for other in (Model("a", "openai", ["m"]), Model("a", "anthropic", ["m"], base_url="http://127.0.0.1:1")):
        assert "anthropic-workspace-id" not in headers_sent(other, environment)


def headers_sent(row, environment):
    sent = []
    upstream = forwarder(row.provider, lambda request: sent.append(request.headers) or error(401)())
    upstream.endpoint = endpoint_for(row, environment)
    run(ask(upstream))
    return sent[0]


def test_a_rows_headers_are_filled_in_and_may_replace_the_keys():
    row = Model("a", "mistral", ["m"], headers={"X-Team": "blue", "Authorization": "Basic ${token}"})
    sent = headers_sent(row, {"token": "$1\\1 ${x}", "MISTRAL_API_KEY": "k"})
    assert (sent["x-team"], sent.get_list("authorization")) == ("blue", ["Basic $1\\1 ${x}"])


def test_a_header_that_an_error_quotes_is_removed():
    upstream = forwarder("mistral", in_turn(error(401, message="Bad team: the-blue-team")))
    upstream.endpoint = endpoint_for(Model("a", "mistral", ["m"], headers={"X-Team": "the-blue-team"}), {})
    received = run(ask(upstream))
    assert "Bad team: [key removed]" in received.text
    assert "blue" not in received.last.model_dump_json() + repr(upstream)


def test_a_headers_secrets_are_its_variables_and_its_long_words():
    row = Model("a", "mistral", ["m"], headers={"A": "Bearer ${T}", "B": "production", "C": "Bearer " + "x" * 20})
    assert header_secrets({"T": "token-value"}, [row]) == ["token-value", "x" * 20]


@pytest.mark.parametrize(
    ("template", "value", "raised", "named"),
    [
        ("${T}", " ", MissingVariable, "T is not set"),
        ("${T}", "secret\r\nX-Other: 1", UsageError, "T goes in a header"),
        ("secret ${T", "a", UsageError, "malformed variable"),
    ],
)
def test_a_header_that_cannot_be_sent_is_named_but_never_quoted(template, value, raised, named):
    with pytest.raises(raised, match=named) as caught:
        endpoint_for(Model("a", "mistral", ["m"], headers={"X-Key": template}), {"T": value})
    assert "secret" not in str(caught.value)
