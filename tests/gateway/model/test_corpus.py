"""Thousands of real replies go through the gateway and Conch's engines, and each is read as its label says."""

import base64
import gzip
import json
import warnings

import httpx
import pytest

from conch.events import Stopped
from conch.history import UserMessage
from harness import Price
from harness.contract.exchange import Exchange
from harness.contract.outcomes import RULES
from harness.gateway.model.catalogue import NoCatalogue, listed_models
from harness.gateway.model.clouds import CLOUDS
from harness.gateway.model.money import Budget
from harness.gateway.model.providers import PROVIDERS
from harness.gateway.wires.streams import read_stored
from tests.gateway.cell import engine_of, gateway_for, relayed
from tests.gateway.wire import forwarder, run
from tests.recorded import FOLDER

CORPUS = FOLDER / "corpus"
pytestmark = pytest.mark.skipif(not CORPUS.is_dir(), reason="set CONCH_EVAL_RECORDINGS to the recorded replies' folder")
# Each file, with the provider that plays it.
FILES = {
    "anthropic": "anthropic",
    "azure": "compatible",
    "bedrock-claude": "anthropic",
    "compatible": "compatible",
    "deepseek": "deepseek",
    "gemini": "gemini",
    "mistral": "mistral",
    "openai-chat": "compatible",
    "openai-responses": "openai",
    "openrouter": "openrouter",
    "vertex-claude": "anthropic",
    "vertex-gemini": "gemini",
}
CLOUD_OF = {"azure": "azure", "bedrock-claude": "bedrock", "vertex-claude": "vertex", "vertex-gemini": "vertex"}


def upstream_for(provider, line):
    headers = {"content-type": line["content_type"], "retry-after": str(line.get("retry_after") or "")}

    def answer(request):
        if b"Say OK." in request.content:  # the probe meets an outage, and so shows nothing
            return httpx.Response(503)
        body = line["body"].encode() if "body" in line else base64.b64decode(line["body_base64"])
        return httpx.Response(line["status"], headers=headers, content=body)

    upstream = forwarder(provider, answer, price=Price(1, 1))
    if line["cloud"]:
        upstream.endpoint = CLOUDS[line["cloud"]].for_control(PROVIDERS[provider])
    return upstream


async def read_chat(provider, line, log):
    log.unlink(missing_ok=True)
    gateway = gateway_for(upstream_for(provider, line), Budget(1e9), log)
    try:
        reply = await engine_of(provider).complete("", [UserMessage("Hi")], [])
    except Stopped as stopped:
        cause = gateway.failure[1].outcome.cause if gateway.failure else stopped.cause
        return {"status": RULES["unreadable-reply" if cause == "provider-failed" else cause].status, "cause": cause}
    tokens = gateway.charges[-1].tokens
    # An agent's record is made from the stored reply, which must say what the engine heard.
    stored = Exchange.model_validate_json(log.read_bytes().splitlines()[-1])
    wire = PROVIDERS[provider].wire
    reading = read_stored(wire, stored.body)
    if [(call.id, call.name, parsed(call.arguments)) for call in reading.calls] != [
        (call.id, call.name, parsed(call.sent)) for call in reply.calls
    ]:
        return {"stored calls": reading.calls}
    if "".join(reply.said.split()) not in "".join(wire.said(reading, stored.request).split()):
        return {"stored words": reading.words}
    return {
        "text": reply.text.strip(),
        "calls": [{"name": call.name, "arguments": parsed(call.sent)} for call in reply.calls],
        "input_tokens": tokens.input,
        "output_tokens": tokens.output,
        "cached_tokens": tokens.cached,
    }


def parsed(arguments):
    try:
        return (json.loads(arguments or "{}") if isinstance(arguments, str) else arguments) or {}
    except ValueError:
        return arguments


async def read_listing(provider, line):
    upstream = upstream_for(provider, line)
    try:
        return {"ids": await listed_models(upstream.client, upstream.endpoint)}
    except NoCatalogue as refused:
        return {"status": RULES[refused.failure.cause].status if refused.failure else str(refused)}


def differences(want, got):
    if "ids" in want and set(want["ids"]) <= got.get("ids", set()):  # aliases are listed too
        return {}
    wanted = {name: value for name, value in want.items() if name != "why" and value is not None}
    if "text" in wanted:
        wanted["text"] = wanted["text"].strip()
    return {name: (value, got.get(name, got)) for name, value in wanted.items() if got.get(name) != value}


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_each_reply_is_read_as_its_label_says(name, tmp_path):
    with gzip.open(CORPUS / f"{name}.jsonl.gz", "rt", encoding="utf-8") as file:
        lines = [json.loads(line) | {"cloud": CLOUD_OF.get(name)} for line in file]

    async def read_all():
        wrong = {}
        for line in lines:
            path = line["path"].partition("?")[0]
            provider = "openai" if path.endswith("/responses") else FILES[name]
            if path.endswith("/models"):
                got = await read_listing(provider, line)
            else:
                got = await read_chat(provider, line, tmp_path / "log")
            if found := differences(line["want"], got):
                wrong[line["source"]] = found
        return wrong

    with relayed(), warnings.catch_warnings(action="ignore"):  # the SDKs warn of values that they do not know
        wrong = run(read_all())
    assert lines
    assert not wrong
