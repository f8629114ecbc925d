"""Runs Codex, the real program, with Conch's tools in place of its own, and talks JSON-RPC to it.

Its SDK is not used, because that answers tool calls on a thread that cannot be cancelled, apart from the other events.
"""

import asyncio
import itertools
import json
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import PIPE
from typing import Any

from codex_cli_bin import bundled_codex_path

from conch.context import MAX_RESULT_BYTES
from conch.engines.base import COMPACTED, ProgramEngine, earlier_messages
from conch.engines.blocks import responses_content
from conch.engines.dialects import Json
from conch.events import Stopped
from conch.history import Call, Result, UserMessage
from conch.model import EngineModel
from conch.turn import Turn

_FEATURES_OFF = (
    *("shell_tool", "shell_snapshot", "view_image", "image_generation", "multi_agent", "goals", "sleep_tool"),
    *("plugins", "apps", "api_key_model_discovery", "unbounded_connection_retries"),
)
_SETTINGS = {f"features.{feature}": False for feature in _FEATURES_OFF} | {
    "agents.enabled": False,
    "tools.experimental_request_user_input.enabled": False,
    "skills.include_instructions": False,
    "skills.bundled.enabled": False,
    "include_permissions_instructions": False,  # these three describe tools that the model does not have
    "include_collaboration_mode_instructions": False,
    "include_environment_context": False,
    "web_search": "disabled",
    "project_doc_max_bytes": 0,
    "analytics.enabled": False,
    "feedback.enabled": False,
    "otel.metrics_exporter": "none",
    "check_for_update_on_startup": False,
    "tool_output_token_limit": MAX_RESULT_BYTES,  # Conch has already clipped a result, and said so
    "model_provider": "conch",
    "model_providers.conch.name": "conch",
    "model_providers.conch.env_key": "OPENAI_API_KEY",
    "model_providers.conch.wire_api": "responses",
    "model_providers.conch.request_max_retries": 0,
    "model_providers.conch.stream_max_retries": 0,
}
# No setting removes `apply_patch`, or the `exec` tool that runs JavaScript unasked. A model's catalogue entry does.
_CATALOGUE_CHANGES: Json = {
    "apply_patch_tool_type": None,
    "tool_mode": None,
    "multi_agent_version": None,
    "supports_search_tool": False,
    "experimental_supported_tools": [],
    "default_service_tier": None,  # some models default to a dearer one than the list price is for
}


class CodexServer:
    def __init__(self, requests: asyncio.StreamWriter, messages: asyncio.StreamReader) -> None:
        self._requests = requests
        self._messages = messages
        self._ids = itertools.count()
        self._unread: deque[Json] = deque()

    def send(self, **message: Any) -> None:
        self._requests.write(json.dumps(message).encode() + b"\n")

    async def request(self, method: str, **params: Any) -> Any:
        """Send a request and return its result. Whatever else arrives meanwhile is kept for `receive`."""
        self.send(id=next(self._ids), method=method, params=params)
        message = await self._read()
        while "method" in message:
            self._unread.append(message)
            message = await self._read()
        if "error" in message:
            raise Stopped("provider-failed", f"Codex rejected {method}: {message['error']['message']}")
        return message["result"]

    async def receive(self) -> Json:
        return self._unread.popleft() if self._unread else await self._read()

    async def _read(self) -> Json:
        line = await self._messages.readline()
        if not line:
            raise Stopped("provider-failed", "Codex exited before the turn was finished.")
        return dict(json.loads(line))


@asynccontextmanager
async def codex_server(model: EngineModel, folder: Path) -> AsyncIterator[CodexServer]:
    """Start Codex with its state in `folder`, and kill it when the block ends."""
    variables = dict.fromkeys(("HOME", "CODEX_HOME", "TMPDIR"), str(folder)) | {"OPENAI_API_KEY": model.key}
    settings = _SETTINGS | {
        "model_providers.conch.base_url": f"{model.server}/v1",
        "model_catalog_json": str(await _catalogue(folder, variables)),
    }
    flags = [f"--config={name}={json.dumps(value)}" for name, value in settings.items()]
    process = await asyncio.create_subprocess_exec(
        bundled_codex_path(), *flags, "app-server", stdin=PIPE, stdout=PIPE, cwd=folder, env=variables, limit=64 << 20
    )
    try:
        assert process.stdin and process.stdout
        server = CodexServer(process.stdin, process.stdout)
        client = {"name": "conch", "version": "1"}
        await server.request("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        server.send(method="initialized")
        yield server
    finally:
        with suppress(ProcessLookupError):
            process.kill()  # it holds nothing worth saving
        await process.communicate()


async def _catalogue(folder: Path, variables: dict[str, str]) -> Path:
    path = folder / "models.json"
    if not path.exists():
        process = await asyncio.create_subprocess_exec(
            bundled_codex_path(), "debug", "models", "--bundled", stdout=PIPE, cwd=folder, env=variables
        )
        bundled, _ = await process.communicate()
        models = [model | _CATALOGUE_CHANGES for model in json.loads(bundled)["models"]]
        path.write_text(json.dumps({"models": models}), encoding="utf-8")
    return path


class CodexEngine(ProgramEngine):
    """Drives Codex over JSON-RPC, and offers it Conch's tools as dynamic tools."""

    async def respond(self, turn: Turn) -> None:
        async with codex_server(self.model, self.folder(turn)) as server:
            turn_id = await self._begin(server, turn)
            await self._follow(server, turn, turn_id)

    async def _begin(self, server: CodexServer, turn: Turn) -> str:
        """Give Codex the chat and its last message, and return Codex's id for the turn."""
        started = await server.request(
            "thread/start",
            model=self.model.id,
            # For some models Codex sends its base instructions twice, so they are emptied and the prompt goes here.
            baseInstructions="",
            developerInstructions=turn.system if turn.system.strip() else None,
            dynamicTools=[
                {"type": "function", "name": tool.name, "description": tool.description, "inputSchema": tool.schema}
                for tool in self.tools(turn)
            ],
            approvalPolicy="untrusted",
            approvalsReviewer="user",
            sandbox="read-only",
            ephemeral=True,
            experimentalRawEvents=True,  # the only trace of a call to a removed tool
        )
        thread = started["thread"]["id"]
        items = list(_items(turn))
        if items:
            await server.request("thread/inject_items", threadId=thread, items=items)
        prompt = [{"type": "text", "text": turn.history[-1].text}]
        begun = await server.request("turn/start", threadId=thread, input=prompt, **self.options(turn.effort))
        return str(begun["turn"]["id"])

    async def _follow(self, server: CodexServer, turn: Turn, turn_id: str) -> None:
        replies = _Replies(self, turn)
        compacting = False  # the model is writing a summary, which is not something that it says to the user
        while True:
            match await server.receive():
                # The earlier messages are echoed too, as another turn's.
                case {"method": "rawResponseItem/completed", "params": params}:
                    if params["turnId"] == turn_id and not compacting:
                        replies.add(params["item"])
                case {"method": "rawResponse/completed"} if not compacting:
                    await replies.end()
                case {"method": "item/tool/call", "id": request, "params": params}:
                    server.send(id=request, result=_answer(await replies.result(params["callId"])))
                case {"method": "item/started", "params": {"item": {"type": "contextCompaction"}}}:
                    compacting = True
                case {"method": "item/completed", "params": {"item": {"type": "contextCompaction"}}}:
                    compacting = False
                    turn.listener(COMPACTED)
                case {"method": "turn/completed", "params": {"turn": ended}}:
                    return _require_completed(ended)
                case {"id": request}:
                    server.send(id=request, error={"code": -32601, "message": "Not allowed."})


class _Replies:
    """Gathers the model's items into replies, and runs their calls in order."""

    def __init__(self, engine: CodexEngine, turn: Turn) -> None:
        self._engine = engine
        self._turn = turn
        self._items: list[Json] = []
        self._results: dict[str, Result] = {}
        self._taken_early = False

    def add(self, item: Json) -> None:
        if item["type"] == "reasoning" or item["type"].endswith("_call") or item.get("role") == "assistant":
            self._items.append(item)

    async def result(self, call_id: str) -> Result:
        """Return a call's result, running the calls so far if that one has not been run."""
        # It cannot wait for the reply's end: Codex reports a broken stream only once its calls are answered.
        if call_id not in self._results:
            self._taken_early = True
            await self._take()
        return self._results.pop(call_id)

    async def end(self) -> None:
        if self._items or not self._taken_early:
            await self._take()
        self._taken_early = False

    async def _take(self) -> None:
        items, self._items = self._items, []
        texts, commentary, thoughts, calls, problems = [], [], [], [], []
        for item in items:
            if item["type"] == "message" and item.get("phase") == "commentary":
                commentary += [part["text"] for part in item["content"]]
            elif item["type"] == "message":
                texts += [part["text"] for part in item["content"]]
            elif item["type"] == "reasoning":
                thoughts += [part["text"] for part in item["summary"]]
            else:
                calls.append(_call(item))
                problems.append(_problem(item))
        self._turn.add(self._engine.reply("\n".join(texts), calls, "\n".join(thoughts), None, "\n".join(commentary)))
        for call, problem in zip(calls, problems, strict=True):
            self._results[call.id] = await self._turn.use(call, problem)


def _require_completed(ended: Json) -> None:
    if ended["status"] != "completed":
        reason = ended["error"]["message"] if ended["error"] else ended["status"]
        cut_off = reason.startswith("Incomplete response")  # it has no code of its own
        raise Stopped("bad-reply" if cut_off else "provider-failed", f"Codex failed: {reason}")


def _call(item: Json) -> Call:
    return Call(item.get("call_id") or "", item.get("name") or item["type"], item.get("arguments", {}))


def _problem(item: Json) -> str | None:
    """Return why Codex itself fails this call and never asks for its result, or `None` if it will ask."""
    if item["type"] != "function_call" or item.get("namespace") not in (None, "functions"):
        return "it is not one of the functions on offer"
    try:
        json.loads(item["arguments"])
    except (ValueError, RecursionError):
        return "the arguments are not JSON"
    return None


def _answer(result: Result) -> Json:
    images = [{"type": "inputImage", "imageUrl": image.url} for image in result.images]
    return {"success": not result.failed, "contentItems": [{"type": "inputText", "text": result.text}, *images]}


def _items(turn: Turn) -> Iterator[Json]:
    for message in earlier_messages(turn):
        if isinstance(message, UserMessage):
            yield {"type": "message", "role": "user", "content": responses_content(message.text, message.images)}
            continue
        if message.said:
            yield {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": message.said}]}
        for call in message.calls:
            arguments, output = json.dumps(call.arguments), responses_content(call.result.text, call.result.images)
            yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}
            yield {"type": "function_call_output", "call_id": call.id, "output": output}
