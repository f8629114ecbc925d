"""Defines the hosts that a task may name, and the record of each connection to one."""

import contextlib
import ipaddress
import re
from collections.abc import Iterable
from operator import not_
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

CONNECTIONS = "connections.jsonl"
MAX_HOSTS = 200
_SCHEME_PORTS = {"http": 80, "https": 443}
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_EXAMPLE = "Write it as in api.example.com or 127.0.0.1:9000"

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Destination(NamedTuple):
    """A name or an address, in one spelling, and a port. With no port it stands for 80 and 443."""

    host: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "Destination":
        """Read `host`, `host:port` or a URL with no path. Raises `ValueError`, which says what to write."""
        text = text.strip()
        if "@" in text:  # not quoted: it may hold a password
            raise ValueError(f"a host cannot have a user or a password. {_EXAMPLE}")
        if "*" in text or text.startswith("."):
            raise ValueError(f"the host {text[:80]!r} is a pattern. Name each host in full")
        with contextlib.suppress(ValueError):
            return cls(_one_spelling(str(ipaddress.ip_address(text))), None)
        try:
            url = urlsplit(text if "://" in text else f"//{text}")
            host, port = _one_spelling(url.hostname or ""), url.port
        except ValueError:
            raise ValueError(f"{text[:80]!r} is not a host. {_EXAMPLE}") from None
        if port == 0 or (url.scheme and url.scheme not in _SCHEME_PORTS):
            raise ValueError(f"{text[:80]!r} is not a host. {_EXAMPLE}")
        destination = cls(host, port or _SCHEME_PORTS.get(url.scheme))
        if url.path.strip("/") or url.query or url.fragment:
            raise ValueError(f"a host is allowed as a whole, so it takes no path or range. Write {destination}")
        return destination

    @classmethod
    def of_url(cls, url: str) -> "Destination":
        """Return the host and port of an HTTP URL. Raises `ValueError` for anything else."""
        parts = urlsplit(url)
        if parts.scheme not in _SCHEME_PORTS:
            raise ValueError("it is not an HTTP URL")
        return cls.parse(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}")

    @property
    def address(self) -> Address | None:
        try:
            return ipaddress.ip_address(self.host)
        except ValueError:
            return None

    @property
    def is_loopback(self) -> bool:
        address = self.address
        return address.is_loopback or address.is_unspecified if address else self.host == "localhost"

    @property
    def to_name(self) -> str:
        """Return the shortest entry of `hosts` that allows it."""
        return str(self._replace(port=None) if self.port in _SCHEME_PORTS.values() else self)

    def is_among(self, hosts: Iterable[str]) -> bool:
        """Whether one of the hosts, as `named_hosts` gives them, allows it."""
        return any(host in (str(self), self.to_name) for host in hosts)

    def fits(self, pattern: str) -> bool:
        """Whether the host is this name or address, is below this `*.name`, or is in this range."""
        pattern = pattern.strip().lower()
        if pattern.startswith("*"):
            return self.host.endswith(pattern[1:])
        try:
            if self.address and "/" in pattern:
                return self.address in ipaddress.ip_network(pattern, strict=False)
            named = Destination.parse(pattern)
        except ValueError:
            return False
        return named.host == self.host and named.port in (None, self.port)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host


def named_hosts(written: Iterable[str]) -> tuple[str, ...]:
    """Return each host once, in one spelling. Raises `ValueError` for one that is not a host."""
    hosts = tuple(dict.fromkeys(str(Destination.parse(text)) for text in written))
    if len(hosts) > MAX_HOSTS:
        raise ValueError(f"that is more than {MAX_HOSTS} hosts. Name fewer")
    return hosts


def _one_spelling(host: str) -> str:
    if ":" in host:
        address = ipaddress.IPv6Address(host)
        if address.scope_id:
            raise ValueError(host)
        return str(address.ipv4_mapped or address)
    name = host.removesuffix(".").encode("idna").decode().lower()
    if len(name) > 253 or not _NAME.fullmatch(name):
        raise ValueError(host)
    return name


class Connection(BaseModel):
    """One connection that a cell asked the proxy for. It is a line of `connections.jsonl`."""

    host: str = Field(description="As `host:port`.")
    outcome: Literal["connected", "refused", "unreachable"] = "unreachable"
    reason: str = Field(default="", description="Why it was not made, or was cut off, and what to do about it.")
    address: str | None = Field(default=None, description="What the host's name led to.")
    at: float = Field(default=0, description="Seconds since the attempt began.")
    after_calls: int = Field(default=0, description="How many tool calls the tested model had made by then.")
    by_agent: bool = Field(default=False, exclude_if=not_, description="An agent asked, for one of its own hosts.")
    by_after: bool = Field(default=False, description="The script's `after` asked for it, and not the model.")
    seconds: float = 0
    bytes_sent: int = 0
    bytes_received: int = 0
