"""Runs a shell command in the workspace."""

import asyncio
import contextlib
import os
import signal
from dataclasses import replace

from conch.history import Result
from conch.home import Home
from conch.person import Approver
from conch.tools.base import TEXT, Tool, ToolError, tool

MAX_SECONDS = 60


def shell_tool(home: Home, approver: Approver) -> Tool:
    async def shell(command: str) -> Result:
        process = await asyncio.create_subprocess_shell(
            command,
            cwd=home.workspace,
            env={"PATH": os.environ.get("PATH", os.defpath), "HOME": str(home.workspace)},  # no key
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            output, _ = await asyncio.wait_for(process.communicate(), MAX_SECONDS)
        except TimeoutError:
            raise ToolError(f"it ran for more than {MAX_SECONDS} s") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        text = f"{output.decode(errors='replace')}[exit status {process.returncode}]"
        return Result(text, failed=process.returncode != 0)

    offered = tool(shell, "Run a shell command. The user may refuse it, so prefer the other tools.", command=TEXT)
    if approver.refusal(offered.name, offered, {}):  # whatever the command
        return replace(offered, description="Run a shell command. Every call will be refused, so use the other tools.")
    return offered
