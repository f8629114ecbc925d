"""What a reference solution works with: the chat as it arrived on the wire, and nothing else."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

ToolCall = tuple[str, dict[str, Any]]


class Stuck(Exception):
    """The wire does not hold what the solution needs."""


class Calling(BaseException):
    """Suspends a solution until these calls have results. It is then run again from its start."""

    def __init__(self, calls: Sequence[ToolCall]) -> None:
        self.calls = calls


@dataclass
class Seen:
    """A message from the person, or a tool's result."""

    text: str
    images: list[bytes] = field(default_factory=list)

    def find(self, pattern: str) -> str:
        """The first group of the pattern's first match."""
        if match := re.search(pattern, self.text):
            return match[1]
        raise Stuck(f"nothing matches {pattern} in: {self.text[:300]}")

    def ref(self, label: str) -> str:
        """The ref of the page's element with this label."""
        return self.find(rf'"{re.escape(label)}"[^\n]*?\[ref=(\w+)\]')

    def json(self) -> Any:
        try:
            return json.loads(self.text)
        except ValueError:
            raise Stuck(f"this is not JSON: {self.text[:300]}") from None


@dataclass
class Chat:
    system: str = ""
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)  # each tool's schema, as it was sent
    earlier: Seen = field(default_factory=lambda: Seen(""))  # all the text before `prompt`
    prompt: Seen = field(default_factory=lambda: Seen(""))  # the person's latest message
    results: list[Seen] = field(default_factory=list)  # those since `prompt` that the solution has yet to take

    def call(self, tool: str, /, **arguments: Any) -> Seen:
        return self.call_together((tool, arguments))[0]

    def call_together(self, *calls: ToolCall) -> list[Seen]:
        """Makes parallel calls, in one reply."""
        if len(self.results) < len(calls):
            raise Calling(calls)
        taken, self.results = self.results[: len(calls)], self.results[len(calls) :]
        return taken

    def open_site(self) -> Seen:
        """Opens the URL in the prompt."""
        return self.call("browser_open", url=self.prompt.find(r"(http://[\w.:/-]*[\w/])"))

    def begin_turn(self, prompt: Seen) -> None:
        self.earlier = Seen("\n".join(seen.text for seen in (self.earlier, self.prompt, *self.results)))
        self.prompt, self.results = prompt, []


Solve = Callable[[Chat], str]
