import json

import jsonschema
import pytest

from conch.engines.dialects import DIALECTS
from conch.repair import repair
from conch.schemas import SchemaDialect, rewrite, tidied
from fixtures.ledger.entries import SCHEMA as AWKWARD
from harness.gateway.wires.controls import subschemas

NODE = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "children": {"type": "array", "items": {"$ref": "#/$defs/Node"}}},
    "required": ["name"],
}
TREE = {"type": "object", "properties": {"root": {"$ref": "#/$defs/Node"}}, "$defs": {"Node": NODE}}
GOOD = {"payee": {"name": "A", "city": "B"}, "amount": 1.5, "priority": None, "tags": [1, "x"]}


def accepts(schema, value):
    return jsonschema.Draft202012Validator(schema).is_valid(value)


def tree(depth, leaf):
    return {"name": "n", "children": [tree(depth - 1, leaf)]} if depth else leaf


@pytest.mark.parametrize("keyword", ["properties", "required", "enum", "anyOf", "allOf", "type", "items", "$defs"])
@pytest.mark.parametrize("value", [None, True, [], {}])
def test_a_keyword_with_a_senseless_value_breaks_nothing(keyword, value):
    sloppy = {"type": "object", "anyOf": [{"required": []}], keyword: value}
    schema = tidied({"type": "object", "properties": {"enum": sloppy}})
    assert repair('{"enum": {"a": 1}}', schema).arguments == {"enum": {"a": 1}}
    assert all("enum" in rewrite(schema, dialect.schemas)["properties"] for dialect in DIALECTS.values())


@pytest.mark.parametrize("provider", DIALECTS)
def test_an_awkward_schema_keeps_its_meaning_in_every_dialect(provider):
    schema = rewrite(AWKWARD, DIALECTS[provider].schemas)
    for node in subschemas(schema):
        assert "$ref" not in node
        assert not isinstance(node.get("type"), list)
        assert None not in node.get("enum", ())
        assert node.get("type") != "array" or "items" in node
    for change in ({}, {"amount": "1.5"}, {"priority": "low"}):
        assert accepts(schema, GOOD | change)
    for change in ({"amount": None}, {"priority": "mid"}, {"payee": {"name": "A"}}, {"tags": "x"}):
        assert not accepts(schema, GOOD | change)


def test_a_recursive_type_keeps_its_reference_where_that_is_allowed():
    schema = rewrite(TREE, SchemaDialect(recursive_refs=True))
    assert accepts(schema, {"root": tree(6, {"name": "leaf"})})
    assert not accepts(schema, {"root": tree(6, {"name": 5})})


def test_a_recursive_type_is_spelt_out_and_then_described_elsewhere():
    schema = rewrite(TREE, SchemaDialect())
    assert "$ref" not in json.dumps(schema)
    assert "to any depth (fields: name, children)" in json.dumps(schema)
    assert accepts(schema, {"root": tree(6, {"name": "leaf"})})
    assert not accepts(schema, {"root": tree(1, {"name": 5})})


def test_what_ollama_would_drop_is_said_in_words():
    field = {"type": "integer", "maximum": 9, "default": 3, "description": "Size."}
    schema = rewrite(
        {"properties": {"size": field, "pick": {"oneOf": [{"type": "string"}]}}}, DIALECTS["ollama"].schemas
    )
    assert schema["properties"]["size"] == {"type": "integer", "description": 'Size. {"maximum": 9, "default": 3}'}
    assert schema["properties"]["pick"] == {"anyOf": [{"type": "string"}]}


def test_a_root_combiner_becomes_one_object():
    options = [{"properties": {"kind": {"type": "string"}, name: {}}, "required": ["kind", name]} for name in "ab"]
    schema = rewrite({"anyOf": options}, SchemaDialect())
    assert (schema["type"], list(schema["properties"]), schema["required"]) == ("object", ["kind", "a", "b"], ["kind"])
    assert '[["kind", "a"], ["kind", "b"]]' in schema["description"]
    assert "anyOf" not in schema


@pytest.mark.parametrize("ref", ["#", "#/$defs/a"])
def test_a_root_that_refers_to_itself_is_an_object(ref):
    schema = rewrite({"$ref": ref, "$defs": {"a": {"$ref": ref}}}, SchemaDialect())
    assert (schema["type"], schema["properties"]) == ("object", {})


def test_a_field_named_like_a_keyword_is_kept():
    fields = {name: {"type": "string"} for name in ("title", "type", "$ref", "definitions", "items")}
    assert rewrite({"type": "object", "properties": fields}, SchemaDialect())["properties"] == fields


def test_references_that_multiply_or_lead_nowhere_end():
    levels = {f"L{n}": {"properties": {side: {"$ref": f"#/$defs/L{n + 1}"} for side in "abc"}} for n in range(30)}
    schema = {"properties": {"top": {"$ref": "#/$defs/L0"}, "far": {"$ref": "other.json"}}, "$defs": levels}
    rewritten = rewrite(schema, SchemaDialect())
    assert len(json.dumps(rewritten)) < 200_000
    assert rewritten["properties"]["far"] == {}


def one_field(field, **root):
    return {"type": "object", "properties": {"x": field}, **root}


def operation(name):
    operand = {"oneOf": [{"$ref": "#/$defs/Add"}, {"$ref": "#/$defs/Negate"}, {"type": "number"}]}
    return {"type": "object", "properties": {name: operand}, "required": [name]}


DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 7))
WHOLE = {"type": "integer"}
# Each is a valid schema, arguments that it allows, and arguments that the model is still shown to be wrong.
UNUSUAL = [
    (
        {"allOf": [{"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"required": ["c"]}]},
        {"b": 1, "c": 1},
        {"b": 1},
    ),
    (
        one_field({"$ref": "#/$defs/Add"}, **{"$defs": {"Add": operation("add"), "Negate": operation("negate")}}),
        {"x": {"add": {"negate": {"add": {"negate": {"add": {"add": 1}}}}}}},
        {"x": {"add": "one"}},
    ),
    (one_field({"$ref": "#n"}, **{"$defs": {"N": WHOLE | {"$anchor": "n"}}}), {"x": 1}, {"x": "1"}),
    (one_field({"$ref": "urn:n"}, **{"$defs": {"N": WHOLE | {"$id": "urn:n"}}}), {"x": 1}, {"x": "1"}),
    (
        {"$ref": "#/$defs/A", "properties": {"y": {}}, "$defs": {"A": one_field(WHOLE)}},
        {"x": 1, "y": 1},
        {"x": "1"},
    ),
    (one_field({"type": "array", "prefixItems": [{"type": "string"}], "items": WHOLE}), {"x": ["a", 1]}, {"x": 1}),
    (
        one_field({"type": "array", "items": [{"type": "string"}], "additionalItems": WHOLE}, **{"$schema": DRAFT_7}),
        {"x": ["a", 1]},
        {"x": 1},
    ),
    (one_field(WHOLE | {"minimum": 0, "exclusiveMinimum": True}, **{"$schema": DRAFT_4}), {"x": 1}, {"x": "1"}),
    (
        one_field(WHOLE, dependentSchemas={"x": {"$ref": "#/$defs/Y"}}, **{"$defs": {"Y": {"required": ["y"]}}}),
        {"x": 1, "y": 1},
        {"x": "1", "y": 1},
    ),
    (one_field(WHOLE, **{"not": {"required": ["y"]}}), {"x": 1}, {"x": "1"}),
    (
        one_field(WHOLE, anyOf=[{"patternProperties": {"^y": {}}}], unevaluatedProperties=False),
        {"x": 1, "y": 1},
        {"x": "1"},
    ),
]


@pytest.mark.parametrize("provider", DIALECTS)
@pytest.mark.parametrize(("schema", "allowed", "wrong"), UNUSUAL)
def test_a_valid_schema_loses_nothing_that_it_allows(provider, schema, allowed, wrong):
    assert jsonschema.validators.validator_for(schema)(schema).is_valid(allowed)
    rewritten = rewrite(tidied(schema), DIALECTS[provider].schemas)
    jsonschema.Draft202012Validator.check_schema(rewritten)
    assert not rewritten.keys() & {"anyOf", "oneOf", "allOf", "not", "enum"}
    assert accepts(rewritten, allowed)
    assert not accepts(rewritten, wrong)
