"""Real clients, the cell's proxy, the frames and the host's proxy, in one process. Every listener is the test's own."""

import asyncio
import os
import socket
import ssl
import subprocess
from types import SimpleNamespace

import httpx
import pytest

from harness.cell.proxy import ProxyListener
from harness.cell.relay import Relay
from harness.contract.frames import Frame, FrameKind
from harness.contract.hosts import CONNECTIONS, Destination
from harness.contract.outcomes import Fault
from harness.contract.spec import ProxySpec
from harness.contract.tunnel import CHUNK_BYTES, MAX_OPEN_TUNNELS, WINDOW
from harness.gateway.hosts.destinations import AllowList
from harness.gateway.hosts.proxy import Proxy
from harness.gateway.redact import Redactor
from harness.store.cell_files import read_connections
from tests.gateway.rig import joined


async def to_loopback(name):
    return ["127.0.0.1"]


@pytest.fixture
def through(tmp_path, monkeypatch):
    """Runs `use(cell)` beside a proxy that allows `hosts`, and returns the recorded connections."""

    async def no_listener(self, destination, user):
        return None

    def through(hosts, use, *, providers=(), locked=False, own_loopback=False, agent_hosts=()):
        if not own_loopback:  # here the cell's loopback is the host's, where a real cell's would be empty
            monkeypatch.setattr(ProxyListener, "_own_listener", no_listener)
        proxy = Proxy(AllowList(hosts, providers, to_loopback), Redactor([]), tmp_path / CONNECTIONS, locked=locked)
        proxy.admit_agent(agent_hosts)
        spec = ProxySpec(hosts=hosts, key=proxy.key, agent_hosts=agent_hosts, agent_key=proxy.agent_key)

        async def main():
            async with joined({FrameKind.CONNECT: proxy.serve}) as link:
                server = await ProxyListener(link, spec).start(0)
                port = server.sockets[0].getsockname()[1]
                trusting = ssl.create_default_context()
                async with httpx.AsyncClient(proxy=f"http://127.0.0.1:{port}", verify=trusting, timeout=60) as client:
                    await use(SimpleNamespace(client=client, port=port, proxy=proxy, trusting=trusting))
                server.close()

        asyncio.run(main())
        return read_connections(tmp_path)

    return through


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "api.pem"
    names = "subjectAltName=DNS:api.test,DNS:other.test"
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=api -addext {names}"
    subprocess.run([*command.split(), "-keyout", path, "-out", path], check=True, capture_output=True)
    return path


@pytest.fixture
def secure(listen, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    return listen(b"Secure", context)


async def connect(cell, target):
    reader, writer = await asyncio.open_connection("127.0.0.1", cell.port)
    writer.write(f"CONNECT {target} HTTP/1.0\r\n\r\n".encode())
    return await reader.readuntil(b"\r\n\r\n"), reader, writer


def test_a_named_listener_is_reached_and_recorded(through, listen):
    listener, body = listen(), os.urandom(3 << 20)

    async def use(cell):
        assert (await cell.client.get(f"http://{listener.host}/a?b=c", headers={"host": "other"})).text == "Hello"
        assert (await cell.client.post(f"http://{listener.host}", content=body)).content == body

    small, large = through([listener.host], use)
    path, headers = listener.requests[0]
    assert (path, headers["host"]) == ("/a?b=c", listener.host)
    assert (small.host, small.outcome, small.address) == (listener.host, "connected", "127.0.0.1")
    assert min(large.bytes_sent, large.bytes_received) > len(body)


def test_another_listener_is_refused_with_what_to_add(through, listen):
    named, other = listen(), listen()
    advice = f"add {other.host} to the task's hosts, or to --allow-hosts"

    async def use(cell):
        await cell.client.get(f"http://{named.host}")
        refused = await cell.client.post(f"http://{other.host}", content=b"x" * (1 << 20))
        assert (refused.status_code, advice in refused.text) == (403, True)
        with pytest.raises(httpx.ProxyError, match=advice):
            await cell.client.get(f"https://{other.host}")

    assert [one.outcome for one in through([named.host], use)] == ["connected", "refused", "refused"]
    assert other.connections == 0


def test_a_name_that_leads_to_loopback_and_a_provider_are_not_connected_to(through, listen):
    inward, provider = listen(), listen()

    async def use(cell):
        assert "leads to 127.0.0.1" in (await cell.client.get(f"http://api.test:{inward.port}")).text
        assert "a model provider's host" in (await cell.client.get(f"http://{provider.host}")).text

    through([f"api.test:{inward.port}", provider.host], use, providers=[Destination.parse(provider.host)])
    assert (inward.connections, provider.connections) == (0, 0)


def test_tls_passes_through_but_not_for_another_name(through, secure, certificate):
    url = f"https://api.test:{secure.port}"

    async def use(cell):
        cell.trusting.load_verify_locations(certificate)
        assert (await cell.client.get(url)).text == "Secure"
        _, _, writer = await connect(cell, f"api.test:{secure.port}")
        with pytest.raises(OSError):
            await writer.start_tls(cell.trusting, server_hostname="other.test")
        (failure,) = cell.proxy.failures()
        assert f"other.test:{secure.port} is not an allowed host" in failure.reason
        assert failure.bytes_sent == 0

    through([f"api.test:{secure.port}", secure.host], use)


def test_a_tunnel_carries_a_greeting_and_a_half_close(through):
    async def count(reader, writer):
        writer.write(b"Ready. ")
        writer.write(b"%d" % len(await reader.read()))
        writer.close()

    with socket.create_server(("127.0.0.1", 0)) as listening:
        host = f"127.0.0.1:{listening.getsockname()[1]}"

        async def use(cell):
            async with await asyncio.start_server(count, sock=listening):
                _, reader, writer = await connect(cell, host)
                assert await reader.readexactly(7) == b"Ready. "
                writer.write(b"x" * 1_000_000)
                writer.write_eof()
                assert await reader.read() == b"1000000"
                writer.close()

        through([host], use)


def test_with_no_hosts_it_is_known_what_was_refused_since_a_moment(through, monkeypatch):
    monkeypatch.setattr("harness.gateway.hosts.proxy.MAX_RECORDED_REFUSALS", 3)

    async def use(cell):
        for name in ("a", "b", "c", "d", "again"):
            await cell.client.get(f"http://{name}.test")
        cell.proxy.begin_after(None, user=None)
        assert not any(one.by_after for one in cell.proxy.failures())
        await cell.client.get("http://again.test")
        assert [(one.host, one.outcome) for one in cell.proxy.failures() if one.by_after] == [
            ("again.test:80", "refused")
        ]

    assert len(through([], use)) == 3


def test_a_host_that_is_down_is_told_from_one_that_is_refused(through):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{silent.getsockname()[1]}"

        async def use(cell):
            assert (await cell.client.get(f"http://{host}")).status_code == 502

        (connection,) = through([host], use)
    assert (connection.outcome, connection.reason) == (
        "unreachable",
        f"{host} is allowed, but could not be reached: Connection refused.",
    )


def test_the_limit_on_connections(through, listen, monkeypatch):
    monkeypatch.setattr("harness.gateway.hosts.proxy.MAX_CONNECTIONS", 2)
    listener = listen()

    async def use(cell):
        assert [(await cell.client.get(f"http://{listener.host}")).status_code for _ in range(3)] == [200, 200, 403]

    assert "limit of 2 connections" in through([listener.host], use)[-1].reason
    assert listener.connections == 2


def test_the_limit_on_bytes(through, listen, monkeypatch):
    monkeypatch.setattr("harness.gateway.hosts.proxy.MAX_BYTES", 1 << 20)
    listener = listen(b"x" * (2 << 20))

    async def use(cell):
        with pytest.raises(httpx.TransportError):
            await cell.client.get(f"http://{listener.host}")
        assert (await cell.client.get(f"http://{listener.host}")).status_code == 403

    cut, _ = through([listener.host], use)
    assert "limit of 1 MiB" in cut.reason
    assert cut.bytes_received <= 1 << 20


def test_more_clients_than_tunnels_wait_their_turn(through, listen):
    listener = listen()

    async def use(cell):
        held = [await connect(cell, listener.host) for _ in range(MAX_OPEN_TUNNELS)]
        waiting = asyncio.create_task(cell.client.get(f"http://{listener.host}"))
        assert not (await asyncio.wait([waiting], timeout=0.2))[0]
        for _, _, writer in held:
            writer.close()
        assert (await waiting).text == "Hello"

    through([listener.host], use)


def test_the_cells_own_loopback_stays_in_the_cell(through, listen):
    site = listen()

    async def use(cell):
        assert (await cell.client.get(f"http://{site.host}")).text == "Hello"

    assert through([], use, own_loopback=True) == []


def test_an_agent_and_a_task_each_reach_only_their_own_hosts(through, listen):
    agents, tasks = listen(), listen()

    async def use(cell):
        for password, own, other in ((cell.proxy.agent_key, agents, tasks), (cell.proxy.key, tasks, agents)):
            async with httpx.AsyncClient(proxy=f"http://agent:{password}@127.0.0.1:{cell.port}") as client:
                assert [(await client.get(f"http://{one.host}")).status_code for one in (own, other)] == [200, 403]

    connections = through([tasks.host], use, locked=True, agent_hosts=[agents.host])
    refused = [(one.by_agent, "Agent(hosts=)" in one.reason) for one in connections if one.outcome == "refused"]
    assert refused == [(True, True), (False, False)]


def test_beside_an_agent_the_proxy_needs_its_password(through, listen):
    listener = listen()

    async def use(cell):
        assert (await cell.client.get(f"http://{listener.host}")).status_code == 407
        url = ProxySpec(key=cell.proxy.key).variables()["https_proxy"].replace(":8403", f":{cell.port}")
        async with httpx.AsyncClient(proxy=url) as client:
            assert (await client.get(f"http://{listener.host}")).text == "Hello"

    assert len(through([listener.host], use, locked=True)) == 1
    assert "proxy-authorization" not in listener.requests[0][1]


@pytest.mark.parametrize("line", ["GET /", "GET ftp://a/", "GET http://[/", "CONNECT a:99999", "CONNECT *"])
def test_a_request_that_names_no_host_ends_in_the_cell(through, line):
    async def use(cell):
        reader, writer = await asyncio.open_connection("127.0.0.1", cell.port)
        writer.write(f"{line} HTTP/1.0\r\n\r\n".encode())
        assert (await reader.read()).startswith(b"HTTP/1.1 400")
        writer.close()

    assert through([], use) == []


def test_a_request_to_the_relay_without_a_key_never_reaches_the_gateway():
    async def main():
        async with joined({}) as link, httpx.AsyncClient(trust_env=False) as client:
            server = await Relay(link, ["stand-in"]).start(0)
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1/messages"
            statuses = [(await client.post(url, headers={"x-api-key": key})).status_code for key in ("no", "stand-in")]
            server.close()
            assert (statuses, len(link.requests)) == ([401, 200], 1)

    asyncio.run(main())


def opening(number):
    return Frame(FrameKind.CONNECT, number, b"a.test:80")


@pytest.mark.parametrize(
    ("frames", "reason"),
    [
        ([opening(1), opening(1)], "one twice"),
        ([opening(number) for number in range(MAX_OPEN_TUNNELS + 1)], "more than 64 tunnels at once"),
        ([Frame(FrameKind.BYTES, 1, b"x")], "not open"),
        ([opening(1), *[Frame(FrameKind.BYTES, 1, b"x")] * (WINDOW + 1)], "more bytes than"),
        ([opening(1), Frame(FrameKind.BYTES, 1, bytes(CHUNK_BYTES + 1))], "more bytes than"),
    ],
)
def test_a_breach_of_the_tunnels_protocol_stops_the_cell(frames, reason):
    async def never_read(target, tunnel):
        await asyncio.Future()

    async def main():
        async with joined({FrameKind.CONNECT: never_read}) as link:
            for frame in frames:
                link.send(frame)

    with pytest.raises(Fault, match=reason):
        asyncio.run(main())


def test_a_cell_without_hosts_cannot_open_a_tunnel():
    async def main():
        async with joined({}) as link:
            link.send(opening(1))

    with pytest.raises(Fault, match="not a new request"):
        asyncio.run(main())
