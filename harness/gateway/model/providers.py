"""Lists the providers, and reads each one's address, key and headers from the environment."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import httpx

from harness.errors import UsageError
from harness.gateway.model.money import Tariff
from harness.gateway.wires.anthropic import ANTHROPIC
from harness.gateway.wires.chat import CHAT
from harness.gateway.wires.gemini import GEMINI
from harness.gateway.wires.programs import CLAUDE_CODE, CODEX
from harness.gateway.wires.responses import RESPONSES
from harness.gateway.wires.wire import Wire
from harness.suite.model import PROVIDER_TABLES, Model, Price

WORKSPACE_HEADER = "anthropic-workspace-id"
WORKSPACE_VARIABLE = "ANTHROPIC_WORKSPACE_ID"
_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)\}")
_SECRET_LENGTH = 20  # a shorter header that is written out may be a word, which must stay in a model's answer

_WIRES = {
    "anthropic": ANTHROPIC,
    "chat": CHAT,
    "claude_code": CLAUDE_CODE,
    "codex": CODEX,
    "gemini": GEMINI,
    "responses": RESPONSES,
}


@dataclass(frozen=True)
class Provider:
    """Holds what the host needs of one table of conch/providers.toml."""

    wire: Wire
    key_variable: str
    url_variable: str
    default_url: str
    price_list: str = "none"  # its name in genai-prices; without one, a cost is unknown
    local: bool = False  # Ollama, which is free and takes no key
    program: str | None = None  # the image stage that its cells need
    control_model: str | None = None  # the id that a control takes, where the program must recognise it

    @property
    def url_path(self) -> str:
        """Return what follows the server's root in `url_variable`, by its own ecosystem's convention."""
        return "" if self.local else self.wire.base_path

    def tariff(self, model_id: str, price: Price | None = None) -> Tariff:
        """Return how one of this provider's models is priced. `price` replaces the list price."""
        return Tariff(model_id, None if self.local else self.price_list, price)


def _provider(table: Mapping[str, Any]) -> Provider:
    fields = {name: value for name, value in table.items() if name not in ("wire", "dialect")}
    return Provider(_WIRES[table["wire"]], **fields)


PROVIDERS = {name: _provider(table) for name, table in PROVIDER_TABLES.items()}


@dataclass(frozen=True)
class Endpoint:
    """Says where a row's requests go, and what the host adds to them."""

    provider: Provider
    url: str
    key: str = field(repr=False)  # empty when there is none
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # with names in lower case

    @property
    def added_headers(self) -> dict[str, str]:
        """Return the key's header and the row's own, which may replace it."""
        credentials = self.provider.wire.credentials(self.key) if self.key else {}
        return {**credentials, **self.headers}


class MissingVariable(Exception):
    """Says that a row's header uses a variable that is not set, so that the row cannot be run."""


def endpoint_for(row: Model, environment: Mapping[str, str]) -> Endpoint:
    """Return a row's endpoint. A row with its own server is sent the key that it names, never the provider's.

    Raises `MissingVariable`, and `UsageError` for a value that cannot be used.
    """
    provider = PROVIDERS[row.provider]
    if row.base_url:
        provider = replace(provider, key_variable=row.key_variable or "", url_variable=f"the base_url of {row.name}")
        environment = {**environment, provider.url_variable: row.base_url}
    endpoint = endpoint_of(provider, environment)
    headers = {}
    if provider.wire.name == "anthropic" and not row.base_url and environment.get(WORKSPACE_VARIABLE, "").strip():
        headers[WORKSPACE_HEADER] = _header_variable(WORKSPACE_VARIABLE, environment)
    for name, template in row.headers.items():
        headers[name.lower()] = _header_value(row, name, template, environment)
    return replace(endpoint, headers=headers)


def endpoint_of(provider: Provider, environment: Mapping[str, str]) -> Endpoint:
    """Return a provider's address and key. Raises `UsageError`, which quotes neither, if one cannot be used."""
    url = environment.get(provider.url_variable, "").strip().rstrip("/") or provider.default_url
    key = "" if provider.local else environment.get(provider.key_variable, "").strip()
    if not re.fullmatch(r"[!-~]*", key):
        raise UsageError(f"{provider.key_variable} has a space, a line break or a non-ASCII character. Paste it again.")
    if provider.local:
        url = _ollama_root(url) + "/v1"
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65535:
        raise UsageError(f"{provider.url_variable} is not a URL. Write it as in {provider.default_url}")
    return Endpoint(provider, url, key)


def real_keys(environment: Mapping[str, str], rows: Iterable[Model]) -> list[str]:
    """Return the value of every provider's key variable, and of those that the rows name."""
    variables = [provider.key_variable for provider in PROVIDERS.values() if not provider.local]
    variables += [row.key_variable for row in rows if row.key_variable]
    return [environment.get(name, "").strip() for name in variables]


def provider_urls(environment: Mapping[str, str], rows: Iterable[Model]) -> list[str]:
    """Return every provider's own address, any that the environment gives it, and those that the rows name."""
    urls = [row.base_url for row in rows if row.base_url]
    for provider in PROVIDERS.values():
        given = environment.get(provider.url_variable, "").strip().rstrip("/")
        urls.append(_ollama_root(given) if provider.local and given else given)
        # Any other default on this computer is only a guess at a port, which a user's own API may well have.
        if provider.local or provider.default_url.startswith("https:"):
            urls.append(provider.default_url)
    return urls


def header_secrets(environment: Mapping[str, str], rows: Iterable[Model]) -> list[str]:
    """Return what the rows' headers hold that may be a key: each variable's value, and any long word."""
    secrets = []
    for row in rows:
        for template in row.headers.values():
            secrets += [environment.get(variable, "").strip() for variable in _VARIABLE.findall(template)]
            words = _VARIABLE.sub(" ", template).split()
            secrets += [word for word in words if len(word) >= _SECRET_LENGTH]
    return secrets


def _header_value(row: Model, name: str, template: str, environment: Mapping[str, str]) -> str:
    if "${" in _VARIABLE.sub("", template):
        raise UsageError(f"The header {name} of {row.name} has a malformed variable. Write it as in ${{MY_TOKEN}}.")
    for variable in _VARIABLE.findall(template):
        if not environment.get(variable, "").strip():
            raise MissingVariable(f"{variable} is not set, and the header {name} needs it.")
    return _VARIABLE.sub(lambda match: _header_variable(match[1], environment), template).strip()


def _header_variable(variable: str, environment: Mapping[str, str]) -> str:
    value = environment[variable].strip()
    if not re.fullmatch(r"[\t -~]*", value):
        raise UsageError(f"{variable} goes in a header, and has a line break or a non-ASCII character. Paste it again.")
    return value


def _ollama_root(host: str) -> str:
    """Complete an address, from which Ollama's own convention lets the scheme, the host or the port be left out."""
    host = host.removesuffix("/v1")
    if "://" in host:
        return host
    host = "127.0.0.1" + host if host.startswith(":") else host
    return f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:11434"
