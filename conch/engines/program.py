"""Holds what the engines for programs share. A program runs the loop with its model, and Conch runs the tools.

Each turn starts the program afresh from Conch's history, so that no other record of a chat has to be kept in step.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from conch.engines.base import Engine
from conch.events import Note
from conch.history import Reply, UserMessage
from conch.tools.base import Tool
from conch.turn import Turn

COMPACTED = Note("trimmed", "The program replaced the chat so far with a summary, to fit the context.")


class ProgramEngine(Engine):
    """Leaves the loop of replies and calls to another program."""

    def folder(self, turn: Turn) -> Path:
        """Return the folder for the program's state. It is beside the workspace, so no file tool reaches it."""
        folder = turn.home.root / self.model.provider
        folder.mkdir(exist_ok=True)
        return folder

    def tools(self, turn: Turn) -> list[Tool]:
        """Return the turn's tools, with schemas that the program's provider accepts."""
        return [replace(tool, schema=self.schema(tool)) for tool in turn.toolbox.tools.values()]


def earlier_messages(turn: Turn) -> Iterator[UserMessage | Reply]:
    """Yield the chat before its last message, with call ids that every provider accepts."""
    for position, message in enumerate(turn.history[:-1]):
        if isinstance(message, Reply):
            calls = [
                replace(call, id=f"call_{position}_{index}", result=call.result.seen_by(turn.model))
                for index, call in enumerate(message.calls)
            ]
            message = replace(message, calls=calls)
        yield message
