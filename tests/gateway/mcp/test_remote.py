"""The SDK's client, the cell's pipe, the frames and the host's session, against servers that the test starts."""

import asyncio
import contextlib
import gzip
import json
import socket
import sys
import tempfile
import threading
import time
from typing import Annotated

import mcp
import pytest
import uvicorn
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response

from conch.tools.app_process import AppProcess
from harness.cell import bridge
from harness.cell.link import listen_for_bridges
from harness.contract.frames import Frame, FrameKind
from harness.contract.outcomes import Fault
from harness.contract.remote import REMOTE_MESSAGES
from harness.errors import UsageError
from harness.gateway.mcp.servers import LiveServer, RecordedServer
from harness.gateway.mcp.sessions import RemoteRoutes
from harness.gateway.redact import MARK, Redactor
from harness.store.cell_files import read_remote_messages
from harness.suite.apps.apps import Apps
from harness.suite.apps.remote_servers import RemoteServer
from harness.suite.apps.servers import read_servers
from tests.gateway.rig import joined

TOKEN = "token-of-the-remote-server"
HEADERS = {"Authorization": f"Bearer {TOKEN}"}


class Size(BaseModel):
    size: int


def shop():
    server = MCPServer("shop", log_level="CRITICAL")

    @server.tool()
    def stock(item: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Item"})]) -> str:
        return f"{len(item)} of {item}, says {TOKEN}"

    @server.tool()
    async def order(context: Context) -> str:
        return f"Size {(await context.elicit('Which size?', Size)).data.size}"

    return server


@pytest.fixture
def start():
    """Serves an ASGI app on loopback, behind the token, and returns its root. `start.requests` is what it got."""
    with contextlib.ExitStack() as stack:

        def start(app, lifespan="on"):
            async def guarded(scope, receive, send):
                if scope["type"] == "http":
                    start.requests.append((scope["method"], dict(scope["headers"])))
                    if (b"authorization", HEADERS["Authorization"].encode()) not in scope["headers"]:
                        return await Response(status_code=401)(scope, receive, send)
                return await app(scope, receive, send)

            listening = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            config = uvicorn.Config(guarded, log_level="critical", lifespan=lifespan, timeout_graceful_shutdown=1)
            server = uvicorn.Server(config)
            thread = threading.Thread(target=server.run, args=([listening],), daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return f"http://127.0.0.1:{listening.getsockname()[1]}"

        start.requests = []
        yield start


async def choose_a_size(context, params):
    return types.ElicitResult(action="accept", content={"size": 9})


def converse(upstream, folder, calls=(("stock", {"item": "pôts"}),), mode="legacy"):
    """Returns each call's text. A `Fault` of the host's ends the cell, so it is raised here."""
    folder.mkdir(exist_ok=True)
    routes = RemoteRoutes({"shop": upstream}, Redactor([]), folder / REMOTE_MESSAGES)

    async def use(path):
        entry = {"command": sys.executable, "args": ["-I", "-S", bridge.__file__, path, "shop"]}
        transport = AppProcess("shop", entry, folder).transport()
        async with mcp.Client(transport, mode=mode, cache=None, elicitation_callback=choose_a_size) as client:
            await client.list_tools()
            return [(await client.call_tool(*call)).content[0].text for call in calls]

    async def main(path):
        async with joined({FrameKind.SESSION: routes.serve}) as link:
            listening = await listen_for_bridges(path, lambda name: link.tunnel(FrameKind.SESSION, name))
            using = asyncio.create_task(use(path))
            await asyncio.wait([using, link.serving], return_when=asyncio.FIRST_COMPLETED)
            using.cancel()
            listening.close()
        return using.result()

    with tempfile.TemporaryDirectory() as short:
        return asyncio.run(main(f"{short}/remote.sock"))


def live(url, headers=HEADERS, sse=False):
    return LiveServer("shop", RemoteServer(url, headers, sse))


def recorded(folder):
    return RecordedServer("shop", read_remote_messages(folder))


@pytest.mark.parametrize(
    ("app", "path", "sse", "mode"),
    [
        (lambda: shop().streamable_http_app(), "/mcp", False, "legacy"),
        (lambda: shop().streamable_http_app(json_response=True, stateless_http=True), "/mcp/", False, "legacy"),
        (lambda: shop().streamable_http_app(), "/mcp", False, "auto"),
        (lambda: shop().sse_app(), "/sse", True, "legacy"),
        (lambda: shop().sse_app(), "/sse", False, "legacy"),
    ],
    ids=["streamable", "json-and-redirect", "2026", "sse", "sse-undeclared"],
)
def test_a_server_is_reached_and_replayed_and_its_token_stays_out(start, tmp_path, app, path, sse, mode):
    answer = [f"4 of pôts, says {MARK}"]
    assert converse(live(start(app()) + path, sse=sse), tmp_path, mode=mode) == answer
    assert TOKEN not in (tmp_path / REMOTE_MESSAGES).read_text()
    assert any(b"mcp-param-item" in headers for _, headers in start.requests) == (mode == "auto")

    start.requests.clear()
    assert converse(recorded(tmp_path), tmp_path / "again", mode=mode) == answer
    assert start.requests == []


def test_an_elicitation_is_answered_and_replayed_and_the_session_is_ended(start, tmp_path):
    calls = [("order", {}), ("stock", {"item": "a"}), ("stock", {"item": "bb"})]
    said = converse(live(start(shop().streamable_http_app()) + "/mcp"), tmp_path, calls)
    assert said[0] == "Size 9"
    assert start.requests[-1][0] == "DELETE"
    assert converse(recorded(tmp_path), tmp_path / "again", calls[::-1]) == said[::-1]
    with pytest.raises(Fault, match="asked the server shop for more than the record holds"):
        converse(recorded(tmp_path), tmp_path / "longer", calls * 2)


@pytest.mark.parametrize("turns_of_the_loop", [0, 1, 3, 6, 10])
def test_the_session_is_ended_however_soon_the_cell_ends_after_closing_it(start, turns_of_the_loop):
    answer = JSONResponse({"jsonrpc": "2.0", "id": 1, "result": {}}, headers={"mcp-session-id": "one"})
    server = live(start(answer, "off"))

    async def main():
        delivered, closed = asyncio.Queue(), asyncio.Event()

        async def messages():
            yield {"jsonrpc": "2.0", "id": 1, "method": "initialize"}
            await delivered.get()
            closed.set()

        session = asyncio.create_task(server.run_session(1, messages(), delivered.put))
        await closed.wait()
        for _ in range(turns_of_the_loop):
            await asyncio.sleep(0)
        session.cancel()
        await asyncio.wait([session])

    asyncio.run(main())
    assert [method for method, _ in start.requests] == ["POST", "DELETE"]


def failure(upstream, folder):
    with pytest.raises(Fault) as raised:
        converse(upstream, folder)
    assert raised.value.outcome.rule.status == "error"
    assert str(raised.value).startswith("The remote server shop at http://127.0.0.1:")
    assert TOKEN not in str(raised.value)
    return str(raised.value)


def test_a_refused_token_is_an_error_that_replays(start, tmp_path):
    reason = failure(live(start(shop().streamable_http_app()) + "/mcp", {"Authorization": "Bearer no"}), tmp_path)
    assert "HTTP 401. Check the token in its headers" in reason
    assert failure(recorded(tmp_path), tmp_path / "again") == reason


def test_a_server_that_is_down(tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/mcp?key={TOKEN}"
        assert "could not be reached" in failure(live(url), tmp_path)


def events(text):
    return Response(text, media_type="text/event-stream")


@pytest.mark.parametrize(
    ("response", "said"),
    [
        (Response(status_code=503), "answered with HTTP 503"),
        (Response(status_code=404), "HTTP 404, and not as an MCP server"),
        (PlainTextResponse(f"<html>{TOKEN}"), f"sent '<html>{MARK}', which is not MCP"),
        (events(f"data: {TOKEN}\n\n"), f"sent '{MARK}', which is not MCP"),
        (events(": nothing\n\n"), "ended its reply to initialize with no answer"),
        (PlainTextResponse("x" * (17 << 20)), "over the limit of 16 MiB"),
    ],
    ids=["503", "404", "html", "event", "cut", "large"],
)
def test_a_server_that_does_not_speak_mcp(start, tmp_path, response, said):
    assert said in failure(live(start(response, "off")), tmp_path)


@pytest.mark.parametrize("sse", [False, True])
def test_the_headers_do_not_follow_a_server_elsewhere(start, listen, tmp_path, sse):
    other = f"http://{(listener := listen()).host}"

    async def name_an_endpoint(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": events("").raw_headers[1:]})
        await send(
            {"type": "http.response.body", "body": f"event: endpoint\ndata: {other}\n\n".encode(), "more_body": True}
        )
        while (await receive())["type"] != "http.disconnect":
            pass

    url = start(name_an_endpoint if sse else RedirectResponse(other), "off")
    assert f"points to {other}" in failure(live(url, sse=sse), tmp_path)
    assert listener.connections == 0


def ping(url):
    """Returns the first message that answers a ping."""

    async def main():
        delivered, got = asyncio.Queue(), []

        async def messages():
            yield {"jsonrpc": "2.0", "id": 7, "method": "ping"}
            got.append(await delivered.get())

        await asyncio.wait_for(live(url).run_session(1, messages(), delivered.put), 60)
        return got[0]

    return asyncio.run(main())


PONG = {"jsonrpc": "2.0", "id": 7, "result": {}}
REJECTION = {"jsonrpc": "2.0", "id": 7, "error": {"code": -32600, "message": "HTTP 400"}}


@pytest.mark.parametrize(("first", "wait"), [("id: first\ndata:\n\n", 0), ("id: first\ndata:\n\nretry: 1500\n\n", 1.5)])
def test_a_reply_that_ends_early_is_taken_up_again_when_the_server_says(start, first, wait):
    times = []

    async def app(scope, receive, send):
        times.append(time.monotonic())
        resumed = (b"last-event-id", b"first") in scope["headers"]
        await events(f"data: {json.dumps(PONG)}\n\n" if resumed else first)(scope, receive, send)

    assert ping(start(app, "off")) == PONG
    assert times[1] - times[0] >= wait


@pytest.mark.parametrize(
    ("response", "answer"),
    [
        (JSONResponse([PONG]), PONG),
        (events(f"data: {json.dumps([PONG])}\n\n"), PONG),
        (Response(gzip.compress(json.dumps(PONG).encode()), headers={"content-encoding": "gzip"}), PONG),
        (Response(status_code=400), REJECTION),
        (JSONResponse(REJECTION | {"id": None}, 422), REJECTION),
    ],
    ids=["batch", "streamed-batch", "gzip", "400", "422"],
)
def test_a_reply_in_another_form_reaches_the_cell(start, response, answer):
    assert ping(start(response, "off")) == answer


@pytest.mark.parametrize(
    ("name", "sent", "reason"),
    [("other", b"", "not its own"), ("shop", b"GET / HTTP/1.1\n", "not JSON"), ("shop", b"{}\n", "not JSON-RPC")],
)
def test_a_cell_can_send_only_messages_and_only_to_its_own_servers(tmp_path, name, sent, reason):
    routes = RemoteRoutes({"shop": RecordedServer("shop", [])}, Redactor([]), tmp_path / REMOTE_MESSAGES)

    async def main():
        async with joined({FrameKind.SESSION: routes.serve}) as link:
            link.send(Frame(FrameKind.SESSION, 1, name.encode()))
            link.send(Frame(FrameKind.BYTES, 1, sent))
            await asyncio.wait([link.serving])

    with pytest.raises(Fault, match=reason):
        asyncio.run(main())


def apps_of(folder, entry, environment):
    (folder / "mcp.json").write_text(json.dumps({"servers": {"shop": entry}}))
    return Apps(read_servers(folder), environment, model_keys={"the-key-of-a-model"})


@pytest.mark.parametrize("field", ["url", "serverUrl", "httpUrl"])
def test_an_entry_keeps_its_url_and_headers_on_the_host(tmp_path, field):
    url = "https://me:pass-word@shop.test/s/a-long-secret-in-the-path/sse?apiKey=in-the-query&team=production"
    headers = {"Authorization": "Bearer ${env:TOKEN}", "X-Api-Key": "written-out", "X-Stage": "production"}
    apps = apps_of(tmp_path, {"type": "SSE", field: f" {url} ", "headers": headers}, {"TOKEN": f"{TOKEN}\n"})
    remote = apps.remote("shop")
    assert (remote.url, remote.origin, remote.sse) == (url, "https://shop.test", True)
    assert remote.headers["Authorization"] == HEADERS["Authorization"]
    secrets = {TOKEN, "pass-word", "a-long-secret-in-the-path", "in-the-query", "written-out"}
    assert {secret for secret in apps.secrets_of(["shop"]).values() if len(secret) > 6} == secrets
    sent = apps.with_secrets("shop", apps.app("shop")).model_dump_json()
    assert not any(word in sent + repr(remote) for word in (*secrets, "shop.test"))


@pytest.mark.parametrize(
    ("entry", "advice"),
    [
        ({}, 'neither a "command" nor a "url"'),
        ({"url": "ws://shop.test"}, "not an HTTP URL"),
        ({"url": "https://shop.test", "headers": {"A": "${UNSET}"}}, "needs UNSET"),
        ({"url": "https://shop.test", "headers": {"A": "${MODEL}"}}, "not to a model's key"),
        ({"url": "https://shop.test", "headers": {"A": "${input:token}"}}, "filled in by an editor"),
        ({"url": "https://shop.test", "headers": {"A": "one\r\nB: two"}}, "header A has a line break"),
        ({"url": "https://shop.test", "headers": {"A: b": ""}}, "no valid name"),
    ],
)
def test_an_entry_that_cannot_be_sent(tmp_path, entry, advice):
    with pytest.raises(UsageError, match=advice):
        apps_of(tmp_path, entry, {"MODEL": "the-key-of-a-model"}).app("shop")
