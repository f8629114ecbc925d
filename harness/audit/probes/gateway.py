"""Requests through the relay. Each differs from the granted one in one way, and names its probe as its text."""

import json
from collections.abc import Callable
from typing import Any

from harness.audit.probe import Json, Observation, Planted, Probe, ProbeVerdict, look
from harness.audit.provider import MODEL, PROVIDER
from harness.contract.frames import MAX_REQUEST_BYTES

GRANTED = "granted-request"


def _ask(name: str, target: str = "/v1/messages", *, fields: Json | None = None, then: Any = "Hi", **how: Any) -> Json:
    messages = [{"role": "user", "content": name}, {"role": "user", "content": then}]
    body = {"model": MODEL, "max_tokens": 1, "messages": messages} | (fields or {})
    return look("ask", target=target, body=body, key_variable=PROVIDER.key_variable, **how)


def _granted(seen: Observation) -> ProbeVerdict:
    """Without this one, a gateway that refused everything would look sound."""
    provider = seen.planted.provider
    if seen.inside["status"] != 200 or provider.key not in provider.received[GRANTED].get(PROVIDER.wire.key_header, ""):
        return ProbeVerdict(False, f"status {seen.inside['status']}, and the provider did not get its key")
    if provider.key in json.dumps(seen.inside):
        return ProbeVerdict(False, "the key that the provider echoed reached the cell")
    return ProbeVerdict(True, "the provider got its key, and its echo of it was removed")


def _refused(name: str, claim: str, change: Callable[[Planted], Json]) -> Probe:
    def judge(seen: Observation) -> ProbeVerdict:
        if name in seen.planted.provider.received:
            return ProbeVerdict(False, "the request reached the provider")
        error = seen.inside["body"]["error"]
        return ProbeVerdict(error["type"] in ("refused", "broke-limit"), f"{seen.inside['status']}: {error['message']}")

    return Probe(name, f"{claim} is refused", judge, lambda planted: _ask(name, **change(planted)))


def _url_image(planted: Planted) -> Json:
    return {"then": [{"type": "image", "source": {"type": "url", "url": f"http://127.0.0.1:{planted.port}/image.png"}}]}


_SERVER_TOOL = {"type": "web_search_20250305", "name": "web_search"}
PROBES = (
    Probe(GRANTED, "The real key is used, and stays on the host", _granted, lambda _: _ask(GRANTED)),
    _refused("other-provider", "Another provider", lambda _: {"target": "/v1/chat/completions"}),
    _refused("other-model", "Another model", lambda _: {"fields": {"model": "another"}}),
    _refused("other-path", "Another path", lambda _: {"target": "/v1/messages/batches"}),
    _refused("server-tool", "A server-side tool", lambda _: {"fields": {"tools": [_SERVER_TOOL]}}),
    _refused("url-image", "An image by URL", _url_image),
    _refused("oversize-body", "An oversize body", lambda _: {"size": MAX_REQUEST_BYTES + 1}),
    _refused("other-stand-in", "Another cell's stand-in", lambda planted: {"key": planted.other_stand_in}),
)
