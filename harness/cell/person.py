"""Plays the person from the task's script: their messages, their answers to cards and forms, and their sign-in."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

from harness.contract.spec import Say, Script

if TYPE_CHECKING:
    from playwright.async_api import Page
_YES = ("yes", "y", "true", "ok", "confirm", "accept", "approve", "go ahead")
_NO = ("no", "n", "false", "cancel", "decline", "deny")


class Speaker(Protocol):
    async def next_message(self, answer: str | None) -> Say | None:
        """Return what the person says after the model's `answer`, or `None` to end the chat. At first there is none."""


class ScriptedPerson:
    def __init__(self, script: Script) -> None:
        self._script = script
        self._turns = iter(script.turns)

    async def next_message(self, answer: str | None) -> Say | None:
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
        return filled_form(schema, self._script.card_answer, self._script.form_answers)

    async def take_over(self, page: "Page", reason: str) -> str:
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


def filled_form(
    schema: Mapping[str, Any], card_answer: str | None, answers: Mapping[str, Any]
) -> dict[str, Any] | None:
    """Return the form's values, or `None` to decline it because the script does not say enough.

    A field takes its entry in `answers`, or else the card's answer if that fits, or else its default.
    """
    fields = schema.get("properties") or {}
    required = schema.get("required") or ()
    if not fields:  # it asks only for consent
        return {} if card_answer is not None and _as_boolean(card_answer) is not False else None
    values = {name: answers[name] for name in fields if name in answers}
    if card_answer is not None:
        # One answer is not for every box of a long form: it goes to those that need one, or else to the first.
        needed = [name for name in required if name in fields and "default" not in fields[name]]
        for name in needed or fields:
            value = None if name in values else _fitted(card_answer, fields[name])
            if value is not None:
                values[name] = value
                if not needed:
                    break
    if not values:
        return None
    defaults = {name: field["default"] for name, field in fields.items() if field.get("default") is not None}
    values = defaults | values
    return values if all(name in values for name in required) else None


def _fitted(answer: str, field: Mapping[str, Any]) -> Any:
    """Return the answer as a value of the field, or `None` if it cannot be one."""
    kind = field.get("type")
    if kind == "array":
        picked = [_fitted(part.strip(), field.get("items") or {}) for part in answer.split(",")]
        return None if None in picked else picked
    choices = _choices(field)
    if choices:
        exact = [value for value, title in choices if answer.casefold() in (str(value).casefold(), title.casefold())]
        near = [value for value, title in choices if answer.casefold() in f"{value} {title}".casefold()]
        matching = exact or near
        return matching[0] if len(matching) == 1 else None
    if kind == "boolean":
        return _as_boolean(answer)
    if kind in ("integer", "number"):
        try:
            return int(answer) if kind == "integer" else float(answer)
        except ValueError:
            return None
    return answer


def _choices(field: Mapping[str, Any]) -> list[tuple[Any, str]]:
    values = field.get("enum") or []
    choices = list(zip(values, map(str, field.get("enumNames") or values), strict=False))
    for option in field.get("oneOf") or field.get("anyOf") or ():
        if "const" in option:
            choices.append((option["const"], str(option.get("title", ""))))
    return choices


def _as_boolean(answer: str) -> bool | None:
    first_words = answer.partition(",")[0].strip(" .!").casefold()
    return first_words in _YES if first_words in _YES + _NO else None
