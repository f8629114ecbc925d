"""Takes every tool call through repair, approval and validation, and only then to the tool."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from conch.events import Called, Listener, Refused
from conch.field_names import FieldNames
from conch.history import Call, Result
from conch.person import Approver
from conch.repair import as_sent, problem_with, repair
from conch.tools.base import Tool, ToolError


class ToolSource(Protocol):
    """Offers tools that can change during a chat, as an app does."""

    @property
    def tools(self) -> list[Tool]: ...

    async def refresh(self) -> None:
        """List the tools again, if they may have changed."""


class Toolbox:
    def __init__(
        self,
        tools: Iterable[Tool],
        approver: Approver,
        listener: Listener,
        verbatim: bool = False,
        sources: Sequence[ToolSource] = (),
        raw_calls: bool = False,
        offers: Callable[[Tool], bool] = lambda tool: True,
    ) -> None:
        """With `verbatim`, a result holds what the tool said or the bare cause of a failure, and no advice.

        With `raw_calls`, an app's tool gets its arguments as they were sent.
        """
        self.tools: dict[str, Tool] = {}
        self.originals: dict[str, Tool] = {}  # every tool ever offered, as it was given, by its shown name
        self._fixed_tools = list(tools)
        self._sources = sources
        self._descriptions: Mapping[str, str] = {}
        self._approver = approver
        self._listener = listener
        self._verbatim = verbatim
        self._raw_calls = raw_calls
        self._offers = offers
        self._offer_tools()

    def describe(self, descriptions: Mapping[str, str]) -> None:
        """Replace the descriptions of tools, each given by either of its names. Any other name is passed over."""
        self._descriptions = descriptions
        self._offer_tools()

    async def refresh(self) -> bool:
        """Offer the tools that the sources have now, and say whether the model would see a change."""
        for source in self._sources:
            await source.refresh()
        before = self._definitions()
        self._offer_tools()
        return self._definitions() != before

    def is_raw(self, call: Call) -> bool:
        """Say whether a call goes to its app unmended and unchecked, however often it has failed."""
        tool = self.originals.get(call.name)
        return self._raw_calls and (tool is None or tool.app is not None)

    async def run(self, call: Call, problem: str | None = None) -> Result:
        """Run a call if it is approved and valid, and return its result. A `problem` keeps it from running."""
        shown, tool = self.tools.get(call.name), self.originals.get(call.name)
        raw = self.is_raw(call)
        repaired = as_sent(call.sent) if raw else repair(call.sent, shown.schema if shown else {})
        call.arguments, call.repairs = repaired.arguments, repaired.repairs
        # The chat keeps the names that the model was shown. Everyone else gets the tool's own.
        arguments = FieldNames(tool.schema).restore(call.arguments) if tool else call.arguments
        self._listener(Called(call if arguments == call.arguments else replace(call, arguments=arguments)))

        problem = problem or repaired.problem
        # A raw call that cannot be passed on is refused, so that the events tell which calls reached the app.
        refusal = self._approver.refusal(call.name, tool, {} if raw else arguments) or (problem if raw else None)
        if refusal:
            self._listener(Refused(call.name, refusal))
            return self._failure(refusal, f"The user refused this call: {refusal}", not_run=True)
        if tool is None or shown is None:
            return Result(f"There is no tool named {call.name}.", failed=True, not_run=True)
        if not (problem or raw):
            problem = problem_with(arguments, tool.schema)
        if problem:
            return self._failure(
                problem, f"Not run: {problem}. Call {call.name} again with that corrected.", not_run=True
            )

        try:
            result = await tool.run(**arguments)
        except (ToolError, OSError, ValueError) as error:
            return self._failure(str(error), f"{call.name} failed: {error}")
        if isinstance(result, str):
            return Result(result)
        if tool.app and not result.text and not self._verbatim:
            return replace(result, text="(no text)")
        return result

    def _failure(self, cause: str, explained: str, not_run: bool = False) -> Result:
        return Result(cause if self._verbatim else explained, failed=True, not_run=not_run)

    def _offer_tools(self) -> None:
        """Work out `tools`. A tool keeps the name that it was first shown under, even if it goes and comes back."""
        known_names: dict[tuple[str | None, str], list[str]] = {}
        for name, tool in self.originals.items():
            known_names.setdefault((tool.app, tool.name), []).append(name)
        given = list(self._fixed_tools)
        for source in self._sources:
            given += source.tools
        self.tools = {}
        for tool in filter(self._offers, given):
            earlier = known_names.get((tool.app, tool.name))
            name = earlier.pop(0) if earlier else self._free_name(tool)
            self.originals[name] = tool
            self.tools[name] = replace(tool, name=name, schema=FieldNames(tool.schema).shown_schema())
        for wanted, description in self._descriptions.items():
            named = [name for name in self.tools if wanted in (name, self.originals[name].name)]
            # A name that an app shares with one of Conch's tools means the app's.
            of_apps = [name for name in named if self.tools[name].app]
            for name in of_apps or named:
                self.tools[name] = replace(self.tools[name], description=description)

    def _definitions(self) -> list[object]:
        return [(tool.name, tool.description, tool.schema) for tool in self.tools.values()]

    def _free_name(self, tool: Tool) -> str:
        """Find a name that every provider accepts and no earlier tool has, so an app cannot shadow one of Conch's."""
        name = _portable(tool.name)
        if name in self.originals:
            name = _portable(f"{tool.app}_{tool.name}")
        stem, number = name[:48], 1
        while name in self.originals:
            number += 1
            name = f"{stem}_{number}"
        return name


def _portable(name: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if not re.match(r"[A-Za-z_]", name):
        name = f"_{name}"
    # 64 is the tightest limit; a program such as Claude Code adds a prefix of 12 characters.
    return name[:52]
