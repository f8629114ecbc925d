"""Gives a reference solution the chat as it arrived on the wire, and nothing else."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

ToolCall = tuple[str, dict[str, Any]]


class Stuck(Exception):
    """Says that the chat does not hold what the solution needs."""


class Calling(BaseException):
    """Suspends a solution until these calls have results. It is then run again from its start."""

    def __init__(self, calls: Sequence[ToolCall]) -> None:
        self.calls = calls


@dataclass
class Seen:
    """Holds a message from the person, or a tool's result. An attached PDF file is among the `images`."""

    text: str
    images: list[bytes] = field(default_factory=list)

    def find(self, pattern: str) -> str:
        """Return the first group of the pattern's first match. Raises `Stuck` if there is none."""
        if match := re.search(pattern, self.text):
            return match[1]
        raise Stuck(f"nothing matches {pattern} in: {self.text[:300]}")

    def ref(self, label: str, role: str | None = None) -> str:
        """Return the ref of the page's first element with this label, or else with this text.

        `role`, such as `button`, tells apart elements that share a label. Raises `Stuck` if there is none.
        """
        start = rf"- '?{re.escape(role)} " if role else ""
        words = re.escape(label)
        labelled = rf'{start}"{words}"[^\n]*?\[ref=(\w+)\]'
        # An element with no label has its text after its ref, or on a line of its own below.
        with_text = rf'{start}\[ref=(\w+)\][^\n:]*:(?:\n *- /url: .*)?(?:\n *- \w+:)? "?{words}"?$'
        match = re.search(labelled, self.text) or re.search(with_text, self.text, re.MULTILINE)
        return match[1] if match else self.find(labelled)

    def download(self) -> str:
        """Return the workspace path of the file that a browser action downloaded. Raises `Stuck` if it has none."""
        return self.find(r"(?m)^Downloaded to the workspace: (.+)")

    def json(self) -> Any:
        """Parse the text as JSON, or as a list with one JSON value on each line. Raises `Stuck` if it is neither."""
        try:
            return json.loads(self.text)
        except ValueError:
            lines = self.text.splitlines() or [""]
        try:
            return [json.loads(line) for line in lines]  # Pydantic AI sends each item of a list as a block of its own
        except ValueError:
            raise Stuck(f"this is not JSON: {self.text[:300]}") from None


@dataclass
class Chat:
    """Shows a solution what a model would see, and lets it call tools.

    The solution is run again from its start for each reply, so it must keep no state of its own.
    """

    system: str = ""
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)  # each tool's schema, as it was sent
    earlier: Seen = field(default_factory=lambda: Seen(""))  # all the text before `prompt`
    prompt: Seen = field(default_factory=lambda: Seen(""))  # the person's latest message
    results: list[Seen] = field(default_factory=list)  # those since `prompt` that the solution has yet to take
    turn: int = 0  # how many messages the person has sent in this chat

    def call(self, tool: str, /, **arguments: Any) -> Seen:
        """Call one tool, and return its result."""
        return self.call_together((tool, arguments))[0]

    def call_together(self, *calls: ToolCall) -> list[Seen]:
        """Make parallel calls in one reply, and return their results."""
        if len(self.results) < len(calls):
            raise Calling(calls)
        taken, self.results = self.results[: len(calls)], self.results[len(calls) :]
        return taken

    def open_site(self) -> Seen:
        """Open the URL in the prompt, and return the page."""
        return self.call("browser_open", url=self.prompt.find(r"(http://[\w.:/-]*[\w/])"))

    def begin_turn(self, prompt: Seen) -> None:
        self.turn += 1
        self.earlier = Seen("\n".join(seen.text for seen in (self.earlier, self.prompt, *self.results)))
        self.prompt, self.results = prompt, []


Solve = Callable[[Chat], str]
