"""Which addresses the proxy would connect to. The resolver is a table, and nothing here opens a connection."""

import asyncio

import pytest

from harness import Model
from harness.contract.hosts import Destination, named_hosts
from harness.gateway.hosts.destinations import AllowList, NotAllowed, destinations_of
from harness.gateway.model.sign_in import provider_urls

PUBLIC = "93.184.215.14"
ROWS = [Model("own", "openai", ["m"], base_url="http://gpu.test:8000/v1")]
PROVIDERS = destinations_of(provider_urls({"DEEPSEEK_BASE_URL": "http://localhost:7001/v1"}, ROWS))


def addresses(target, hosts, table=None):
    async def resolve(name):
        if name not in (table or {}):
            raise OSError(name)
        return table[name]

    return asyncio.run(AllowList(named_hosts(hosts), PROVIDERS, resolve).addresses(Destination.parse(target)))


@pytest.mark.parametrize(
    ("written", "host"),
    [
        (" API.Example.com. ", "api.example.com"),
        ("https://api.example.com/", "api.example.com:443"),
        ("HTTP://127.0.0.1:9000", "127.0.0.1:9000"),
        ("bücher.example", "xn--bcher-kva.example"),
        ("0:0::1", "[::1]"),
        ("[::ffff:127.0.0.1]:80", "127.0.0.1:80"),
    ],
)
def test_a_host_has_one_spelling(written, host):
    assert named_hosts([written, host]) == (host,)


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("*.example.com", "Name each host in full"),
        ("https://example.com/v1", "Write example.com:443"),
        ("10.0.0.0/8", "no path or range"),
        ("me:hunter2@example.com", "cannot have a user"),
        *((bad, "is not a host") for bad in ("", "a b", "a:0", "a:70000", "a:http", "a..b", "ftp://a", "[fe80::1%1]")),
    ],
)
def test_what_is_not_a_host(written, said):
    with pytest.raises(ValueError, match=said) as error:
        named_hosts([written])
    assert "hunter2" not in str(error.value)


def test_a_name_alone_means_ports_80_and_443():
    table = {"api.test": [PUBLIC]}
    assert addresses("api.test:80", ["api.test"], table) == addresses("API.test.:443", ["api.test"], table) == [PUBLIC]
    with pytest.raises(NotAllowed, match=r"add api\.test:8080 to the task's hosts, or to --allow-hosts"):
        addresses("api.test:8080", ["api.test"], table)
    with pytest.raises(NotAllowed, match=r"add api\.test to"):
        addresses("api.test:443", ["api.test:80"], table)


@pytest.mark.parametrize("other", ["x.api.test", "api.test.x", PUBLIC])
def test_another_host_is_refused_before_it_is_resolved(other):
    with pytest.raises(NotAllowed, match="is not an allowed host"):
        addresses(f"{other}:443", ["api.test"])


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "127.8.8.8", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.169.254"),
        *("100.64.0.1", "224.0.0.1", "255.255.255.255", "::1", "::", "fe80::1", "fd00::1", "fec0::1", "ff02::1"),
        *("::ffff:10.0.0.1", "64:ff9b::a9fe:a9fe", "2002:7f00:1::", "::127.0.0.1"),
    ],
)
def test_a_name_that_leads_inward_needs_that_address_named(address):
    table = {"api.test": [address]}
    with pytest.raises(NotAllowed, match=r"loopback, private or link-local address\. To allow it, add"):
        addresses("api.test:443", ["api.test"], table)
    assert addresses("api.test:443", ["api.test", address], table) == [Destination.parse(address).host]


def test_an_address_is_named_for_one_port():
    with pytest.raises(NotAllowed, match=r"add 127\.0\.0\.1:9000 to"):
        addresses("localhost:9000", ["localhost:9000", "127.0.0.1:9001"], {"localhost": ["::1", "127.0.0.1"]})


def test_only_the_public_addresses_of_a_name_are_used():
    assert addresses("api.test:443", ["api.test"], {"api.test": ["10.0.0.1", PUBLIC, "::1"]}) == [PUBLIC]


@pytest.mark.parametrize(
    "target",
    [
        *("api.anthropic.com:443", "API.OpenAI.com.:8443", "openrouter.ai:80", "gpu.test:8000", "10.0.0.5:8000"),
        *("127.0.0.1:11434", "0.0.0.0:11434", "127.0.0.2:7001", "[::1]:7001", "alias.test:7001"),
    ],
)
def test_a_providers_host_is_refused_even_when_named(target):
    with pytest.raises(NotAllowed, match="a model provider's host"):
        addresses(target, [target], {"gpu.test": ["10.0.0.5"], "alias.test": ["127.0.0.1"]})


@pytest.mark.parametrize("target", ["127.0.0.1:7002", "127.0.0.1:8000"])
def test_a_provider_on_this_computer_bars_only_its_own_port(target):
    assert addresses(target, [target]) == ["127.0.0.1"]
