"""Defines what a tool is."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from conch.history import Result
from conch.schemas import Schema

ToolFunction = Callable[..., Awaitable[Result | str]]
TEXT: Schema = {"type": "string"}


class ToolError(Exception):
    """The tool could not do it. The message goes back to the model."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Schema
    run: ToolFunction
    app: str | None = None  # the app that offers it; `None` for Conch's own


def tool(run: ToolFunction, description: str, optional: tuple[str, ...] = (), **fields: Schema) -> Tool:
    """Make one of Conch's own tools, named after its function."""
    required = [name for name in fields if name not in optional]
    schema = {"type": "object", "properties": fields} | ({"required": required} if required else {})

    async def run_known(**arguments: object) -> Result | str:
        unknown = arguments.keys() - fields.keys()
        if unknown:
            raise ToolError(f"it has no field {', '.join(sorted(unknown))}")
        return await run(**arguments)

    return Tool(run.__name__, description, schema, run_known)
