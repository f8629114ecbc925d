"""Keeps facts in the home folder, which every chat shares."""

import re

from conch.home import Home
from conch.tools.base import TEXT, Tool, tool

MAX_RECALLED = 20


def memory_tools(home: Home) -> list[Tool]:
    async def remember(fact: str) -> str:
        home.add("memories", fact)
        return "Saved."

    async def recall(query: str = "") -> str:
        # Ranked, not filtered: a question seldom uses the words of the fact that answers it.
        newest_first = reversed(home.entries("memories"))
        facts = sorted(newest_first, key=lambda fact: -len(_words(fact) & _words(query)))
        return "\n".join(f"- {fact}" for fact in facts[:MAX_RECALLED]) or "Nothing is saved."

    return [
        tool(remember, "Save a fact for later chats, as a full sentence.", fact=TEXT),
        tool(recall, "Look up what the user told you in earlier chats.", optional=("query",), query=TEXT),
    ]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
