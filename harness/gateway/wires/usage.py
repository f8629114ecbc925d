"""Reads token counts and costs from a provider's usage fields, however oddly a server fills them.

What is missing is estimated, so that the budget holds without it.
"""

import json
import math
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

MAX_TOKENS = 100_000_000  # far above any model's context, so a higher figure is not a count
# English has about four characters in a token, and JSON and code have fewer. Too high is the safer way to be wrong.
BYTES_PER_TOKEN = 3
IMAGE_TOKENS = 1600
LONG_REPLY_TOKENS = 32_000  # assumed of a request that sets no limit
_MAX_BYTES_PER_TOKEN = 24  # more than any text has, even when a stream carries it twice
_PDF = "application/pdf"
_PDF_BYTES_PER_TOKEN = 30  # of base64; a guess, since pages are not counted
_MEDIA_TYPE_FIELDS = {"media_type", "mime_type", "mimeType"}


class Usage(NamedTuple):
    """What one reply used. A count that the provider left out, or that cannot be true, is 0."""

    input: int  # cached and cache-written tokens included
    output: int  # reasoning included
    cached: int = 0
    cache_written: int = 0
    cost_usd: float | None = None  # the provider's own figure
    cache_written_1h: int = 0  # the part of `cache_written` that is kept for an hour, at a higher price
    model: str = ""  # that answered, which may be more exact than the id that was asked for
    tiers: tuple[tuple[str, str], ...] = ()  # what else sets the price, such as ("service_tier", "priority")


def usage_from(counts: dict[str, Any], input_tokens: int, output: int, cached: int, written: int) -> Usage:
    """Make a `Usage` whose parts fit in its input. A token that was both written and read counts as read."""
    if cached > input_tokens:  # the server left the cache's share out, as Grok on Azure does
        input_tokens += cached if input_tokens else 0
        cached = min(cached, input_tokens)
    tiers = tuple((name, counts[name]) for name in ("service_tier", "speed") if isinstance(counts.get(name), str))
    written = min(written, input_tokens - cached)
    return Usage(input_tokens, output, cached, written, model=str(counts.get("model", "")), tiers=tiers)


def token_count(counts: dict[str, Any], *paths: str) -> int:
    """Return the first sound count at these dotted paths, or 0."""
    for path in paths:
        if count := _as_count(value_at(counts, path)):
            return count
    return 0


def dollars(value: Any) -> float | None:
    """Return a cost if it is a finite number and is not negative, else `None`."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value <= sys.float_info.max else None


def value_at(document: Any, path: str) -> Any:
    """Return the value at a dotted path, or `None` if some step of it is missing or is not an object."""
    for name in path.split("."):
        if not isinstance(document, dict):
            return None
        document = document.get(name)
    return document


def merge_counts(counts: dict[str, Any], newer: Any) -> None:
    """Add one event's usage fields to those seen so far.

    Streamed counts are running totals, so the last holds. But some servers end with a chunk of zeros or nulls, which
    must not erase a real figure.
    """
    if not isinstance(newer, dict):
        return
    for name, value in newer.items():
        earlier = counts.get(name)
        if isinstance(earlier, dict):
            counts[name] = dict(earlier)  # the earlier event's own object stays as it came
            merge_counts(counts[name], value)
        elif _is_figure(value) or (value is not None and not _is_figure(earlier)):
            counts[name] = value


def _is_figure(value: Any) -> bool:
    """Say whether a value is a count above zero, or a cost under a dollar."""
    return _as_count(value) > 0 or 0 < (dollars(value) or 0) < 1


def _as_count(value: Any) -> int:
    """Read a count that a server may have written as `12`, `12.0` or `"12"`. Anything else is 0."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return 0
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return 0
    return int(number) if 0 <= number <= MAX_TOKENS and number.is_integer() else 0


def mend_counts(holder: dict[str, Any], name: str, required: Collection[str] = ()) -> bool:
    """Make each count under `name` a whole number or null, and each required one a number. Say if any changed."""
    usage = holder.get(name)
    if usage is None and not required:
        return False
    mended: dict[str, Any] = dict.fromkeys(required, 0)
    for field, value in usage.items() if isinstance(usage, dict) else ():
        is_count = field.endswith(("_tokens", "TokenCount"))
        if not is_count or type(value) is int:
            mended[field] = value
        elif field not in required:
            mended[field] = None
    holder[name] = mended
    return bool(mended != usage)


def estimated_usage(reported: Usage, request: Any, written: int, *, whole: bool) -> Usage:
    """Fill in the counts that are missing, or that cover only the start of the reply."""
    input_tokens = reported.input or _request_tokens(request)
    output = reported.output
    if not whole or output * _MAX_BYTES_PER_TOKEN < written:
        output = max(output, math.ceil(written / BYTES_PER_TOKEN))
    return reported._replace(input=input_tokens, output=output)


def highest_usage(request: Any, output_limit_fields: Sequence[str]) -> Usage:
    """Estimate what a request uses if its reply is as long as it may be."""
    return Usage(_request_tokens(request), token_count(request, *output_limit_fields) or LONG_REPLY_TOKENS)


def _request_tokens(request: Any) -> int:
    size = len(json.dumps(request, ensure_ascii=False).encode())
    tokens = 0
    for media_type, length in _inline_files(request):
        size -= length
        tokens += max(IMAGE_TOKENS, length // _PDF_BYTES_PER_TOKEN if media_type == _PDF else 0)
    return tokens + math.ceil(size / BYTES_PER_TOKEN)


def _inline_files(node: Any) -> Iterator[tuple[Any, int]]:
    """Yield the type and length of each image and PDF, which is priced by its pixels or pages and not by its base64."""
    if isinstance(node, str):
        for media_type in ("image/", _PDF):
            if node.startswith(f"data:{media_type}"):
                yield media_type, len(node)
    elif isinstance(node, dict) and (named := node.keys() & _MEDIA_TYPE_FIELDS) and isinstance(node.get("data"), str):
        yield node[named.pop()], len(node["data"])
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _inline_files(child)


def written_bytes(node: Any, fields: Collection[str]) -> int:
    """Count the bytes of text under these names, at any depth. An object under one is a call's arguments."""
    if isinstance(node, list):
        return sum(written_bytes(item, fields) for item in node)
    if not isinstance(node, dict):
        return 0
    size = 0
    for name, value in node.items():
        if name in fields and isinstance(value, str):
            size += len(value.encode(errors="replace"))
        elif name in fields and isinstance(value, dict) and value:
            size += len(json.dumps(value))
        elif isinstance(value, dict | list):
            size += written_bytes(value, fields)
    return size
