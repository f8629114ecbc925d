"""Takes every tool call through repair, approval and validation, and only then to the tool."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from conch.events import Called, Listener, Refused
from conch.history import Call, Result
from conch.person import Approver
from conch.repair import problem_with, repair
from conch.tools.base import Tool, ToolError


class Toolbox:
    """Holds the tools on offer, by the names that the model is shown, and runs the model's calls."""

    def __init__(self, tools: Iterable[Tool], approver: Approver, listener: Listener, verbatim: bool = False) -> None:
        """With `verbatim`, a result holds what the tool said or the bare cause of a failure, and no advice."""
        self.tools: dict[str, Tool] = {}
        self.original_names: dict[str, str] = {}
        for tool in tools:
            name = self._free_name(tool)
            self.tools[name] = replace(tool, name=name)
            self.original_names[name] = tool.name
        self._approver = approver
        self._listener = listener
        self._verbatim = verbatim

    def describe(self, descriptions: Mapping[str, str]) -> None:
        """Replace the descriptions of tools, each given by either of its names. Any other name is passed over."""
        for wanted, description in descriptions.items():
            named = [name for name, original in self.original_names.items() if wanted in (name, original)]
            # A name that an app shares with one of Conch's tools means the app's.
            of_apps = [name for name in named if self.tools[name].app]
            for name in of_apps or named:
                self.tools[name] = replace(self.tools[name], description=description)

    async def run(self, call: Call, problem: str | None = None) -> Result:
        """Run a call if it is approved and valid, and return its result. A `problem` keeps it from running."""
        tool = self.tools.get(call.name)
        repaired = repair(call.sent, tool.schema if tool else {})
        call.arguments, call.repairs = repaired.arguments, repaired.repairs
        self._listener(Called(call))

        refusal = self._approver.refusal(call.name, tool, call.arguments)
        if refusal:
            self._listener(Refused(call.name, refusal))
            return self._failure(refusal, f"The user refused this call: {refusal}")
        if tool is None:
            return Result(f"There is no tool named {call.name}.", failed=True)
        problem = problem or repaired.problem or problem_with(call.arguments, tool.schema)
        if problem:
            return self._failure(problem, f"Not run: {problem}. Call {call.name} again with that corrected.")

        try:
            result = await tool.run(**call.arguments)
        except (ToolError, OSError, ValueError) as error:
            return self._failure(str(error), f"{call.name} failed: {error}")
        if isinstance(result, str):
            return Result(result)
        if tool.app and not result.text and not self._verbatim:
            return replace(result, text="(no text)")
        return result

    def _failure(self, cause: str, explained: str) -> Result:
        return Result(cause if self._verbatim else explained, failed=True)

    def _free_name(self, tool: Tool) -> str:
        """Find a name that every provider accepts and no earlier tool has, so an app cannot shadow one of Conch's."""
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
    if not re.match(r"[A-Za-z_]", name):
        name = f"_{name}"
    # 64 is the tightest limit; a program such as Claude Code adds a prefix of 12 characters.
    return name[:52]
