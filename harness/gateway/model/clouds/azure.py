"""Reaches OpenAI's models on Azure, where a model's id is the name of its deployment."""

import base64
import json
import logging
import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self
from urllib.parse import quote

import httpx

from harness.gateway.model.clouds.cloud import Cloud, Handler, Setup
from harness.gateway.model.clouds.credentials import Credentials, Key, Token, extra
from harness.gateway.model.money import Tariff
from harness.gateway.model.providers import Provider
from harness.gateway.model.sign_in import MissingVariable
from harness.gateway.wires.controls import require
from harness.gateway.wires.shapes import Json
from harness.suite.model import Price
from harness.text import one_line

if TYPE_CHECKING:
    from azure.core.credentials import TokenCredential

_KEY, _TOKEN = "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"
_SCOPE = "https://cognitiveservices.azure.com/.default"
_RENEW_SECONDS = 300  # before a token expires


class EntraCredentials(Credentials):
    """The service principal in the variables, or else whatever azure-identity's chain finds."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._tenant, self._client = setup.first("AZURE_TENANT_ID"), setup.first("AZURE_CLIENT_ID")
        self._secret, self._token_file = setup.first("AZURE_CLIENT_SECRET"), setup.first("AZURE_FEDERATED_TOKEN_FILE")
        self._is_given = bool(self._tenant and self._client and (self._secret or self._token_file))
        if not self._is_given:
            setup.require_named(_KEY)
        with extra("azure", "azure-identity"):
            import azure.identity  # noqa: F401
            from azure.core import exceptions
        logging.getLogger("azure.identity").setLevel(logging.ERROR)  # it also logs each error that it raises
        self.passing_errors = (exceptions.ServiceRequestError, exceptions.ServiceResponseError)
        self._value, self._expires = "", 0
        identity = f"the Entra application {self._client}"
        if not self._is_given:  # only a token shows whether the chain finds anyone
            try:
                identity = _holder_of(self.fetch(renew=True)[0])
            except (exceptions.AzureError, ValueError) as error:
                fix = f"Run `az login`, or set {_KEY}."
                raise MissingVariable(f"Azure gave no credentials ({one_line(str(error))}). {fix}") from None
        super().__init__(identity, self._secret)

    def fetch(self, *, renew: bool) -> Token:
        if renew or time.time() > self._expires - _RENEW_SECONDS:
            self._value, self._expires = self._credential().get_token(_SCOPE)
        return (self._value,)

    def _credential(self) -> "TokenCredential":
        """Make a new one each time, since an old one would give the token that it has cached."""
        from azure import identity

        if not self._is_given:
            return identity.DefaultAzureCredential()
        authority = self._setup.first("AZURE_AUTHORITY_HOST") or None
        # A private authority is not known to the public one, which may not be reachable either.
        options = {"authority": authority, "disable_instance_discovery": bool(authority)}
        if self._secret:
            return identity.ClientSecretCredential(self._tenant, self._client, self._secret, **options)
        return identity.WorkloadIdentityCredential(
            tenant_id=self._tenant, client_id=self._client, token_file_path=self._token_file, **options
        )


def _holder_of(token: str) -> str:
    with suppress(LookupError, ValueError):
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return f"the Entra identity {claims.get('upn') or claims.get('unique_name') or claims['appid']}"
    return "the default Entra identity"


@dataclass(frozen=True, kw_only=True)
class Azure(Cloud):
    api_version: str = ""  # without one, requests take the route `v1`

    price_list = "azure"
    address_variables = "AZURE_OPENAI_ENDPOINT"
    sign_in_variables = (
        "AZURE_CLIENT_SECRET",
        "AZURE_CLIENT_CERTIFICATE_PASSWORD",
        "AZURE_PASSWORD",
        "AZURE_FEDERATED_TOKEN_FILE",
    )
    fixes: ClassVar = {
        "account-fault": "This identity may not use the resource; give it the role Cognitive Services OpenAI User, "
        "and check the resource's network rules",
        "unknown-model": "The resource has no such deployment or route; deploy the model, give the deployment's name "
        "as the id, and check that AZURE_OPENAI_ENDPOINT is the resource in that region",
        "rate-limit": "Azure's throttling did not lift; use --resume later, or raise the deployment's quota",
    }

    @classmethod
    def locate(cls, provider: Provider, setup: Setup) -> Self:
        url = setup.row.base_url or setup.first("AZURE_OPENAI_ENDPOINT")
        if not url:
            raise MissingVariable("AZURE_OPENAI_ENDPOINT is not set.")
        # The portal shows the address with a route after it.
        url = re.sub(r"(?<!/)(/openai(/(v1|deployments|responses)\b.*)?)?/*$", "", url)
        provider = replace(provider, default_url="https://RESOURCE.openai.azure.com")
        credentials = setup.key(_TOKEN, _KEY) or EntraCredentials(setup)
        return cls(provider, url, "", credentials=credentials, api_version=setup.first("OPENAI_API_VERSION"))

    def tariff(self, model_id: str, price: Price | None) -> Tariff:
        return replace(super().tariff(model_id, price), by_reply=True)

    def route(self, target: str, headers: httpx.Headers, body: Json) -> str:
        if not self.api_version:
            return f"/openai/v1{target}"
        deployment = "" if target == "/responses" else f"/deployments/{quote(body['model'], safe='')}"
        return f"/openai{deployment}{target}?api-version={quote(self.api_version, safe='')}"

    def sign(self, request: httpx.Request, token: Token) -> None:
        if self.api_version and isinstance(self.credentials, Key) and self.credentials.variable != _TOKEN:
            request.headers["api-key"] = token[0]
        else:
            super().sign(request, token)

    @staticmethod
    def serve(request: httpx.Request, control: Handler) -> httpx.Response:
        route = r"/openai/(v1/|deployments/[^/]+/)?(responses|chat/completions)"
        require(re.fullmatch(route, request.url.path), "Resource not found", 404)
        require("/v1/" in request.url.path or "api-version" in request.url.params, "Resource not found", 404)
        require({"authorization", "api-key"} & set(request.headers), "Access denied.", 401)
        return control(request)
