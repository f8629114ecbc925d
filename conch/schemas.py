"""Reads a tool's JSON Schema, and rewrites it into what a provider accepts without losing its meaning.

Calls are always validated against the original, so a rewrite only has to inform the model.
"""

import json
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

UNROLL = 2  # how often a recursive type is spelt out for a provider with no `$ref`
MAX_INLINED = 500  # references that share references can multiply without end
_COMBINERS = ("anyOf", "oneOf", "allOf")
_SUBSCHEMA = ("items", "additionalProperties", "not", "contains", "propertyNames", "if", "then", "else")
_BOOKKEEPING = ("$defs", "definitions", "$schema", "$id", "$comment", "title")
_STRUCTURE = ("type", "description", "properties", "required", "items", "enum", "anyOf")
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_FORMS: dict[str, Any] = dict.fromkeys(("required", "enum", "prefixItems", *_COMBINERS), list)
_FORMS |= dict.fromkeys(_BY_NAME, dict) | {"type": str | list}


@dataclass(frozen=True)
class SchemaDialect:
    """Says which parts of JSON Schema a provider takes."""

    recursive_refs: bool = False  # keeps `$ref` where inlining cannot end
    structure_only: bool = False  # silently drops bounds, defaults and `oneOf`, so they go into the description


def tidied(schema: Any) -> Any:
    """Drop the keywords whose value means nothing, such as `"enum": null`. The rest here relies on that."""
    if isinstance(schema, list):
        return [tidied(inner) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    node = {key: value for key, value in schema.items() if isinstance(value, _FORMS.get(key, object))}
    named = {key: {name: tidied(inner) for name, inner in node[key].items()} for key in _BY_NAME if key in node}
    return node | named | {key: tidied(node[key]) for key in (*_SUBSCHEMA, *_COMBINERS, "prefixItems") if key in node}


def rewrite(schema: Schema, dialect: SchemaDialect) -> Schema:
    """Return a tool's schema in a provider's dialect."""
    rewriter = _Rewriter(schema, dialect)
    root = rewriter.node(_object_root(schema), ("#",))
    definitions: Schema = {}
    while len(definitions) < len(rewriter.kept):  # rewriting one definition may keep more
        ref, name = list(rewriter.kept.items())[len(definitions)]
        definitions[name] = rewriter.node(_resolve(ref, schema), (ref,))
    return root | {"$defs": definitions} if definitions else root


def alternatives(schema: Any, root: Schema, seen: tuple[str, ...] = ()) -> list[Schema]:
    """Return the plain schemas that a value may be matched against, through references and combiners."""
    if not isinstance(schema, dict):
        return [{}]
    if isinstance(ref := schema.get("$ref"), str):
        return [] if ref in seen else alternatives(_resolve(ref, root) | _without(schema, "$ref"), root, (*seen, ref))
    own = _without(schema, *_COMBINERS)
    parts = [part for key in _COMBINERS for inner in schema.get(key, ()) for part in alternatives(inner, root, seen)]
    return [_merged(own, part) for part in parts] or [own]


def properties(schema: Schema, root: Schema) -> dict[str, Schema]:
    """Return every field that an object may have. One that alternatives describe differently may be either."""
    found: dict[str, list[Schema]] = {}
    for option in alternatives(schema, root):
        for name, inner in (option.get("properties") or {}).items():
            if inner not in found.setdefault(name, []):
                found[name].append(inner)
    return {name: kinds[0] if len(kinds) == 1 else {"anyOf": kinds} for name, kinds in found.items()}


def allows_field(schema: Schema, name: str) -> bool:
    """Say whether a schema declares a field anywhere, or explicitly leaves room for it.

    JSON Schema allows any field that is not forbidden. Here, silence is not room.
    """
    for part in _parts(schema):
        if name in part.get("properties", ()) or name in part.get("required", ()):
            return True
        if any(_matches(pattern, name) for pattern in part.get("patternProperties", ())):
            return True
        if any(part.get(key) not in (None, False) for key in ("additionalProperties", "unevaluatedProperties")):
            return True
    return False


def _parts(root: Schema) -> list[Schema]:
    """Return every schema that may describe the same object as `root`: through references, combiners and conditions."""
    parts: list[Schema] = []
    seen_refs: set[str] = set()
    pending: list[Any] = [root]
    while pending:
        part = pending.pop()
        if not isinstance(part, dict):
            continue
        parts.append(tidied(part))
        ref = part.get("$ref")
        if isinstance(ref, str) and ref not in seen_refs:
            seen_refs.add(ref)
            pending.append(_resolve(ref, root))
        for key in _COMBINERS:
            pending += parts[-1].get(key, ())
        pending += [part.get(key) for key in ("if", "then", "else")]
        for key in ("dependentSchemas", "dependencies"):
            if isinstance(part.get(key), dict):
                pending += part[key].values()
    return parts


def _matches(pattern: str, name: str) -> bool:
    try:
        return re.search(pattern, name) is not None
    except re.error:  # a pattern of JavaScript's that Python cannot read: its app judges the field
        return True


def _object_root(schema: Schema, seen: tuple[str, ...] = ()) -> Schema:
    """Providers refuse a combiner or a reference at the root."""
    if isinstance(ref := schema.get("$ref"), str):
        target = {} if ref in seen else _resolve(ref, schema)
        return _object_root(target | _without(schema, "$ref"), (*seen, ref))
    root = _without(schema, *_COMBINERS) | {"type": "object", "properties": properties(schema, schema)}
    required = list(schema.get("required") or ())
    for key in _COMBINERS:
        needs = [option.get("required", []) for part in schema.get(key, ()) for option in alternatives(part, schema)]
        agree = any if key == "allOf" else all
        required += [name for need in needs for name in need if agree(name in other for other in needs)]
        if key != "allOf" and any(needs):
            root = _described(root, f"Give one of these sets of fields: {json.dumps(needs)}.")
    return root | {"required": list(dict.fromkeys(required))} if required else root


class _Rewriter:
    def __init__(self, root: Schema, dialect: SchemaDialect) -> None:
        self._root = root
        self._dialect = dialect
        self._inlined = 0
        self.kept: dict[str, str] = {}

    def node(self, schema: Any, inside: tuple[str, ...]) -> Schema:
        if not isinstance(schema, dict):
            return {"not": {}} if schema is False else {}
        if isinstance(ref := schema.get("$ref"), str):
            return self._reference(ref, _without(schema, "$ref"), inside)
        node = _without(schema, *_BOOKKEEPING)
        if isinstance(node.get("items"), list):  # an older draft's tuple
            node["prefixItems"] = node.pop("items")
        for key in ("properties", "patternProperties"):
            if key in node:
                node[key] = {name: self.node(inner, inside) for name, inner in node[key].items()}
        for key in _SUBSCHEMA:
            if isinstance(node.get(key), dict) or (key == "items" and key in node):
                node[key] = self.node(node[key], inside)
        for key in (*_COMBINERS, "prefixItems"):
            if key in node:
                node[key] = [self.node(inner, inside) for inner in node[key]]
        for part in node.pop("allOf", ()):
            node = _merged(part, node)
        node = _single_types(node)
        return _structure_only(node) if self._dialect.structure_only else node

    def _reference(self, ref: str, beside: Schema, inside: tuple[str, ...]) -> Schema:
        target = _resolve(ref, self._root)
        exhausted = self._inlined >= MAX_INLINED
        if self._dialect.recursive_refs and (ref in inside or exhausted):
            return {"$ref": "#/$defs/" + self.kept.setdefault(ref, f"type{len(self.kept) + 1}")}
        if target and (inside.count(ref) >= UNROLL or exhausted):
            fields = ", ".join(target.get("properties", ()))
            outline = {"type": target["type"]} if "type" in target else {}
            form = "Has the same form as the one around it, to any depth" if ref in inside else "Not shown in full"
            note = f"{form} (fields: {fields})." if fields else f"{form}."
            return self.node(_described(outline | beside, note), inside)
        self._inlined += 1
        return self.node(target | beside, (*inside, ref))


def _single_types(node: Schema) -> Schema:
    """Spells a type list, or a null in an enum, as `anyOf`, and gives each array its `items`."""
    declared, members = node.get("type"), node.get("enum", [])
    kinds = list(declared) if isinstance(declared, list) else [declared]
    if None in members:
        members = [member for member in members if member is not None]
        node = node | {"enum": members}
        if declared is None:
            kinds = ["string" if all(isinstance(member, str) for member in members) else None]
        kinds = [*(kind for kind in kinds if kind != "null" and members), "null"]
    shared = {key: node[key] for key in ("description", "default") if key in node}
    rest = _without(node, "type", *shared)
    options = [{"type": "null"} if kind == "null" else _typed(rest, kind) for kind in kinds]
    return (options[0] if len(options) == 1 else {"anyOf": options}) | shared


def _typed(rest: Schema, kind: str | None) -> Schema:
    if kind is None:
        return rest
    if kind == "array":
        return {"type": kind} | rest | {"items": rest.get("items", {})}
    return {"type": kind} | _without(rest, "items")


def _structure_only(node: Schema) -> Schema:
    if "oneOf" in node and "anyOf" not in node:
        node = _without(node, "oneOf") | {"anyOf": node["oneOf"]}
    kept = {key: value for key, value in node.items() if key in _STRUCTURE}
    if "anyOf" in kept:
        kept["anyOf"] = [_structure_only(option) for option in kept["anyOf"]]
    lost = _without(node, *_STRUCTURE)
    return _described(kept, json.dumps(lost)) if lost else kept


def _resolve(ref: str, root: Schema) -> Schema:
    """What a reference points to. One that points nowhere, or outside the schema, allows anything."""
    if ref != "#" and not ref.startswith("#/"):
        return {}
    target: Any = root
    for part in unquote(ref).split("/")[1:]:
        steps = dict(enumerate(target)) if isinstance(target, list) else target if isinstance(target, dict) else {}
        target = {str(key): value for key, value in steps.items()}.get(part.replace("~1", "/").replace("~0", "~"))
    return target if isinstance(target, dict) else {}


def _merged(first: Schema, second: Schema) -> Schema:
    merged = first | second
    if "properties" in merged:
        merged["properties"] = first.get("properties", {}) | second.get("properties", {})
    if "required" in merged:
        merged["required"] = list(dict.fromkeys([*first.get("required", ()), *second.get("required", ())]))
    return merged


def _described(node: Schema, note: str) -> Schema:
    return node | {"description": f"{node.get('description', '')} {note}".strip()}


def _without(node: Schema, *keys: str) -> Schema:
    return {key: value for key, value in node.items() if key not in keys}
