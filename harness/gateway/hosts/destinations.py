"""Decides which addresses the proxy may connect to for a cell. Nothing here opens a connection."""

import asyncio
import contextlib
import ipaddress
import socket
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from harness.contract.hosts import Address, Destination

# Takes a name, and returns its addresses. Raises `OSError` if it has none.
Resolve = Callable[[str], Awaitable[list[str]]]
# IPv6 addresses whose last 32 bits are an IPv4 address: NAT64's, and the old compatible ones.
_HOLD_IPV4 = (ipaddress.IPv6Network("64:ff9b::/96"), ipaddress.IPv6Network("::/96"))


class NotAllowed(Exception):
    """Says why a cell may not reach a host, and what would let it."""


async def resolve_name(name: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]).partition("%")[0] for *_, address in found))


def destinations_of(urls: Iterable[str]) -> set[Destination]:
    destinations = set()
    for url in urls:
        with contextlib.suppress(ValueError):
            destinations.add(Destination.of_url(url))
    return destinations


def is_public(address: Address) -> bool:
    """Say whether an address is on the internet, and not loopback, private, link-local or otherwise special."""
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in network for network in _HOLD_IPV4):
            return is_public(ipaddress.IPv4Address(int(address) & 0xFFFFFFFF))
        if address.sixtofour or address.is_site_local:
            return False
    return address.is_global and not address.is_multicast


def is_provider(destination: Destination, providers: Collection[Destination]) -> bool:
    """Say whether a destination is a provider's. One on this computer, or at an address, has only its own port."""
    ports = (destination.port,) if destination.port else (80, 443)
    for provider in providers:
        if provider.is_loopback or provider.address:
            same_host = destination.host == provider.host or (destination.is_loopback and provider.is_loopback)
            if same_host and provider.port in ports:
                return True
        elif destination.host == provider.host:
            return True
    return False


@dataclass(frozen=True)
class AllowList:
    hosts: Sequence[str]  # as `named_hosts` gives them
    providers: Collection[Destination]  # never reachable, even when named
    resolve: Resolve = resolve_name
    policy: Sequence[str] | None = None  # the task's own patterns, which narrow `hosts`
    named_in: str = "the task's hosts, or to --allow-hosts"

    def policy_allows(self, destination: Destination) -> bool:
        return self.policy is None or any(map(destination.fits, self.policy))

    def require_named(self, destination: Destination) -> None:
        """Raise `NotAllowed` unless the destination is one of the hosts, and no provider's."""
        if is_provider(destination, self.providers):
            raise _is_a_providers(destination)
        if not self.policy_allows(destination):
            raise NotAllowed(f"The task's own network policy does not allow {destination} here.")
        if not destination.is_among(self.hosts):
            raise NotAllowed(f"{destination} is not an allowed host. {self._add(destination)}")

    async def addresses(self, destination: Destination) -> list[str]:
        """Return the addresses to connect to. The name is resolved once, so it cannot change after it is checked.

        Raises `NotAllowed`, and `OSError` for a name that does not resolve.
        """
        self.require_named(destination)
        found = [destination] if destination.address else await self._resolved(destination)
        allowed = []
        for one in found:
            named = one.is_among(self.hosts)
            if is_provider(one, self.providers) or (named and await self._serves_a_provider(one)):
                raise _is_a_providers(destination)
            if named or is_public(ipaddress.ip_address(one.host)):
                allowed.append(one.host)
        if not allowed:
            first = min(found, key=lambda one: ":" in one.host)  # IPv4, if there is one
            kind = "a loopback, private or link-local address"
            raise NotAllowed(f"{destination} leads to {first.host}, which is {kind}. {self._add(first)}")
        return allowed

    async def _resolved(self, destination: Destination) -> list[Destination]:
        addresses = await self.resolve(destination.host)
        return [Destination(Destination.parse(address).host, destination.port) for address in addresses]

    async def _serves_a_provider(self, named: Destination) -> bool:
        """Say whether an address that was named outright is one that a provider's name leads to."""
        for provider in self.providers:
            if provider.port == named.port and not (provider.address or provider.is_loopback):
                with contextlib.suppress(OSError):
                    if is_provider(named, await self._resolved(provider)):
                        return True
        return False

    def _add(self, destination: Destination) -> str:
        return f"To allow it, add {destination.to_name} to {self.named_in}."


def _is_a_providers(destination: Destination) -> NotAllowed:
    return NotAllowed(f"{destination} is a model provider's host, which hosts and --allow-hosts never open.")
