"""The providers, and how the environment says where each is and what its key is."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import httpx

from harness.errors import UsageError
from harness.gateway.wires.anthropic import ANTHROPIC
from harness.gateway.wires.chat import CHAT
from harness.gateway.wires.gemini import GEMINI
from harness.gateway.wires.programs import CLAUDE_CODE, CODEX
from harness.gateway.wires.responses import RESPONSES
from harness.gateway.wires.wire import Wire
from harness.suite.model import Model


@dataclass(frozen=True)
class Provider:
    wire: Wire
    key_variable: str
    url_variable: str
    default_url: str
    price_list: str | None  # its name in genai-prices; `None` for a local server, which is free and takes no key
    program: str | None = None  # the image stage that its cells need
    control_model: str | None = None  # the id that a control takes, where the program must recognise it

    @property
    def local(self) -> bool:
        return self.price_list is None


PROVIDERS = {
    "anthropic": Provider(
        ANTHROPIC, "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "https://api.anthropic.com", "anthropic"
    ),
    "openai": Provider(RESPONSES, "OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com/v1", "openai"),
    "gemini": Provider(
        GEMINI, "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com", "google"
    ),
    "deepseek": Provider(CHAT, "DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL", "https://api.deepseek.com", "deepseek"),
    "mistral": Provider(CHAT, "MISTRAL_API_KEY", "MISTRAL_BASE_URL", "https://api.mistral.ai/v1", "mistral"),
    "openrouter": Provider(
        CHAT, "OPENROUTER_API_KEY", "OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1", "openrouter"
    ),
    "ollama": Provider(CHAT, "OLLAMA_API_KEY", "OLLAMA_HOST", "http://127.0.0.1:11434", None),
    # Any other Chat Completions server. Its row gives the URL; these variables are only what a cell is given.
    "compatible": Provider(CHAT, "OPENAI_API_KEY", "OPENAI_BASE_URL", "http://127.0.0.1:8000/v1", "none"),
}
# A program reaches its maker's API, with the same key.
PROVIDERS |= {
    "claude-code": replace(
        PROVIDERS["anthropic"], wire=CLAUDE_CODE, program="claude-code", control_model="claude-sonnet-5-5"
    ),
    "codex": replace(PROVIDERS["openai"], wire=CODEX, program="codex", control_model="gpt-6.1-sol"),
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
