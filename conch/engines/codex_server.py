"""Runs Codex with its own tools switched off, and talks JSON-RPC to it.

Its SDK is not used, because that answers tool calls on a thread that cannot be cancelled, apart from the other events.
"""

import asyncio
import itertools
import json
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import PIPE
from typing import Any

from codex_cli_bin import bundled_codex_path

from conch.context import MAX_RESULT_BYTES
from conch.engines.dialects import Json
from conch.events import Stopped
from conch.model import EngineModel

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
    """Sends requests to a running `codex app-server`, and reads its messages."""

    def __init__(self, requests: asyncio.StreamWriter, messages: asyncio.StreamReader) -> None:
        self._requests = requests
        self._messages = messages
        self._ids = itertools.count()
        self._unread: deque[Json] = deque()

    def send(self, **message: Any) -> None:
        """Write one JSON-RPC message."""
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
        """Return Codex's next notification or request."""
        return self._unread.popleft() if self._unread else await self._read()

    async def _read(self) -> Json:
        line = await self._messages.readline()
        if not line:
            raise Stopped("provider-failed", "Codex exited before the turn was finished.")
        return dict(json.loads(line))


@asynccontextmanager
async def codex_server(model: EngineModel, folder: Path) -> AsyncIterator[CodexServer]:
    """Start Codex with its state in `folder`, and kill it when the block ends."""
    environment = dict.fromkeys(("HOME", "CODEX_HOME", "TMPDIR"), str(folder)) | {"OPENAI_API_KEY": model.key}
    settings = _SETTINGS | {
        "model_providers.conch.base_url": f"{model.server}/v1",
        "model_catalog_json": str(await _catalogue(folder, environment)),
    }
    flags = [f"--config={name}={json.dumps(value)}" for name, value in settings.items()]
    process = await asyncio.create_subprocess_exec(
        bundled_codex_path(), *flags, "app-server", stdin=PIPE, stdout=PIPE, cwd=folder, env=environment, limit=64 << 20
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


async def _catalogue(folder: Path, environment: dict[str, str]) -> Path:
    path = folder / "models.json"
    if not path.exists():
        process = await asyncio.create_subprocess_exec(
            bundled_codex_path(), "debug", "models", "--bundled", stdout=PIPE, cwd=folder, env=environment
        )
        bundled, _ = await process.communicate()
        models = [model | _CATALOGUE_CHANGES for model in json.loads(bundled)["models"]]
        path.write_text(json.dumps({"models": models}), encoding="utf-8")
    return path
