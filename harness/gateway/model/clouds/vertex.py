"""Reaches Claude and Gemini on Google's Vertex AI."""

import json
import re
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self
from urllib.parse import quote

import httpx

from harness.gateway.model.clouds.cloud import Cloud, Handler, Setup, makers_request, move_version
from harness.gateway.model.clouds.credentials import Credentials, Token, extra
from harness.gateway.model.clouds.faults import FILTERED
from harness.gateway.model.money import Tariff
from harness.gateway.model.providers import Provider
from harness.gateway.model.sign_in import MissingVariable
from harness.gateway.wires.controls import RejectedRequest, require
from harness.gateway.wires.shapes import Json
from harness.gateway.wires.usage import value_at
from harness.gateway.wires.wire import objects
from harness.suite.model import Price
from harness.text import one_line

_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_SECRET_FIELDS = ("private_key", "refresh_token", "client_secret", "credential_source.headers.Authorization")
# Gemini's SDK reads the first of each pair, and Claude's the second.
_PROJECTS = ("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
_LOCATIONS = ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION")
# The price list has the global endpoint's prices. Claude costs a tenth more at any other, from 4.5 on.
_REGIONAL_PREMIUM = 1.1
_BEFORE_PREMIUM = re.compile(r"claude-(3|(opus|sonnet)-4(-1)?(@|-\d{8}|$))")
_ROUTE = re.compile(r"/(v1|v1beta1)(?:/projects/[^/]+/locations/[^/]+)?/publishers/(\w+)/models/([^/]+):(\w+)")


class GoogleCredentials(Credentials):
    """The file that the variable names, or else Google's default credentials."""

    def __init__(self, setup: Setup) -> None:
        path = setup.first(_FILE)
        if not path:
            setup.require_named(_FILE)
        with extra("vertex", "google-auth"):
            import google.auth
            from google.auth import exceptions
            from google.auth.transport.requests import Request
        self.passing_errors = (exceptions.TransportError,)
        self._transport = Request()
        library: Any = google.auth  # which has no types
        try:
            with warnings.catch_warnings(action="ignore"):  # that a file may be a stranger's; this is the user's own
                found = library.load_credentials_from_file(path, _SCOPES) if path else library.default(_SCOPES)
        except (exceptions.GoogleAuthError, OSError, ValueError, AttributeError) as error:
            fix = f"Run `gcloud auth application-default login`, or set {_FILE}."
            raise MissingVariable(f"Google gave no credentials ({one_line(str(error))}). {fix}") from None
        self._found, self.project = found
        self.quota_project = setup.word("GOOGLE_CLOUD_QUOTA_PROJECT") or self._found.quota_project_id
        account = getattr(self._found, "service_account_email", None) or getattr(self._found, "account", None)
        identity = f"the Google account {account}" if account else f"the Google sign-in in {path or 'gcloud'}"
        super().__init__(identity, *(_secrets_in(Path(path)) if path else ()))

    def fetch(self, *, renew: bool) -> Token:
        if renew or not self._found.valid:
            self._found.refresh(self._transport)
        return (self._found.token,)


def _secrets_in(path: Path) -> list[str]:
    """Return a credentials file's secrets, so that a suite cannot take a copy of it into a cell."""
    saved = json.loads(path.read_bytes())
    # A private key's last full line is its own, and is spelt alike in JSON and in PEM.
    return [max(reversed(str(value_at(saved, name) or "-").split()), key=len) for name in _SECRET_FIELDS]


@dataclass(frozen=True, kw_only=True)
class Vertex(Cloud):
    project: str = ""  # empty with an API key, which stands for one
    version: str = ""  # the start of the path, unless `url` has it

    price_list = "google"
    address_variables = "GOOGLE_CLOUD_LOCATION, CLOUD_ML_REGION or the base URL's variable"
    sign_in_variables = (_FILE, "CLOUDSDK_AUTH_ACCESS_TOKEN", "GOOGLE_OAUTH_ACCESS_TOKEN", "GOOGLE_CREDENTIALS")
    fixes: ClassVar = {
        "account-fault": "This identity may not use the model; enable the Vertex AI API and the model in Model Garden, "
        "and grant roles/aiplatform.user",
        "unknown-model": "Vertex does not serve this id to the project in {region}; enable it in Model Garden, and "
        "check the region in GOOGLE_CLOUD_LOCATION or CLOUD_ML_REGION",
        "rate-limit": "Vertex's throttling did not lift; use --resume later, or raise the model's quota in {region}",
    }

    @classmethod
    def locate(cls, provider: Provider, setup: Setup) -> Self:
        is_claude = provider.wire.name == "anthropic"
        order = -1 if is_claude else 1
        project, region = setup.word(*_PROJECTS[::order]), setup.word(*_LOCATIONS[::order])
        url, version = setup.row.base_url or "", _version(provider)
        if not url:
            url = setup.first("ANTHROPIC_VERTEX_BASE_URL" if is_claude else "GOOGLE_VERTEX_BASE_URL")
            version = "" if url and is_claude else version  # that variable has it
        url = re.sub(r"(/v1(beta1)?)?/*$", "", url) if version else url.rstrip("/")
        # As in Google's SDK, a project or a location wins over a key that may be for the Gemini API.
        takes_key = not is_claude and (setup.row.key_variable or not setup.first(_PROJECTS[0], _LOCATIONS[0]))
        if takes_key and (key := setup.key("GOOGLE_API_KEY", "GEMINI_API_KEY")):
            return cls(provider, url or _host("global"), "", credentials=key, region="global", version=version)

        if addressed := re.search(r"//(?:([a-z0-9-]+)-aiplatform|aiplatform\.(\w+)\.rep)\.googleapis\.com", url):
            region = addressed[1] or addressed[2]
        if is_claude and not region:
            raise MissingVariable("CLOUD_ML_REGION is not set. Set it to a region, or to global.")
        credentials = setup.key() or GoogleCredentials(setup)
        if isinstance(credentials, GoogleCredentials):
            project = project or credentials.project
        if not project:
            raise MissingVariable(f"{_PROJECTS[is_claude]} is not set.")
        region = region or "global"
        url = url or _host(region)
        return cls(provider, url, "", credentials=credentials, region=region, project=project, version=version)

    @classmethod
    def for_control(cls, provider: Provider) -> Self:
        return replace(super().for_control(provider), project="control", version=_version(provider))

    @property
    def identity(self) -> str:
        return super().identity + (f", for the project {self.project}" if self.project else "")

    def tariff(self, model_id: str, price: Price | None) -> Tariff:
        costs_more = self.region != "global" and "claude" in model_id and not _BEFORE_PREMIUM.match(model_id)
        return replace(super().tariff(model_id, price), premium=_REGIONAL_PREMIUM if costs_more else 1)

    def route(self, target: str, headers: httpx.Headers, body: Json) -> str:
        start = self.version + (f"/projects/{self.project}/locations/{self.region}" if self.project else "")
        if self.provider.wire.name == "gemini":
            return f"{start}/publishers/google{target.removeprefix('/v1beta')}"
        move_version(headers, body)
        action = "streamRawPredict" if body.get("stream") else "rawPredict"
        return f"{start}/publishers/anthropic/models/{quote(body.pop('model'), safe='@')}:{action}"

    def sign(self, request: httpx.Request, token: Token) -> None:
        if not self.project:
            request.headers["x-goog-api-key"] = token[0]
            return
        super().sign(request, token)
        is_gemini = self.provider.wire.name == "gemini"
        if is_gemini and isinstance(self.credentials, GoogleCredentials) and self.credentials.quota_project:
            request.headers["x-goog-user-project"] = self.credentials.quota_project

    def error_in(self, event: Json) -> Json | None:
        for part in objects([event.get("promptFeedback"), *objects(event.get("candidates"))]):
            if "MODEL_ARMOR" in (part.get("blockReason"), part.get("finishReason")):
                said = part.get("blockReasonMessage") or part.get("finishMessage") or ""
                return {"code": FILTERED, "message": f"Model Armor blocked it. {said}"}
        return None

    @staticmethod
    def serve(request: httpx.Request, control: Handler) -> httpx.Response:
        route = _ROUTE.fullmatch(request.url.path)
        if route is None:
            raise RejectedRequest("The requested URL was not found on this server.", 404)
        _, publisher, model, action = route.groups()
        body = json.loads(request.content)
        require({"authorization", "x-goog-api-key"} & set(request.headers), "Request is missing a credential.", 401)
        if publisher == "google":
            require(action in ("generateContent", "streamGenerateContent"), f"Unknown method {action}.", 404)
            return control(makers_request(f"/v1beta/models/{model}:{action}", body))
        require(action == ("streamRawPredict" if body.get("stream") else "rawPredict"), f"Wrong method {action}.", 404)
        require(body.pop("anthropic_version", None), "anthropic_version: Field required")
        require("model" not in body, "model: Extra inputs are not permitted")
        return control(makers_request("/v1/messages", body | {"model": model}))


def _version(provider: Provider) -> str:
    return "/v1" if provider.wire.name == "anthropic" else "/v1beta1"


def _host(region: str) -> str:
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return "https://aiplatform.googleapis.com" if region == "global" else f"https://{region}-aiplatform.googleapis.com"
