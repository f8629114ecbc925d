"""The providers, and how the environment says where each is and what its key is."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import httpx

from harness.errors import UsageError
from harness.gateway.money import Tariff
from harness.gateway.wires.anthropic import ANTHROPIC
from harness.gateway.wires.chat import CHAT
from harness.gateway.wires.gemini import GEMINI
from harness.gateway.wires.programs import CLAUDE_CODE, CODEX
from harness.gateway.wires.responses import RESPONSES
from harness.gateway.wires.wire import Wire
from harness.suite.model import PROVIDER_TABLES, Model, Price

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
    """A table of conch/providers.toml, less its dialect."""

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
        """What follows the server's root in `url_variable`, by its own ecosystem's convention."""
        return "" if self.local else self.wire.base_path

    def tariff(self, model_id: str, price: Price | None = None) -> Tariff:
        return Tariff(model_id, None if self.local else self.price_list, price)


PROVIDERS = {
    name: Provider(_WIRES[table["wire"]], **{key: table[key] for key in table.keys() - {"wire", "dialect"}})
    for name, table in PROVIDER_TABLES.items()
}


@dataclass(frozen=True)
class Endpoint:
    provider: Provider
    url: str
    key: str = field(repr=False)  # empty when there is none


def endpoint_for(row: Model, environment: Mapping[str, str]) -> Endpoint:
    """A row's own server is sent the key that the row names, and never the provider's."""
    provider = PROVIDERS[row.provider]
    if not row.base_url:
        return endpoint_of(provider, environment)
    own = replace(provider, key_variable=row.key_variable or "", url_variable=f"the base_url of {row.name}")
    return endpoint_of(own, {**environment, own.url_variable: row.base_url})


def endpoint_of(provider: Provider, environment: Mapping[str, str]) -> Endpoint:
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
    variables = [provider.key_variable for provider in PROVIDERS.values() if not provider.local]
    return [environment.get(name or "", "").strip() for name in (*variables, *(row.key_variable for row in rows))]


def _ollama_root(host: str) -> str:
    """Ollama's own convention lets the scheme, the host or the port be left out."""
    host = host.removesuffix("/v1")
    if "://" in host:
        return host
    host = "127.0.0.1" + host if host.startswith(":") else host
    return f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:11434"
