"""Defines how a task file, or one cell of its table, writes a history, attachments and functions."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from harness.checks.expect.expectation import Schema, Strict, Text, Words, as_list, as_mapping
from harness.contract.untrusted import parse_untrusted


class HistoryMessage(Strict):
    """Gives one earlier message. It has either `user` or `assistant`."""

    user: Words | None = Field(default=None, description="What the person said.")
    assistant: Words | None = Field(default=None, description="What they were answered.")

    @model_validator(mode="before")
    @classmethod
    def _as_logged(cls, value: Any) -> Any:
        """Also take a message as an API's log has it."""
        if isinstance(value, dict) and value.keys() == {"role", "content"}:
            value = {str(value["role"]).strip().lower(): value["content"]}
        if not isinstance(value, dict):
            raise ValueError('it must be a list of messages. In a cell, write [{"user": "Hi"}, {"assistant": "Hello"}]')
        if len(value) != 1:
            raise ValueError("write each message as `- user: TEXT` or `- assistant: TEXT`, with a dash of its own")
        if "system" in value:
            raise ValueError("a system prompt goes in the case's own `system`")
        return value


class ReturnFields(Strict):
    """Gives the result of the calls that match."""

    arguments: Annotated[dict[str, Any], BeforeValidator(as_mapping, json_schema_input_type=dict[str, Any] | str)] = (
        Field(default={}, alias="with", description="Arguments that the call has, among others. Without it, any call.")
    )
    result: Text = Field(description="What the model is given.")


def _as_results(value: Any) -> Any:
    return [value] if isinstance(value, dict) and value.keys() & {"with", "result"} else value


class FunctionFields(Strict):
    """Describes a tool that has no server."""

    description: Text = Field(default="", description="What the model is told of it.")
    parameters: Schema = Field(default={"type": "object", "properties": {}}, description="A JSON Schema.")
    returns: Annotated[
        Annotated[Text, Tag("<text>")] | Annotated[list[ReturnFields], Tag("<list>")],
        Discriminator(lambda value: "<list>" if isinstance(value, list) else "<text>"),
        BeforeValidator(_as_results),
    ] = Field(description="The result of every call, or a list in which the first match wins.")


def _listed(value: Any) -> Any:
    """Read a table's cell that is empty or a JSON list. Anything else is a list's one item."""
    if not isinstance(value, str):
        return as_list(value)
    text = value.strip()
    if not (text.startswith("[") and text.endswith("]")):
        return [text] if text else []
    try:
        return parse_untrusted(text.encode(errors="replace"))
    except ValueError as error:
        raise ValueError(f"a list in a cell must be JSON, with straight double quotes: {error}") from None


def _paths(value: Any) -> Any:
    if not isinstance(items := _listed(value), list):
        return value
    paths = [path for item in items for path in (_listed(item) if isinstance(item, str) else [item])]
    # As Windows and promptfoo write them.
    return [path.removeprefix("file://").replace("\\", "/") if isinstance(path, str) else path for path in paths]


History = Annotated[list[HistoryMessage], BeforeValidator(_listed, json_schema_input_type=list[HistoryMessage] | str)]
Paths = Annotated[list[Words], BeforeValidator(_paths, json_schema_input_type=list[str] | str)]
Functions = Annotated[
    dict[str, FunctionFields],
    BeforeValidator(lambda value: as_mapping(value or {}), json_schema_input_type=dict[str, FunctionFields] | str),
]
OptionalSchema = Annotated[Schema | None, BeforeValidator(lambda value: None if value == "" else value)]
