"""How Conch speaks to each provider, from conch/providers.toml."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from conch.schemas import SchemaDialect

Json = dict[str, Any]


@dataclass(frozen=True)
class Dialect:
    wire: str
    schemas: SchemaDialect
    settings: dict[str, Json]  # for each setting that the provider takes, its `field` and its bounds
    low_effort: Json = field(default_factory=dict)  # the settings of quick mode
    # The rest is for Chat Completions.
    options: Json = field(default_factory=lambda: {"stream_options": {"include_usage": True}})
    reasoning_field: str | None = None  # where a model's own reasoning is sent back
    reasoning_required: bool = False  # on every assistant message, if only as ""
    user_after_tool: bool = True  # whether a user message may follow a tool's directly


def _dialect(row: Json) -> Dialect:
    own = row.get("dialect", {})
    return Dialect(row["wire"], **own | {"schemas": SchemaDialect(**own.get("schemas", {}))})


_TABLE = Path(__file__).parents[1] / "providers.toml"
DIALECTS = {name: _dialect(row) for name, row in tomllib.loads(_TABLE.read_text(encoding="utf-8")).items()}
