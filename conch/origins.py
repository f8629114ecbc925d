"""Reads a URL's origin so strictly that a browser and an HTTP client cannot read it differently."""

import re
from collections.abc import Collection

# No credentials, escapes, backslashes or white space: parsers disagree about all of them.
_URL = re.compile(r"(https?)://([a-z0-9.-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?(?:[/?#].*)?", re.IGNORECASE | re.ASCII)


def origin_of(url: str) -> str | None:
    """Return a URL's `scheme://host:port`, or `None` if parsers might disagree about it."""
    match = _URL.fullmatch(url)
    if not match:
        return None
    scheme, host, port = match[1].lower(), match[2].lower(), match[3]
    return f"{scheme}://{host}:{port or (443 if scheme == 'https' else 80)}"


def is_allowed(url: str, origins: Collection[str] | None) -> bool:
    """Say whether a URL is on one of the origins. `None` allows any."""
    return origins is None or origin_of(url) in origins
