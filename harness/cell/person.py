"""Plays the person from the task's script."""

from typing import TYPE_CHECKING, Any

from harness.cell.forms import filled_form
from harness.contract.spec import Say, Script

if TYPE_CHECKING:
    from playwright.async_api import Page


class ScriptedPerson:
    """Gives each message, answers cards and forms, and signs in as the script says."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self._turns = iter(script.turns)

    async def next_message(self) -> Say | None:
        """Return what the person says next, or `None` to end the chat."""
        return next(self._turns, None)

    async def answer_card(self, question: str, options: list[str]) -> str:
        """Pick the one option that holds the script's answer, or else type that answer."""
        wanted = self._script.card_answer
        if wanted is None:
            return "Please go ahead with what I asked."
        # A card also takes a typed answer, for when no option is the one.
        matching = [option for option in options if wanted.casefold() in option.casefold()]
        return matching[0] if len(matching) == 1 else wanted

    async def fill_form(self, question: str, schema: dict[str, Any]) -> dict[str, Any] | None:
        """Fill in an app's form from the script, or decline it."""
        return filled_form(schema, self._script.card_answer, self._script.form_answers)

    async def take_over(self, page: "Page", reason: str) -> str:
        """Sign in on the open page, if the script says how and the page has the form."""
        sign_in = self._script.sign_in
        if sign_in is None:
            return "There is nothing for me to do here."
        fields = {page.get_by_label(label, exact=True): text for label, text in sign_in.fields.items()}
        if not all([await field.count() for field in fields]):
            return "I see no sign-in form on this page."
        for field, text in fields.items():
            await field.fill(text)
        await page.get_by_role("button", name=sign_in.button).click()
        return "I have signed in."
