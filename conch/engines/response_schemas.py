"""Rewrites the schema that an answer is held to into the subset of JSON Schema that each API enforces."""

import json
import re
from typing import Any

from conch.engines.dialects import Json
from conch.schemas import Schema, SchemaDialect, child_schemas, rewrite, with_children

_SHARED = (
    *("$defs", "$ref", "type", "description", "enum", "anyOf", "format", "minimum", "maximum"),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems"),
)
_GEMINI = (*_SHARED, "prefixItems")
_STRICT = (*_SHARED, "const", "pattern", "multipleOf", "exclusiveMinimum", "exclusiveMaximum")
_STRICT_FORMATS = (None, "date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")


def plain_schema(schema: Schema) -> Schema:
    """Spell out each reference, except one that has no end."""
    return _with_types(rewrite(schema, SchemaDialect(recursive_refs=True)))


def openai_format(schema: Schema) -> Json:
    """Ask for strict mode if it takes the schema. To make an optional field required would change the task."""
    schema = plain_schema(schema)
    strict = _is_strict(schema)
    return {"name": "response", "strict": strict, "schema": _closed(schema) if strict else schema}


def gemini_schema(schema: Schema) -> Schema:
    """Move the keywords that Gemini ignores into descriptions, where the model still reads them."""

    def limited(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        node = with_children(node, limited)
        if "const" in node:
            node["enum"] = [node.pop("const")]
        if ignored := {key: node.pop(key) for key in list(node) if key not in _GEMINI}:
            node["description"] = f"{node.get('description', '')} {json.dumps(ignored)}".strip()
        return node

    rewritten: Schema = limited(plain_schema(schema))
    return rewritten


def _with_types(node: Schema) -> Schema:
    """Give a list of labels the `type` that people leave out and strict mode needs."""
    node = with_children(node, _with_types)
    labels = node.get("enum", [node.get("const")])
    return {"type": "string"} | node if all(isinstance(label, str) for label in labels) else node


def _is_strict(node: Schema) -> bool:
    if not node.keys() & {"type", "anyOf", "$ref"} or node.keys() - _STRICT:
        return False
    if node.get("format") not in _STRICT_FORMATS or re.search(r"\(\?<?[=!]", node.get("pattern", "")):
        return False
    if node.get("type") == "object":
        fields = set(node.get("properties", ()))
        if (
            not fields
            or fields != set(node.get("required", ()))
            or node.get("additionalProperties", False) is not False
        ):
            return False
    return all(map(_is_strict, child_schemas(node)))


def _closed(node: Schema) -> Schema:
    node = with_children(node, _closed)
    return node | {"additionalProperties": False} if node.get("type") == "object" else node
