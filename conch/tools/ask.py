"""Asks the person a question on a card."""

from conch.home import Home
from conch.person import Person
from conch.tools.base import TEXT, Tool, tool


def ask_tool(home: Home, person: Person) -> Tool:
    """Make the `ask` tool."""

    async def ask(question: str, options: list[str]) -> str:
        answer = await person.answer_card(question, options)
        home.add("cards", {"question": question, "options": options, "answer": answer})
        return f"The user answered: {answer}"

    return tool(
        ask,
        "Ask the user a question on a card with options to pick from, and get the answer.",
        question=TEXT,
        options={"type": "array", "items": TEXT, "minItems": 2},
    )
