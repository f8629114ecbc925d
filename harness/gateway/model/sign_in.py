"""The ways to sign in to a provider. Each is a subclass of `Endpoint` with a line in `SIGN_INS`.

A provider's table in conch/providers.toml names its way in `sign_in`. A cloud's own is in clouds/.
"""

import re
from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import httpx

from harness.errors import UsageError
from harness.gateway.model.faults import ProviderFailure, classify
from harness.gateway.model.money import Tariff
from harness.gateway.model.providers import PROVIDERS, Provider
from harness.gateway.wires.shapes import Json
from harness.suite.model import Model, Price
from harness.variables import fill, references, without_references

E = TypeVar("E", bound="Endpoint")

_SECRET_LENGTH = 20  # a shorter header that is written out may be a word, which must stay in a model's answer


class MissingVariable(Exception):
    """Says that a row needs a variable that is not set, so that it cannot be run."""


@dataclass(frozen=True)
class Endpoint(httpx.Auth):
    """Says where a row's requests go, and signs each with an API key.

    Every request to a provider passes through `auth_flow` last, so a subclass can also route it or refresh a token.
    """

    provider: Provider
    url: str
    key: str = field(repr=False)  # empty when there is none
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # with names in lower case

    @classmethod
    def find(cls, provider: Provider, variables: Mapping[str, str]) -> Self:
        """Read the address and the credentials. Raises `UsageError`, which quotes neither, if one cannot be used."""
        key = variables.get(provider.key_variable, "").strip()
        if not re.fullmatch(r"[!-~]*", key):
            problem = "has a space, a line break or a non-ASCII character"
            raise UsageError(f"{provider.key_variable} {problem}. Paste it again.")
        return cls(provider, cls.address(provider, variables), key)

    @classmethod
    def address(cls, provider: Provider, variables: Mapping[str, str]) -> str:
        return variables.get(provider.url_variable, "").strip().rstrip("/") or provider.default_url

    @property
    def missing(self) -> str | None:
        return f"{self.provider.key_variable} is not set." if self.provider.key_variable and not self.key else None

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        if self.key:
            name = self.provider.wire.key_header
            request.headers[name] = f"Bearer {self.key}" if name == "authorization" else self.key
        request.headers.update(self.headers)  # a row's own may replace the key's
        if request.url.userinfo:
            yield from httpx.BasicAuth(request.url.username, request.url.password).auth_flow(request)
        else:
            yield request

    def tariff(self, model_id: str, price: Price | None) -> Tariff:
        return self.provider.tariff(model_id, price)

    def secrets_of(self, response: httpx.Response) -> list[str]:
        """Return the tokens and signatures that a reply may quote, which were not known when the run began."""
        return []

    def translated(self, response: httpx.Response) -> httpx.Response:
        """Return a reply as the format's own API would have framed it."""
        return response

    def error_in(self, event: Json) -> Json | None:
        """Return an error that the format itself would take for part of an answer."""
        return None

    def classify(self, status: int, headers: Mapping[str, str], body: str) -> ProviderFailure:
        return classify(status, headers, body, self.provider.key_variable)


class Ollama(Endpoint):
    """Takes no key, and an address from which the scheme, the host or the port may be left out."""

    @classmethod
    def find(cls, provider: Provider, variables: Mapping[str, str]) -> Self:
        return cls(provider, cls.address(provider, variables), "")

    @classmethod
    def address(cls, provider: Provider, variables: Mapping[str, str]) -> str:
        host = super().address(provider, variables).removesuffix("/v1")
        if "://" in host:
            return f"{host}/v1"
        host = "127.0.0.1" + host if host.startswith(":") else host
        return f"http://{host}/v1" if re.search(r":\d+$", host) else f"http://{host}:11434/v1"

    @property
    def missing(self) -> str | None:
        return None


SIGN_INS: dict[str, type[Endpoint]] = {"key": Endpoint, "ollama": Ollama}


def endpoint_for(row: Model, variables: Mapping[str, str]) -> Endpoint:
    """Return a row's endpoint. A row with its own server is sent the key that it names, never the provider's.

    Raises `MissingVariable`, and `UsageError` for a value that cannot be used.
    """
    provider = PROVIDERS[row.provider]
    if row.base_url:
        provider = replace(provider, key_variable=row.key_variable or "", url_variable=f"the base_url of {row.name}")
        variables = {**variables, provider.url_variable: row.base_url}
    endpoint = endpoint_of(provider, variables)
    headers = {}
    for name, variable in provider.header_variables.items():
        if not row.base_url and variables.get(variable, "").strip():
            headers[name] = _header_variable(variable, variables)
    return replace(endpoint, headers=headers | row_headers(row, variables))


def row_headers(row: Model, variables: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): _header_value(row, name, template, variables) for name, template in row.headers.items()}


def endpoint_of(provider: Provider, variables: Mapping[str, str]) -> Endpoint:
    return require_url(SIGN_INS[provider.sign_in].find(provider, variables))


def require_url(endpoint: E) -> E:
    provider = endpoint.provider
    try:
        parsed = httpx.URL(endpoint.url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65535:
        raise UsageError(f"{provider.url_variable} is not a URL. Write it as in {provider.default_url}")
    return endpoint


def real_keys(variables: Mapping[str, str], rows: Iterable[Model]) -> list[str]:
    """Return the value of every provider's key variable, and of those that the rows name."""
    names = [provider.key_variable for provider in PROVIDERS.values() if not provider.local]
    names += [row.key_variable for row in rows if row.key_variable]
    return [variables.get(name, "").strip() for name in names]


def provider_urls(variables: Mapping[str, str], rows: Iterable[Model]) -> list[str]:
    """Return every provider's own address, any that a variable gives it, and those that the rows name."""
    urls = [row.base_url for row in rows if row.base_url]
    for provider in PROVIDERS.values():
        if variables.get(provider.url_variable, "").strip():
            urls.append(SIGN_INS[provider.sign_in].address(provider, variables))
        # Any other default on this computer is only a guess at a port, which a user's own API may well have.
        if provider.local or provider.default_url.startswith("https:"):
            urls.append(provider.default_url)
    return urls


def header_secrets(variables: Mapping[str, str], rows: Iterable[Model]) -> list[str]:
    """Return what the rows' headers hold that may be a key: each variable's value, and any long word."""
    secrets = []
    for row in rows:
        for template in row.headers.values():
            secrets += [variables.get(found.name, "").strip() for found in references(template)]
            words = without_references(template).split()
            secrets += [word for word in words if len(word) >= _SECRET_LENGTH]
    return secrets


def _header_value(row: Model, name: str, template: str, variables: Mapping[str, str]) -> str:
    if "${" in without_references(template):
        raise UsageError(f"The header {name} of {row.name} has a malformed variable. Write it as in ${{MY_TOKEN}}.")
    for variable, default in references(template):
        if default is None and not variables.get(variable, "").strip():
            raise MissingVariable(f"{variable} is not set, and the header {name} needs it.")
    return fill(template, lambda variable: _header_variable(variable, variables)).strip()


def _header_variable(variable: str, variables: Mapping[str, str]) -> str:
    value = variables.get(variable, "").strip()
    if not re.fullmatch(r"[\t -~]*", value):
        raise UsageError(f"{variable} goes in a header, and has a line break or a non-ASCII character. Paste it again.")
    return value
