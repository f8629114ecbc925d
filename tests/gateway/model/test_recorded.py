"""Every recorded reply is metered or classified."""

import json
import re

import genai_prices
import httpx
import pytest

from tests.gateway.wire import forward, in_pieces
from tests.recorded import every_exchange, exchanges, needs_recordings, provider_of

pytestmark = needs_recordings
# The probe is played the same reply, so a refusal that is not about the conversation comes out as the account's.
FAULTS = {
    "anthropic-error-400-0": "account-fault",
    "anthropic-error-404-0": "unknown-model",
    "deepseek-responses-error-400-0": "rejected-request",
    "gemini-error-404-0": "unknown-model",
    "openai-error-400-orphan-reasoning-1": "rejected-request",
    "openai-error-400-unknown-model-0": "unknown-model",
} | {f"openrouter-error-429-{index}": "rate-limit" for index in range(3)}


def play(exchange, model="m"):
    def whole():
        return httpx.Response(
            exchange["status"], headers={"content-type": exchange["content_type"]}, text=exchange["body"]
        )

    streams = "event-stream" in exchange["content_type"]
    return forward(provider_of(exchange), in_pieces(exchange["body"], 97) if streams else whole, model=model)


def last_count(body, *names):
    """Read from the text, with none of the gateway's parsing."""
    return sum(int(found[-1]) for name in names if (found := re.findall(rf'"{name}": ?(\d+)', body)))


@pytest.mark.parametrize("exchange", every_exchange())
def test_a_recorded_reply(exchange, request):
    received, body = play(exchange), exchange["body"]
    assert received.last.cause == FAULTS.get(request.node.callspec.id)
    if received.last.cause:
        assert (received.status, received.ending) != (200, "end")
        assert re.findall(r'"message": ?"([^"]*)', body)[-1][:40] in received.last.reason
        return
    # The one error in a stream comes after the output limit was reached, and is left out.
    without_comments = re.sub(r'(?m)^(:.*|data: .*"error":\{.*)\n\n', "", body)
    assert (received.status, received.text.strip(), received.ending) == (200, without_comments.strip(), "end")
    tokens = received.last.tokens
    if provider_of(exchange) == "anthropic":
        assert tokens.input == last_count(
            body, "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
        )
        assert tokens.output == last_count(body, "output_tokens")
    else:
        assert tokens.input == last_count(body, "input_tokens", "prompt_tokens", "promptTokenCount")
        assert tokens.input + tokens.output == last_count(body, "total_tokens", "totalTokenCount")
    cached = ("cache_read_input_tokens", "cached_tokens", "num_cached_tokens", "cachedContentTokenCount")
    assert tokens.cached == last_count(body, *cached)


def test_the_providers_own_figure_comes_first():
    assert play(exchanges("openrouter-stream-reasoning")[0], "anthropic/claude-sonnet-4.5").last.cost_usd == 0.000669


@pytest.mark.parametrize("index", [0, 1])
def test_cache_reads_and_writes_have_their_own_list_prices(index):
    exchange = exchanges("anthropic-cached-usage")[index]
    independent = genai_prices.extract_usage(json.loads(exchange["body"]), provider_id="anthropic")
    cost = play(exchange, json.loads(exchange["body"])["model"]).last.cost_usd
    assert cost == pytest.approx(float(independent.calc_price().total_price))
