"""Gives a case the three functions of a task: its script, its check and its solution."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any

from harness.checks.check import Findings, Part
from harness.checks.expect import add_results, commands_of
from harness.checks.expect.expectation import Expectation
from harness.checks.expect.workspace import Succeeds, after_command, service_commands
from harness.contract.record import Record, UnknownToolError
from harness.contract.spec import Say, Script, SignIn
from harness.contract.tools import unknown_argument
from harness.contract.values import as_text
from harness.suite.loaders.task_file.cases import CallStep, Case, SayStep, Steps, SuitePath
from harness.suite.loaders.task_file.document import Location
from harness.suite.placeholders import Row
from harness.suite.scripted_user import HELLO
from harness.suite.solving import Chat


@dataclass(frozen=True)
class CaseTask(Part):
    function = None
    read_case: Callable[[], Case]
    place: Callable[[Location], str]  # gives the file and line of a field
    row: Row  # of its table, if it has one

    @cached_property
    def case(self) -> Case:
        """It is built on first use, since a run often takes only a few of a large table's."""
        return self.read_case()

    def script(self, random: Random) -> Script:
        case = self.case
        files: dict[str, str | bytes | Path] = {}
        for name, content in case.files.items():
            files[name] = Path(content.path) if isinstance(content, SuitePath) else content
        expected_files = [glob for one in self._expectations() for glob in one.kept_files()]
        history: list[Any] = [message.model_dump(exclude_none=True) for message in case.history]
        # As plain data, so that a mistake that `Script` finds has the function's name in its location.
        functions: dict[str, Any] = {name: one.model_dump(by_alias=True) for name, one in case.functions.items()}
        return Script(
            turns=self.turns(),
            user=case.brief,
            max_turns=case.max_turns,
            user_guidelines=case.user_guidelines,
            stop_words=case.stop_words,
            user_tools=case.user_tools,
            max_messages=case.max_messages,
            max_errors=case.max_errors,
            system=case.system,
            history=history,
            functions=functions,
            response_schema=case.response_schema,
            tools=case.tools,
            apps=case.apps,
            refusals_fail=case.refusals_fail,
            raw_calls=case.raw_calls,
            files=files,
            setup=case.setup,
            after=after_command(commands_of(self._expectations())),
            after_in=service_commands(self._expectations()),
            keep=list(dict.fromkeys([*case.keep, *expected_files])),
            site=case.site,
            data=case.data,
            card_answer=case.card_answer,
            form_answers=case.form_answers,
            sign_in=SignIn(**case.sign_in.model_dump()) if case.sign_in else None,
            expected=dict(self.row),
        )

    def check_tools(self, record: Record) -> None:
        """Raise `UnknownToolError`, with the file and line, for a tool or an argument that was not offered."""
        record = self._with_own_app_names(record)
        for location, name in self.case.tool_names():
            try:
                record.shown_names(name)
            except UnknownToolError as error:
                raise UnknownToolError(f"{self.place(location)}: {error}") from None
        for location, name, arguments in self.case.argument_names():
            shown = record.shown_names(name)
            tools = [tool for tool in record.tools or () if tool.name in shown]
            problems = [unknown_argument(name, arguments, tool.arguments) for tool in tools]
            if problems and all(problems):  # two servers may have a tool of that name
                raise UnknownToolError(f"{self.place(location)}: {problems[0]}")

    def add_to(self, findings: Findings, record: Record) -> None:
        self.check_tools(record)  # a wrong name is the task's error, whatever the model did
        record = self._with_own_app_names(record)
        if record.expected != self.row:  # `recheck` goes by today's table
            record = record.model_copy(update={"script": record.script.model_copy(update={"expected": dict(self.row)})})
        for number, turn in enumerate(self.case.prompt, 1):
            if not isinstance(turn, str) and turn.expect:
                add_results(findings, turn.expect, record.turn(number))
        add_results(findings, self._expectations(), record)

    def solve(self, chat: Chat) -> str:
        return self.play(self.case.solution, chat)

    def play(self, steps: Steps, chat: Chat) -> str:
        """Play the steps that belong to the chat's current turn. Each `say` ends a turn."""
        turns_to_skip = self._turn_index(chat, self.case.user_says(steps))
        for step in steps:
            if isinstance(step, SayStep):
                if not turns_to_skip:
                    return step.say
                turns_to_skip -= 1
            elif isinstance(step, CallStep) and not turns_to_skip:
                tool = _shown_name(step.call, chat, self.case.apps)
                chat.call(tool, **_typed(step.arguments, chat.tools.get(tool, {})))
        return "Done."

    def turns(self) -> list[Say]:
        return [
            Say(text=turn) if isinstance(turn, str) else Say(**turn.model_dump(exclude={"expect"}))
            for turn in self.case.prompt
        ]

    def _with_own_app_names(self, record: Record) -> Record:
        """Let SERVER.TOOL name the tool of the server that a variant starts in SERVER's place."""
        if not record.tools or record.script.apps == self.case.apps:
            return record
        own = dict(zip(record.script.apps, self.case.apps, strict=False))
        tools = [tool.model_copy(update={"app": own.get(tool.app or "", tool.app)}) for tool in record.tools]
        return record.model_copy(update={"tools": tools})

    def _expectations(self) -> list[Expectation]:
        """Return those that are about the whole cell."""
        case = self.case
        name = "after succeeds" if commands_of(case.expect) else ""
        return [*([Succeeds(succeeds=case.after, name=name)] if case.after else []), *case.expect, *case.always]

    def _turn_index(self, chat: Chat, user_says: list[str]) -> int:
        """Find the current turn by its text, and among turns with the same text by its place in its chat."""
        fits, place = [], sum(message.user is not None for message in self.case.history)
        for turn in [*self.turns(), *(Say(text=text) for text in user_says)] or [Say(text=HELLO)]:
            place = 1 if turn.new_chat else place + 1
            fits.append((turn.text.strip() == chat.prompt.text.strip(), place == chat.turn))
        if not any(same_text for same_text, _ in fits) and fits[-1] == max(fits):
            return len(fits) - 1  # whose text a variant has replaced
        return fits.index(max(fits))


def _shown_name(name: str, chat: Chat, apps: list[str]) -> str:
    """Return the name under which a server's tool was offered, since a provider takes no `db.drop`."""
    portable = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    for shown in (name, portable[:52], f"_{portable}"[:52]):
        if shown in chat.tools:
            return shown
    for app in apps:  # SERVER.TOOL, where this server was the first to offer that name
        if name.startswith(f"{app}."):
            return _shown_name(name.removeprefix(f"{app}."), chat, [])
    return name


def _typed(value: Any, schema: Any) -> Any:
    """Give a value the type that the tool asks for, since a table's cell is text and YAML's 42 may be an id."""
    if not isinstance(schema, dict):
        return value
    if isinstance(value, dict):
        return {name: _typed(inner, schema.get("properties", {}).get(name)) for name, inner in value.items()}
    if isinstance(value, list):
        return [_typed(item, schema.get("items")) for item in value]
    types: set[str] = set()
    for option in schema.get("anyOf", [schema]):
        declared = option.get("type", []) if isinstance(option, dict) else []
        types.update([declared] if isinstance(declared, str) else declared)
    types.discard("null")
    if types == {"string"}:
        return as_text(value)
    if isinstance(value, str) and types and "string" not in types:
        try:
            return json.loads(value.lower() if types == {"boolean"} else value)
        except ValueError:
            return value
    return value
