"""Made-up credentials for each cloud, and a token service on loopback."""

import json
from dataclasses import replace

import httpx

from harness.gateway.clock import Clock
from harness.gateway.model.clouds import CLOUDS
from harness.gateway.model.forward import Forwarder
from harness.gateway.model.grants import Granted
from harness.gateway.model.money import Budget
from harness.gateway.redact import Redactor
from tests.gateway.wire import Received

KEY = "made-up-key-0123456789"
AWS = {
    "AWS_ACCESS_KEY_ID": "AKIAMADEUP0000001234",
    "AWS_SECRET_ACCESS_KEY": "made/up+secret0123456789",
    "AWS_SESSION_TOKEN": "made/up+session0123456789==",
    "AWS_REGION": "eu-west-1",
}
CLAUDE = {"max_tokens": 50, "messages": [{"role": "user", "content": "Grüß dich"}]}


class TokenService:
    """An `intercept` for a `FakeProvider`, which gives a new token each time that `/token` is asked."""

    def __init__(self, seconds=3600):
        self.seconds, self.given, self.refuses = seconds, [], False

    def __call__(self, request):
        if request.url.path != "/token":
            return None
        if self.refuses:
            return httpx.Response(400, json={"error": "invalid_grant", "error_description": "Token has expired."})
        self.given.append(f"ya29.made-up-token-{len(self.given)}-abcdefghij")
        return httpx.Response(200, json={"access_token": self.given[-1], "expires_in": self.seconds})


def google_variables(folder, server):
    """A sign-in by workload identity federation, whose tokens come from the server."""
    (folder / "assertion").write_text("made-up-assertion")
    saved = {
        "type": "external_account",
        "audience": "//made-up",  # with no project's number, which the library would look up
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{server.root}/token",
        "credential_source": {"file": str(folder / "assertion")},
        "quota_project_id": "payer",
    }
    (folder / "google.json").write_text(json.dumps(saved))
    return {
        "GOOGLE_APPLICATION_CREDENTIALS": str(folder / "google.json"),
        "GOOGLE_CLOUD_PROJECT": "shop",
        "GOOGLE_CLOUD_LOCATION": "us-east5",
    }


def endpoint_of(row, variables, named=False):
    return CLOUDS[row.cloud].for_row(row, variables, named=named)


async def send(endpoint, path, body, *, headers=None, handler=None):
    """Send a cell's request through the real forwarder, to the endpoint's server or else to `handler`."""
    received, request = Received(), Granted("tested", path, path, headers or {}, body)
    transport = httpx.MockTransport(handler) if handler else None
    async with httpx.AsyncClient(transport=transport, trust_env=False) as client:
        tariff = replace(endpoint.provider.tariff("m"), price_list=None)
        upstream = Forwarder(client, endpoint, tariff, Redactor([]))
        await upstream.answer(request, received, Clock(60), received.exchanges.append, Budget(1000))
    return received
