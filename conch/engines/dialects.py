"""Reads how Conch speaks to each provider from conch/providers.toml."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from conch.schemas import SchemaDialect

Json = dict[str, Any]


@dataclass(frozen=True)
class Dialect:
    """Lists what sets one provider's requests apart from those of others."""

    wire: str
    schemas: SchemaDialect
    settings: dict[str, Json]  # for each setting that the provider takes, its `field` and its bounds
    low_effort: Json = field(default_factory=dict)  # the settings of quick mode
    # The rest is for Chat Completions.
    options: Json = field(default_factory=lambda: {"stream_options": {"include_usage": True}})
    reasoning_field: str | None = None  # where a model's own reasoning is sent back
    reasoning_required: bool = False  # on every assistant message, if only as ""
    user_after_tool: bool = True  # whether a user message may follow a tool's directly


def _load_dialects() -> dict[str, Dialect]:
    path = Path(__file__).parents[1] / "providers.toml"
    dialects = {}
    for provider, table in tomllib.loads(path.read_text(encoding="utf-8")).items():
        fields = table["dialect"]
        schemas = SchemaDialect(**fields.pop("schemas", {}))
        dialects[provider] = Dialect(table["wire"], schemas, **fields)
    return dialects


DIALECTS = _load_dialects()
