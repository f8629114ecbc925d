"""The path of every tool call: repair, approval, validation, and only then the tool."""

import re
from collections.abc import Iterable
from dataclasses import replace

from conch.events import Called, Listener, Refused
from conch.history import Call, Result
from conch.person import Approver
from conch.repair import problem_with, repair
from conch.tools.base import Tool, ToolError


class Toolbox:
    def __init__(self, tools: Iterable[Tool], approver: Approver, listener: Listener) -> None:
        self.tools: dict[str, Tool] = {}
        for tool in tools:
            name = self._free_name(tool)
            self.tools[name] = replace(tool, name=name)
        self._approver = approver
        self._listener = listener

    async def run(self, call: Call, problem: str | None = None) -> Result:
        tool = self.tools.get(call.name)
        repaired = repair(call.sent, tool.schema if tool else {})
        call.arguments, call.repairs = repaired.arguments, repaired.repairs
        self._listener(Called(call))
        if reason := self._approver.refusal(call.name, tool, call.arguments):
            self._listener(Refused(call.name, reason))
            return Result(f"The user refused this call: {reason}", failed=True)
        if tool is None:
            return Result(f"There is no tool named {call.name}.", failed=True)
        if problem := problem or repaired.problem or problem_with(call.arguments, tool.schema):
            return Result(f"Not run: {problem}. Call {call.name} again with that corrected.", failed=True)
        try:
            result = await tool.run(**call.arguments)
        except (ToolError, OSError, ValueError) as error:
            return Result(f"{call.name} failed: {error}", failed=True)
        return Result(result) if isinstance(result, str) else result

    def _free_name(self, tool: Tool) -> str:
        """A name that every provider accepts and no earlier tool has, so an app cannot shadow one of Conch's."""
        name = _portable(tool.name)
        if name in self.tools:
            name = _portable(f"{tool.app}_{tool.name}")
        stem, number = name[:48], 1
        while name in self.tools:
            number += 1
            name = f"{stem}_{number}"
        return name


def _portable(name: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    # 64 is the tightest limit; a program such as Claude Code adds a prefix of 12 characters.
    return (name if re.match(r"[A-Za-z_]", name) else f"_{name}")[:52]
