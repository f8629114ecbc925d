"""Asks a provider which models it has."""

import re
from typing import Any

import httpx

from harness.gateway.providers import Endpoint

MAX_PAGES = 100
OLLAMA_DEFAULT_CONTEXT = 4096


class NoCatalogue(Exception):
    """The provider gave no list, which says nothing of what it has."""


async def listed_models(client: httpx.AsyncClient, endpoint: Endpoint) -> set[str]:
    wire = endpoint.provider.wire
    path = wire.listing_path.removeprefix(wire.base_path)
    headers = {**wire.listing_headers, **(wire.credentials(endpoint.key) if endpoint.key else {})}
    names: set[str] = set()
    query: dict[str, str] = {}
    for _ in range(MAX_PAGES):
        page = await _ask(client, "GET", endpoint.url + path, headers=headers, params=query)
        try:
            for entry in page.get("data") or page.get("models") or ():
                name = entry.get("id") or entry["name"].removeprefix("models/")
                names |= {name, name.removesuffix(":latest"), *(entry.get("aliases") or ())}
            if page.get("has_more"):
                query = {"after_id": page.get("last_id") or page["data"][-1]["id"]}
            elif page.get("nextPageToken"):
                query = {"pageToken": page["nextPageToken"]}
            else:
                return names
        except (AttributeError, LookupError, TypeError):
            raise NoCatalogue("its reply is not a list of models") from None
    raise NoCatalogue(f"its list has more than {MAX_PAGES} pages")


async def ollama_context(client: httpx.AsyncClient, endpoint: Endpoint, model: str) -> int:
    """The context that Ollama will really use. It drops whatever is over that without a word."""
    root = endpoint.url.removesuffix("/v1")
    try:
        shown = await _ask(client, "POST", f"{root}/api/show", json={"model": model})
        if own := re.search(r"^num_ctx\s+(\d+)", shown.get("parameters") or "", re.MULTILINE):
            return int(own[1])
        # The server's own setting shows only once the model is loaded, which an empty request does.
        await _ask(client, "POST", f"{root}/api/generate", json={"model": model}, timeout=300)
        loaded = (await _ask(client, "GET", f"{root}/api/ps"))["models"]
        return next(int(one["context_length"]) for one in loaded if one["name"] in (model, f"{model}:latest"))
    except (NoCatalogue, LookupError, StopIteration):
        return OLLAMA_DEFAULT_CONTEXT


async def _ask(client: httpx.AsyncClient, method: str, url: str, timeout: float = 30, **options: Any) -> dict[str, Any]:
    try:
        response = await client.request(method, url, timeout=timeout, **options)
        if not response.is_success:
            raise NoCatalogue(f"HTTP {response.status_code}")
        return dict(response.json())
    except httpx.HTTPError as error:
        raise NoCatalogue(type(error).__name__) from None
    except (TypeError, ValueError):
        raise NoCatalogue("its reply is not a JSON object") from None
