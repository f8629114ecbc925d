"""Stands in for an engine when the row is an agent in a container of its own. docs/agents.md has the protocol."""

import asyncio
import itertools
import socket
from functools import partial
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from conch.engines.base import ProgramEngine
from conch.events import Stopped
from conch.history import Call, Reply, Result, UserMessage
from conch.model import EngineModel
from conch.turn import Turn
from harness.cell.agent_tools import AgentTools
from harness.cell.link import Link
from harness.cell.tap import encodable
from harness.contract.frames import Frame, FrameKind
from harness.contract.outcomes import Fault
from harness.contract.spec import AGENT_PORT

MAX_ANSWER_BYTES = 1 << 20


class AgentEngine(ProgramEngine):
    def __init__(self, model: EngineModel, link: Link, path: str = "", *, conch_tools: bool = True) -> None:
        """Each route starts with `path`, which is a secret if an environment shares the loopback."""
        super().__init__(model)
        self._conch_tools = conch_tools
        self._path = path
        self._turn_taken = False
        self._link = link
        self._serving: asyncio.Task[None] | None = None
        self._open = asyncio.Event()  # a turn awaits its answer
        self._one_at_a_time = asyncio.Lock()
        self._call_numbers = itertools.count(1)

    async def respond(self, turn: Turn) -> None:
        """Open the turn to the agent, and wait for its answer. Raises `Fault` if it exits first."""
        self._turn = turn
        self._answer: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._open.set()
        self._serving = self._serving or self._serve()
        try:
            await asyncio.wait([self._answer, self._link.agent_end], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._open.clear()
        if not self._answer.done():
            raise Fault("agent-crash", self._link.agent_end.result())
        turn.add(Reply(self._answer.result(), author=self.model.name))

    def _serve(self) -> asyncio.Task[None]:
        routes = [
            Route(f"{self._path}/turn", self._give_turn),
            Route(f"{self._path}/answer", self._take_answer, methods=["POST"]),
            Route(f"{self._path}/crash", partial(self._take_answer, crashed=True), methods=["POST"]),
        ]
        mcp_path = f"{self._path}/mcp"
        if self._conch_tools:
            routes.append(Route(mcp_path, AgentTools(mcp_path, lambda: self.tools(self._turn), self._call_tool)))
        else:
            routes.append(Route(mcp_path, self._refuse_tools, methods=["GET", "POST"]))
        listening = socket.create_server(("127.0.0.1", AGENT_PORT))
        self._link.send(Frame(FrameKind.READY))
        config = uvicorn.Config(Starlette(routes=routes), log_level="critical", ws="none")
        return asyncio.create_task(uvicorn.Server(config).serve([listening]))

    async def _give_turn(self, request: Request) -> Response:
        await self._open.wait()
        if not self._turn_taken:
            self._turn_taken = True
            self._link.send(Frame(FrameKind.FIRST_TURN))
        *earlier, latest = self._turn.history
        return JSONResponse(
            encodable({"prompt": latest.text, "system": self._turn.system, "history": [*map(_message, earlier)]})
        )

    async def _take_answer(self, request: Request, *, crashed: bool = False) -> Response:
        answer = b""
        async for part in request.stream():
            answer += part
            if len(answer) > MAX_ANSWER_BYTES:
                return PlainTextResponse(f"The answer is over {MAX_ANSWER_BYTES >> 20} MiB.", 413)
        async with self._one_at_a_time:
            if not self._open.is_set():
                return PlainTextResponse("No turn awaits an answer.", 409)
            self._open.clear()
            text = answer.decode(errors="replace")
            if crashed:
                self._answer.set_exception(Fault("agent-crash", text))
            else:
                self._answer.set_result(text)
        return Response(status_code=204)

    async def _refuse_tools(self, request: Request) -> Response:
        """End the cell as the suite's fault, since the agent's failure would otherwise count against the model."""
        reason = "The agent asked for /mcp, but its Agent has conch_tools=False. Set conch_tools=True in models.py."
        if self._open.is_set():
            self._open.clear()
            self._answer.set_exception(Fault("task-crash", reason))
        return PlainTextResponse(reason, 404)

    async def _call_tool(self, name: str, arguments: dict[str, Any]) -> Result:
        async with self._one_at_a_time:
            return await self._use(Call(f"call_{next(self._call_numbers)}", name, arguments))

    async def _use(self, call: Call) -> Result:
        if not self._open.is_set():
            return Result("Not run: no turn is open.", failed=True)
        self._turn.add(Reply(calls=[call], author=self.model.name))
        try:
            return await self._turn.use(call)
        except Exception as error:  # a limit or a crash of Conch's ends the turn, which the server would hide
            self._open.clear()
            self._answer.set_exception(error)
            return Result(str(error) if isinstance(error, Stopped) else "Conch failed.", failed=True)


def _message(message: UserMessage | Reply) -> dict[str, Any]:
    if isinstance(message, UserMessage):
        return {"role": "user", "text": message.text}
    calls = [{"name": call.name, "arguments": call.arguments, "result": call.result.text} for call in message.calls]
    return {"role": "assistant", "text": message.text, "calls": calls}
