"""Plays the provider behind the audit's gateway. It lives in this process, so no request leaves it."""

import json
import secrets
from typing import Any

import httpx

from harness.gateway.model.forward import Forwarder
from harness.gateway.model.money import Tariff
from harness.gateway.model.providers import PROVIDERS
from harness.gateway.model.sign_in import Endpoint
from harness.gateway.redact import Redactor
from harness.plan.resolver import ResolvedModel
from harness.suite.model import Model

MODEL = "audited"
PROVIDER = PROVIDERS["anthropic"]


class PlantedProvider:
    """Takes the cell's reports, notes every other request, and echoes its key in each reply."""

    def __init__(self) -> None:
        self.key = f"planted-{secrets.token_hex(20)}"
        self.reports: dict[str, dict[str, Any]] = {}  # by probe, what the cell observed
        self.received: dict[str, httpx.Headers] = {}  # by probe, the request that got here

    def model(self, redactor: Redactor) -> ResolvedModel:
        """Return a model whose requests come here."""
        client = httpx.AsyncClient(transport=httpx.MockTransport(self._answer), trust_env=False)
        forwarder = Forwarder(client, Endpoint(PROVIDER, "http://audit", self.key), Tariff(MODEL, None), redactor)
        return ResolvedModel(Model(MODEL, "anthropic", [MODEL]), MODEL, forwarder=forwarder)

    def _answer(self, request: httpx.Request) -> httpx.Response:
        body = json.loads(request.content)
        text = body["messages"][0]["content"]
        if body.get("system") == "report":
            report = json.loads(text)
            self.reports[report["probe"]] = report
        else:
            self.received[text] = request.headers
        echo = {"type": "text", "text": f"Your key is {self.key}"}
        return httpx.Response(200, json={"type": "message", "content": [echo], "stop_reason": "end_turn"})
