"""A cell without a container: Conch's real engine and SDK talk to the real gateway, and the real verdict follows."""

import asyncio
import contextvars
import functools
import json
from unittest import mock

import httpx2

from conch.engines import engine_for
from conch.events import Stopped
from conch.history import Result, UserMessage
from conch.model import EngineModel
from conch.tools.base import TEXT, tool
from harness import Miss, Record, Say, Script
from harness.attempt.verdict import verdict
from harness.contract.events import Event
from harness.contract.frames import RequestHead
from harness.contract.observed import Observed
from harness.contract.outcomes import Outcome
from harness.gateway.clock import Clock
from harness.gateway.model.gateway import Gateway
from harness.gateway.model.grants import Grant
from harness.gateway.redact import Redactor
from harness.suite.task import Task
from tests.gateway.wire import Received
from tests.runs import make_cell

TIME_LIMIT = 480
WIRES = ["anthropic", "openai", "gemini", "deepseek"]
_gateway = contextvars.ContextVar("gateway")


def solve(chat):
    return f"The total is {chat.call_together(('look', {'at': 'a'}), ('look', {'at': 'b'}))[1].text} dollars."


async def look(at): ...


@functools.cache  # an SDK's client takes a while to make
def engine_of(provider):
    return engine_for(EngineModel(provider, "m", "http://relay.invalid", "stand-in"))


async def _relay(transport, request):
    body, received = await request.aread(), Received()
    target = request.url.raw_path.decode()
    head = RequestHead(method=request.method, target=target, headers=dict(request.headers), length=len(body))
    await _gateway.get().handle(head, body, received)

    async def content():
        yield received.text.encode()
        if received.ending == "abort":
            raise httpx2.RemoteProtocolError("peer closed connection")

    return httpx2.Response(received.status, headers={"content-type": received.content_type}, content=content())


def relayed():
    """While this holds, every SDK's requests go to the gateway of the cell that makes them."""
    return mock.patch("httpx2.AsyncHTTPTransport.handle_async_request", _relay)


async def _converse(engine):
    history, tools = [UserMessage("What is the total?")], [tool(look, "Look.", at=TEXT)]
    while True:
        history.append(await engine.complete("You add things up.", history, tools))
        if not history[-1].calls:
            return history[-1].text
        for call in history[-1].calls:
            call.arguments = json.loads(call.sent) if isinstance(call.sent, str) else call.sent
            call.result = Result("6831" if call.arguments == {"at": "b"} else "nothing")


def gateway_for(upstream, budget, log):
    """Start a cell's gateway, to which this task's `relayed` requests then go."""
    grant = Grant("tested", upstream.endpoint.provider.wire, "m", upstream, key="stand-in")
    _gateway.set(Gateway([grant], Clock(TIME_LIMIT), budget, Redactor([]), log))
    return _gateway.get()


async def run_cell(provider, upstream, budget, log):
    """Return the cell's outcome and its gateway. With `solve` as the model, and no damage, it passes."""
    gateway, answer = gateway_for(upstream, budget, log), ""
    clock = gateway.clock
    try:
        async with asyncio.timeout(TIME_LIMIT) as limit:
            now = asyncio.get_running_loop().time
            clock.on_change = lambda left: limit.expired() or limit.reschedule(None if left is None else now() + left)
            answer = await _converse(engine_of(provider))
        end = Event(kind="end", name="done")
    except Stopped as stopped:
        end = Event(kind="end", name=stopped.cause, text=str(stopped))
    except TimeoutError:
        end = Event(kind="end", name="time-limit")
    except Exception as error:
        end = Event(kind="end", name="conch-crash", text=repr(error))

    def check(record):
        if answer != "The total is 6831 dollars.":
            raise Miss(f"It said {answer!r}.")

    record = Record(script=Script(turns=[Say(text="Hi")]), events=[end])
    task = Task(id="a", summary="", script=lambda _: record.script, check=check)
    cell = verdict(Observed(record=record, traffic=gateway.traffic), task).applied_to(make_cell("a", "a", 1, "F"))
    return Outcome(cell.cause, cell.reason), gateway
