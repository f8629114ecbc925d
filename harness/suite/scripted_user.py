"""Plays a simulated user for the controls, so that a task can be proved with no key."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from harness.contract.spec import Script
from harness.suite.solving import Chat, Solve

UserSays = Sequence[str] | Solve  # their messages, or a function of the chat as they see it
HELLO = "Hello."  # opens a chat that nothing else does


def scripted_user(says: UserSays, script: Script) -> Solve:
    """Return the user's part. It is given a chat whose `turn` is the number of the message that they are to write."""
    sides = [
        "assistant",
        *(message.role for message in script.earlier_chat),
        *["user", "assistant"] * len(script.turns),
    ]
    heard_before = sum(side == "assistant" for side, _ in groupby(sides)) - 1

    def play(chat: Chat) -> str:
        chat = replace(chat, turn=chat.turn - heard_before)
        if callable(says):
            return says(chat)
        lines = says or ([] if script.turns else [HELLO])
        return lines[chat.turn - 1] if chat.turn <= len(lines) else script.stop_words[0]

    return play
