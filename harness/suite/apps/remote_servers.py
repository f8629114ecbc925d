"""Holds the address and headers of a server that `mcp.json` gives by `url`. They stay on the host."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from harness.contract.hosts import Destination

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_NAMES_A_SECRET = re.compile(r"auth|key|token|secret|password|cookie", re.IGNORECASE)
_SECRET_LENGTH = 20  # a shorter word of another header may be an ordinary one, which must stay in a result


@dataclass(frozen=True)
class RemoteServer:
    """Says where a remote server is. Its URL may hold a secret too, so only `origin` is ever shown."""

    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    sse: bool = False  # the entry says that it speaks the older transport
    variable_values: Sequence[str] = field(default=(), repr=False)  # what the run's variables put in it
    parallel: bool = False  # its cells need not take turns

    @property
    def destination(self) -> Destination:
        """Return its host and port. Raises `ValueError` if the URL has none."""
        return Destination.of_url(self.url)

    @property
    def origin(self) -> str:
        return f"{urlsplit(self.url).scheme}://{self.destination.to_name}"

    @property
    def secrets(self) -> list[str]:
        """List what may be a secret in it, whether a variable gave that or it was written out."""
        secrets = list(self.variable_values)
        url, _, query = self.url.partition("?")
        parameters = [unquote(parameter).partition("=")[::2] for parameter in query.split("&")]
        credentials = re.match(r"\w+://[^/@:]*:([^/]*)@", url)
        password = credentials[1] if credentials else ""
        path = " ".join(url.split("/")[3:])
        for name, value in [*self.headers.items(), *parameters, ("password", password), ("path", path)]:
            secrets += [word for word in value.split() if _NAMES_A_SECRET.search(name) or len(word) >= _SECRET_LENGTH]
        return secrets

    def problem(self) -> str | None:
        """Say what keeps it from being sent, if anything, without quoting a secret."""
        try:
            Destination.of_url(self.url)
        except ValueError:
            return "its url is not an HTTP URL. Write it as in https://example.com/mcp"
        if not self.url.isprintable():
            return "its url has a line break or another control character. Paste it again."
        for name, value in self.headers.items():
            if not _HEADER_NAME.fullmatch(name):
                return 'one of its headers has no valid name. Write each as in "Authorization": "Bearer ${TOKEN}".'
            if not (value.isascii() and value.isprintable()):
                return f"its header {name} has a line break or a non-ASCII character. Paste it again."
        return None
