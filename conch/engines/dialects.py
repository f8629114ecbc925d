"""Reads how Conch speaks to each provider from conch/providers.toml."""

import re
import tomllib
from dataclasses import dataclass, field, replace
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
    models: dict[str, Json] = field(default_factory=dict)  # by a pattern for the start of an id, the fields that differ
    cannot_take: list[str] = field(default_factory=list)  # for the host, which skips such a cell
    max_images: int | None = None  # in one request
    images_in_results: bool = True  # Gemini: whether a tool's result may hold one
    progress_updates: bool = False  # Anthropic: whether the words between calls must be asked for
    # The rest is for Chat Completions.
    options: Json = field(default_factory=lambda: {"stream_options": {"include_usage": True}})
    schema_options: Json = field(default_factory=dict)  # what goes with a response schema
    pdf_as_url: bool = False  # whether a PDF is a `document_url` part, and not a `file`
    reasoning_field: str | None = None  # where a model's own reasoning is sent back
    reasoning_required: bool = False  # on every assistant message, if only as ""
    user_after_tool: bool = True  # whether a user message may follow a tool's directly

    def for_model(self, model_id: str) -> "Dialect":
        dialect = self
        for pattern, fields in self.models.items():
            if re.match(pattern, model_id.rpartition("anthropic.")[2]):  # Bedrock puts a prefix before Claude's ids
                dialect = replace(dialect, **fields)
        return dialect


def _load_dialects() -> dict[str, Dialect]:
    path = Path(__file__).parents[1] / "providers.toml"
    dialects = {}
    for provider, table in tomllib.loads(path.read_text(encoding="utf-8")).items():
        fields = table["dialect"]
        schemas = SchemaDialect(**fields.pop("schemas", {}))
        dialects[provider] = Dialect(table["wire"], schemas, **fields)
    return dialects


DIALECTS = _load_dialects()
