"""Asks the person a question on a card, or on an app's form."""

import json
from typing import Any

from conch.home import Home
from conch.person import Person
from conch.tools.base import TEXT, Tool, tool


def ask_tool(home: Home, person: Person) -> Tool:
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


async def ask_form(home: Home, person: Person, question: str, schema: dict[str, Any]) -> dict[str, Any] | None:
    """Put an app's form to the person, and keep it among the cards, with its fields as the options."""
    values = await person.fill_form(question, schema)
    answer = "declined" if values is None else json.dumps(values, ensure_ascii=False)
    home.add("cards", {"question": question, "options": list(schema.get("properties") or ()), "answer": answer})
    return values
