"""Renames the fields of a tool that a provider would reject, such as `$filter`, and names them back in a call."""

import re
from collections.abc import Iterator
from typing import Any

from conch.schemas import Schema, child_schemas, declares, schema_parts, with_children

MAX_LENGTH = 64
_NOT_PORTABLE = re.compile(r"[^A-Za-z0-9_.-]")


class FieldNames:
    """The names that a model is shown in place of one schema's own."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._shown: dict[str, str] = {}  # by the schema's own name
        declared = list(dict.fromkeys(_declared_names(schema)))
        taken = set(declared)
        for name in declared:
            portable = _NOT_PORTABLE.sub("_", name)[:MAX_LENGTH] or "_"
            if portable == name:
                continue
            stem, number = portable[: MAX_LENGTH - 4], 1
            while portable in taken:
                number += 1
                portable = f"{stem}_{number}"
            taken.add(portable)
            self._shown[name] = portable
        self._original = {shown: name for name, shown in self._shown.items()}

    def shown_schema(self) -> Schema:
        return self._renamed(self._schema) if self._shown else self._schema

    def restore(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return a call's arguments under the schema's own names. A field that already has its own name keeps it."""
        return self._restored(arguments, [self._schema]) if self._shown else arguments

    def _renamed(self, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        node = with_children(schema, self._renamed)
        for key in ("properties", "dependentSchemas", "dependentRequired", "dependencies"):
            if key in node:
                node[key] = {self._shown.get(name, name): self._in_list(inner) for name, inner in node[key].items()}
        if "required" in node:
            node["required"] = self._in_list(node["required"])
        if "properties" in node:
            node.pop("propertyNames", None)  # it speaks of the old names
            for shown, inner in node["properties"].items():
                if shown in self._original and isinstance(inner, dict):
                    description = f"{inner.get('description', '')} (Also called {self._original[shown]}.)"
                    node["properties"][shown] = inner | {"description": description.strip()}
        if isinstance(node.get("$ref"), str):
            node["$ref"] = re.sub(r"(?<=/properties/)[^/]+", self._in_pointer, node["$ref"])
        return node

    def _in_list(self, names: Any) -> Any:
        return [self._shown.get(str(name), name) for name in names] if isinstance(names, list) else names

    def _in_pointer(self, step: re.Match[str]) -> str:
        return self._shown.get(step[0].replace("~1", "/").replace("~0", "~"), step[0])

    def _restored(self, value: Any, schemas: list[Any]) -> Any:
        """Follow the schema down, so that a key of a free-form object is never taken for a renamed field."""
        parts = [part for schema in schemas for part in schema_parts(schema, self._schema)]
        if isinstance(value, list):
            return [self._restored(item, _item_schemas(parts)) for item in value]
        if not isinstance(value, dict):
            return value
        fields: dict[str, Any] = value
        restored = {}
        for name, inner in fields.items():
            original = self._original.get(name, name)
            if not any(declares(part, original) for part in parts):
                original = name
            restored[original] = self._restored(inner, _field_schemas(parts, original))
        return restored


def _declared_names(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
        for child in child_schemas(schema):
            yield from _declared_names(child)


def _item_schemas(parts: list[Schema]) -> list[Any]:
    found = []
    for part in parts:
        items = part.get("items")
        found += [*part.get("prefixItems", ()), *(items if isinstance(items, list) else [items])]
    return found


def _field_schemas(parts: list[Schema], name: str) -> list[Any]:
    found = []
    for part in parts:
        if name in part.get("properties", ()):
            found.append(part["properties"][name])
        else:
            found += [part.get("additionalProperties"), *part.get("patternProperties", {}).values()]
    return found
