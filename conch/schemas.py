"""Reads a tool's JSON Schema, and rewrites it into what a provider accepts without losing its meaning.

Calls are always validated against the original, so a rewrite only has to inform the model.
"""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

UNROLL = 2  # how often a recursive type is spelt out for a provider with no `$ref`
MAX_INLINED = 500  # references that share references can multiply without end
_COMBINERS = ("anyOf", "oneOf", "allOf")
# The keywords whose value is one schema, a list of schemas, or schemas by name.
_SUBSCHEMA = (
    *("items", "additionalItems", "unevaluatedItems", "contains", "contentSchema"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames", "not", "if", "then", "else"),
)
_IN_A_LIST = (*_COMBINERS, "prefixItems")
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
_BOOKKEEPING = ("$defs", "definitions", "$schema", "$id", "$anchor", "$dynamicAnchor", "$comment", "title")
_BOOKKEEPING_OF_OPENAPI = ("discriminator",)  # it points into the definitions
_STRUCTURE = ("type", "description", "properties", "required", "items", "enum", "anyOf")
_REFUSED_AT_THE_ROOT = ("not", "enum", "const")
_FORMS: dict[str, Any] = dict.fromkeys(("required", "enum", *_IN_A_LIST), list)
_FORMS |= dict.fromkeys((*_BY_NAME, "dependentRequired"), dict) | {"type": str | list, "description": str}


@dataclass(frozen=True)
class SchemaDialect:
    recursive_refs: bool = False  # keeps `$ref` where inlining cannot end
    structure_only: bool = False  # silently drops bounds, defaults and `oneOf`, so they go into the description


def tidied(schema: Any) -> Any:
    """Drop the keywords whose value means nothing, such as `"enum": null`. The rest here relies on that."""
    if not isinstance(schema, dict):
        return schema
    node = {key: value for key, value in schema.items() if isinstance(value, _FORMS.get(key, object))}
    return with_children(node, tidied)


def with_children(schema: Schema, change: Callable[[Any], Any]) -> Schema:
    """Return a copy of a schema in which `change` has replaced each schema directly inside it."""
    node = dict(schema)
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            # In `dependencies`, a list is of fields' names.
            node[key] = {name: inner if isinstance(inner, list) else change(inner) for name, inner in value.items()}
        elif key in (*_IN_A_LIST, "items") and isinstance(value, list):
            node[key] = [change(inner) for inner in value]
        elif key in _SUBSCHEMA and (isinstance(value, dict) or key == "items"):
            node[key] = change(value)
    return node


def child_schemas(schema: Schema) -> list[Any]:
    children: list[Any] = []
    with_children(schema, children.append)
    return children


def rewrite(schema: Schema, dialect: SchemaDialect) -> Schema:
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
        return [] if ref in seen else alternatives(_followed(schema, root), root, (*seen, ref))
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


def declares(schema: Schema, name: str) -> bool:
    return name in schema.get("properties", ()) or name in schema.get("required", ())


def allows_field(schema: Schema, name: str) -> bool:
    """Say whether a schema declares a field anywhere, or explicitly leaves room for it.

    JSON Schema allows any field that is not forbidden. Here, silence is not room.
    """
    for part in schema_parts(schema, schema):
        if declares(part, name):
            return True
        for key in ("dependentRequired", "dependentSchemas", "dependencies"):
            for field, needs in part.get(key, {}).items():
                if name == field or (isinstance(needs, list) and name in needs):
                    return True
        if isinstance(part.get("propertyNames"), dict) and part.get("additionalProperties") is not False:
            return True
        if any(_matches(pattern, name) for pattern in part.get("patternProperties", ())):
            return True
        if any(part.get(key) not in (None, False) for key in ("additionalProperties", "unevaluatedProperties")):
            return True
    return False


def schema_parts(schema: Any, root: Schema) -> list[Schema]:
    """List the schemas that may describe the same value as `schema`: by references, combiners and conditions."""
    parts: list[Schema] = []
    seen_refs: set[str] = set()
    pending: list[Any] = [schema]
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


def _object_root(schema: Schema) -> Schema:
    """Providers refuse a combiner or a reference at the root, so their fields are gathered into one object."""
    whole = schema
    seen: set[str] = set()
    while isinstance(ref := schema.get("$ref"), str):
        schema = _without(schema, "$ref") if ref in seen else _followed(schema, whole)
        seen.add(ref)
    root = _without(schema, *_COMBINERS, *_REFUSED_AT_THE_ROOT, "required")
    root |= {"type": "object", "properties": properties(schema, whole)}
    if schema.keys() & _COMBINERS:
        root.pop("unevaluatedProperties", None)  # the combiner's parts may have left room for more
    for key in ("anyOf", "oneOf"):
        needs = [_required(option, whole) for option in schema.get(key, ())]
        if any(needs):
            root = _described(root, f"Give one of these sets of fields: {json.dumps(needs)}.")
    conditions = {key: schema[key] for key in _REFUSED_AT_THE_ROOT if key in schema}
    if conditions:
        root = _described(root, f"The arguments must also meet {json.dumps(conditions)}.")
    required = _required(schema, whole)
    return root | {"required": required} if required else root


def _required(schema: Any, root: Schema, seen: tuple[str, ...] = ()) -> list[str]:
    """List the fields that an object needs whichever alternative it takes."""
    if not isinstance(schema, dict):
        return []
    if isinstance(ref := schema.get("$ref"), str):
        return [] if ref in seen else _required(_followed(schema, root), root, (*seen, ref))
    required = [name for name in schema.get("required", ()) if isinstance(name, str)]
    for part in schema.get("allOf", ()):
        required += _required(part, root, seen)
    for key in ("anyOf", "oneOf"):
        needs = [_required(option, root, seen) for option in schema.get(key, ())]
        required += [name for need in needs[:1] for name in need if all(name in other for other in needs)]
    return list(dict.fromkeys(required))


class _Rewriter:
    def __init__(self, root: Schema, dialect: SchemaDialect) -> None:
        self._root = root
        self._dialect = dialect
        self._inlined = 0
        self.kept: dict[str, str] = {}

    def node(self, schema: Any, inside: tuple[str, ...]) -> Schema:
        if not isinstance(schema, dict):
            return {"not": {}} if schema is False else {}
        for key in ("$ref", "$dynamicRef"):
            if isinstance(ref := schema.get(key), str):
                return self._reference(ref, _without(schema, key), inside)
        node = _in_the_current_draft(_without(schema, *_BOOKKEEPING, *_BOOKKEEPING_OF_OPENAPI))
        node = with_children(node, lambda inner: self.node(inner, inside))
        if "oneOf" in node and "anyOf" not in node:
            # A rewritten option may allow more than it did, and a value that then fits two would fit no `oneOf`.
            node["anyOf"] = node.pop("oneOf")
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
        return self.node(_merged(target, beside), (*inside, ref))


def _in_the_current_draft(node: Schema) -> Schema:
    """Respell the keywords of older drafts, for which a provider that checks schemas rejects the request."""
    node = dict(node)
    rest_of_tuple = node.pop("additionalItems", {})
    if isinstance(node.get("items"), list):
        node["prefixItems"], node["items"] = node["items"], rest_of_tuple
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)
    for name, needs in node.pop("dependencies", {}).items():
        key = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
        node[key] = node.get(key, {}) | {name: needs}
    return node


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
    if "prefixItems" in node and node.get("items"):  # without `prefixItems`, `items` would be of every item
        node = node | {"items": {}, "furtherItems": node["items"]}
    kept = {key: value for key, value in node.items() if key in _STRUCTURE}
    if "anyOf" in kept:
        kept["anyOf"] = [_structure_only(option) for option in kept["anyOf"]]
    lost = _without(node, *_STRUCTURE)
    return _described(kept, json.dumps(lost)) if lost else kept


def _followed(schema: Schema, root: Schema) -> Schema:
    """Return what a schema's `$ref` points to, with the keywords that stand beside it."""
    return _merged(_resolve(schema["$ref"], root), _without(schema, "$ref"))


def _resolve(ref: str, root: Schema) -> Schema:
    """Return what a reference points to. One that points nowhere, or outside the schema, allows anything."""
    document, _, fragment = ref.partition("#")
    target: Any = _find(root, lambda node: node.get("$id") == document) if document else root
    if fragment and not fragment.startswith("/"):
        return _find(target, lambda node: fragment in _anchors(node))
    for part in unquote(fragment).split("/")[1:]:
        steps = dict(enumerate(target)) if isinstance(target, list) else target if isinstance(target, dict) else {}
        target = {str(key): value for key, value in steps.items()}.get(part.replace("~1", "/").replace("~0", "~"))
    return target if isinstance(target, dict) else {}


def _anchors(node: Schema) -> list[Any]:
    return [node.get("$anchor"), node.get("$dynamicAnchor"), str(node.get("$id", "")).partition("#")[2]]


def _find(root: Schema, is_wanted: Callable[[Schema], bool]) -> Schema:
    pending = [root]
    while pending:
        node = pending.pop()
        if is_wanted(node):
            return node
        pending += [child for child in child_schemas(node) if isinstance(child, dict)]
    return {}


def _merged(first: Schema, second: Schema) -> Schema:
    """Join two schemas of one value. Where both have a keyword, the second's is kept, so the result may allow more."""
    merged = first | second
    for key in ("properties", "patternProperties"):
        if key in first and key in second:
            merged[key] = first[key] | second[key]
    for name in first.get("properties", {}).keys() & second.get("properties", {}).keys():
        one, other = first["properties"][name], second["properties"][name]
        if isinstance(one, dict) and isinstance(other, dict) and "$ref" not in one | other:
            merged["properties"][name] = _merged(one, other)
    if "required" in merged:
        merged["required"] = list(dict.fromkeys([*first.get("required", ()), *second.get("required", ())]))
    if "prefixItems" in second and "prefixItems" in first and "items" not in second:
        merged.pop("items", None)  # it was of the items after the first's prefix
    return merged


def _described(node: Schema, note: str) -> Schema:
    return node | {"description": f"{node.get('description', '')} {note}".strip()}


def _without(node: Schema, *keys: str) -> Schema:
    return {key: value for key, value in node.items() if key not in keys}
