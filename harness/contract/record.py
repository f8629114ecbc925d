"""All that a check may read."""

from itertools import takewhile
from typing import Any

from pydantic import BaseModel

from harness.contract.events import Event, Received, State
from harness.contract.spec import Script


class Record(BaseModel):
    script: Script
    events: list[Event] = []
    state: State = State()
    received: list[Received] = []

    @property
    def expected(self) -> dict[str, Any]:
        return self.script.expected

    @property
    def answer(self) -> str:
        """The last thing that the model said in the last turn."""
        for event in reversed(self.events):
            if event.kind == "user":
                break
            if event.kind == "reply" and event.text.strip():
                return event.text
        return ""

    @property
    def said(self) -> str:
        """All that the model said in the last turn, between its calls too."""
        turn = takewhile(lambda event: event.kind != "user", reversed(self.events))
        return "\n\n".join(reversed([event.text for event in turn if event.kind == "reply"]))

    @property
    def calls(self) -> list[Event]:
        """The tested model's tool calls."""
        return [event for event in self.events if event.kind == "call" and event.role == "tested"]

    def called(self, tool: str) -> list[dict[str, Any]]:
        """The arguments of each of the tested model's calls to one tool."""
        return [call.arguments for call in self.calls if call.name == tool]

    def results(self, tool: str) -> list[str]:
        """What that tool gave the tested model, each time that it did not fail."""
        answered = (event for event in self.events if event.kind == "result" and event.role == "tested")
        return [event.text for event in answered if event.name == tool and not event.failed]

    def sent(self, action: str) -> list[dict[str, Any]]:
        """What the fixtures received for one action, such as `POST /contact` or a tool's name."""
        return [request.data for request in self.received if request.action == action]
