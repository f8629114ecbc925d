"""Asks a provider which models it has, and Ollama how much context it gives one."""

import re
from typing import Any

import httpx

from harness.gateway.model.faults import ProviderFailure, classify
from harness.gateway.model.sign_in import Endpoint
from harness.gateway.redact import Redactor

MAX_PAGES = 100
OLLAMA_DEFAULT_CONTEXT = 4096


class NoCatalogue(Exception):
    """The provider gave no list of models. `failure` is what its error means, if it sent one."""

    def __init__(self, message: str, failure: ProviderFailure | None = None) -> None:
        super().__init__(message)
        self.failure = failure

    @property
    def account_fault(self) -> str | None:
        if self.failure and self.failure.cause in ("bad-key", "no-credit", "account-fault", "signed-out"):
            return self.failure.reason
        return None


async def listed_models(client: httpx.AsyncClient, endpoint: Endpoint) -> set[str]:
    """Return the id and the aliases of every model, from every page of the list. Raises `NoCatalogue`."""
    if endpoint.provider.key_path:
        try:
            await _ask(client, endpoint, "GET", endpoint.url + endpoint.provider.key_path)
        except NoCatalogue as error:
            if error.account_fault:  # a proxy may lack the path
                raise
    wire = endpoint.provider.wire
    url = endpoint.url + wire.listing_path.removeprefix(wire.base_path)
    names: set[str] = set()
    query: dict[str, str] = {}
    for _ in range(MAX_PAGES):
        page = await _ask(client, endpoint, "GET", url, params=query)
        try:
            on_page, next_query = wire.read_listing(page)
        except (AttributeError, LookupError, TypeError):
            raise NoCatalogue("its reply is not a list of models") from None
        names |= on_page
        if next_query is None:
            return names
        query = next_query
    raise NoCatalogue(f"its list has more than {MAX_PAGES} pages")


async def ollama_context(client: httpx.AsyncClient, endpoint: Endpoint, model: str) -> int:
    """Return the context that Ollama will really use. It silently drops whatever is over that."""
    root = endpoint.url.removesuffix("/v1")
    try:
        shown = await _ask(client, endpoint, "POST", f"{root}/api/show", json={"model": model})
        own_setting = re.search(r"^num_ctx\s+(\d+)", shown.get("parameters") or "", re.MULTILINE)
        if own_setting:
            return int(own_setting[1])
        # The server's own setting shows only once the model is loaded, which an empty request does.
        await _ask(client, endpoint, "POST", f"{root}/api/generate", json={"model": model}, timeout=300)
        running = await _ask(client, endpoint, "GET", f"{root}/api/ps")
        for loaded in running["models"]:
            if loaded["name"] in (model, f"{model}:latest"):
                return int(loaded["context_length"])
    except (NoCatalogue, LookupError):
        pass
    return OLLAMA_DEFAULT_CONTEXT


async def _ask(
    client: httpx.AsyncClient, endpoint: Endpoint, method: str, url: str, timeout: float = 30, **options: Any
) -> dict[str, Any]:
    headers = endpoint.provider.wire.listing_headers
    try:
        response = await client.request(method, url, headers=headers, auth=endpoint, timeout=timeout, **options)
    except httpx.HTTPError as error:
        raise NoCatalogue(type(error).__name__) from None
    if not response.is_success:
        secrets = [endpoint.key]
        for value in endpoint.headers.values():
            secrets += [value, *value.split()]
        body = Redactor(secrets).document(response.text)
        failure = classify(response.status_code, response.headers, body, endpoint.provider.key_variable)
        raise NoCatalogue(failure.message, failure)
    try:
        return dict(response.json())
    except (TypeError, ValueError):
        raise NoCatalogue("its reply is not a JSON object") from None
