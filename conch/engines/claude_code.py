"""Runs Claude Code, the real program, with Conch's tools in place of its own."""

import asyncio
import json
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import claude_agent_sdk as sdk
from mcp import types
from mcp.server.lowlevel import Server

from conch.context import MAX_RESULT_BYTES
from conch.engines.answers import require_finish
from conch.engines.base import COMPACTED, ProgramEngine, earlier_messages, provider_errors
from conch.engines.blocks import anthropic_content, anthropic_messages, mcp_result
from conch.engines.dialects import Json
from conch.events import Stopped
from conch.history import Call, Reply, Result, UserMessage
from conch.tools.base import Tool
from conch.turn import Turn

# By call id. Claude Code may ask for a result before the reply is whole, or after Conch has run the call.
Results = defaultdict[str, asyncio.Queue[Result]]
PREFIX = "mcp__conch__"
INTERRUPT_SECONDS = 10
_SWITCHES = {
    "API_TIMEOUT_MS": "3600000",  # Conch's own time limit holds instead
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_TELEMETRY": "1",
}


class ClaudeCodeEngine(ProgramEngine):
    """Drives Claude Code through its SDK, and offers it Conch's tools as an MCP server."""

    async def respond(self, turn: Turn) -> None:
        results: Results = defaultdict(asyncio.Queue)
        with provider_errors(sdk.ClaudeSDKError):
            async with sdk.ClaudeSDKClient(self._options(turn, results)) as client:
                await client.query(turn.history[-1].text)
                try:
                    await self._follow(client, turn, results)
                except BaseException:
                    # Closing alone would let it go on asking the model. If it cannot answer, closing kills it.
                    with suppress(Exception):
                        await asyncio.wait_for(client.interrupt(), INTERRUPT_SECONDS)
                    raise

    async def _follow(self, client: sdk.ClaudeSDKClient, turn: Turn, results: Results) -> None:
        blocks: list[sdk.ContentBlock] = []
        stop_reason = None
        async for message in client.receive_response():
            match message:
                case sdk.StreamEvent(event={"type": "message_start"}):
                    blocks, stop_reason = [], None
                case sdk.AssistantMessage():
                    blocks += message.content
                case sdk.StreamEvent(event={"type": "message_delta", "delta": delta}):
                    stop_reason = delta.get("stop_reason")
                case sdk.StreamEvent(event={"type": "message_stop"}):
                    require_finish(stop_reason)
                    reply = self._read(blocks)
                    turn.add(reply)
                    for call in reply.calls:
                        results[call.id].put_nowait(await _use(call, turn))
                case sdk.SystemMessage(subtype="compact_boundary"):
                    turn.listener(COMPACTED)
                case sdk.ResultMessage(is_error=False):
                    return
                case sdk.ResultMessage():
                    raise Stopped("provider-failed", f"Claude Code failed: {message.result or message.errors}")
        raise Stopped("provider-failed", "Claude Code exited before the turn was finished.")

    def _read(self, blocks: list[sdk.ContentBlock]) -> Reply:
        texts, thoughts, calls = [], [], []
        for block in blocks:
            if isinstance(block, sdk.TextBlock):
                texts.append(block.text)
            elif isinstance(block, sdk.ThinkingBlock):
                thoughts.append(block.thinking)
            elif isinstance(block, sdk.ToolUseBlock):
                calls.append(Call(block.id, block.name, block.input))
        return self.reply("\n".join(texts), calls, "\n".join(thoughts))

    def _options(self, turn: Turn, results: Results) -> sdk.ClaudeAgentOptions:
        folder = self.folder(turn)
        options = self.options(turn.effort)
        variables = dict.fromkeys(("HOME", "CLAUDE_CONFIG_DIR", "TMPDIR"), str(folder)) | {
            "ANTHROPIC_BASE_URL": self.model.server,
            "ANTHROPIC_API_KEY": self.model.key,
            "CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(options.pop("max_output_tokens")),
        }
        if self.model.effort:
            variables["CLAUDE_CODE_ALWAYS_ENABLE_EFFORT"] = "1"  # or it sends none to a model that it does not know
        return sdk.ClaudeAgentOptions(
            model=self.model.id,
            system_prompt=turn.system,
            cwd=folder,
            env=variables | _SWITCHES,
            resume=_transcript(turn, folder),
            tools=[],
            extra_args={"bare": None},  # or it tells the model its folder, platform, name and the date
            verbatim_prompts=True,  # or `@file` in a message would read that file
            setting_sources=[],
            strict_mcp_config=True,
            mcp_servers={"conch": {"type": "sdk", "name": "conch", "instance": _server(self.tools(turn), results)}},
            allowed_tools=["mcp__conch"],  # Conch's approver judges these
            permission_mode="dontAsk",  # which denies all else
            include_partial_messages=True,  # the only sign that a reply is whole
            max_buffer_size=32 << 20,  # a screenshot overflows the default
            **options,
        )


async def _use(call: Call, turn: Turn) -> Result:
    # Claude Code itself tells the model that any other name is unknown.
    problem = None if call.name.startswith(PREFIX) else f"its name must start with {PREFIX}"
    call.name = call.name.removeprefix(PREFIX)
    return await turn.use(call, problem)


def _server(tools: list[Tool], results: Results) -> Server[Any]:
    """Return an MCP server for the tools. The SDK's helper would validate arguments before Conch can repair them."""
    size = {"anthropic/maxResultSizeChars": 2 * MAX_RESULT_BYTES}  # or a long result becomes a file's path
    listed = [
        types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema, _meta=size) for tool in tools
    ]

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listed)

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        call_id = str(dict(params.meta or {})["claudecode/toolUseId"])
        result = await results[call_id].get()
        return types.CallToolResult.model_validate(mcp_result(result))

    return Server("conch", on_list_tools=list_tools, on_call_tool=call_tool)


def _transcript(turn: Turn, folder: Path) -> str | None:
    """Write the chat so far as a transcript that Claude Code can resume, and return its path."""
    common = {"sessionId": str(uuid.uuid4()), "timestamp": datetime.now(UTC).isoformat()}
    lines, parent = [], None
    for message in _messages(turn):
        entry = {"type": message["role"], "uuid": str(uuid.uuid4()), "parentUuid": parent}
        lines.append(json.dumps(common | entry | {"message": message}) + "\n")
        parent = entry["uuid"]
    if not lines:
        return None
    path = folder / "chat.jsonl"
    path.write_text("".join(lines), encoding="utf-8")
    return str(path)


def _messages(turn: Turn) -> Iterator[Json]:
    for message in earlier_messages(turn):
        if isinstance(message, UserMessage):
            yield {"role": "user", "content": anthropic_content(message.text, message.images)}
        else:
            yield from anthropic_messages(message, {call.id: call for call in message.calls}, turn.model, prefix=PREFIX)
