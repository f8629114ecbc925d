import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conch.repair import problem_with, repair
from fixtures.ledger.entries import SCHEMA as AWKWARD

SCHEMA = {
    "type": "object",
    "properties": {
        "count": {"type": "integer"},
        "price": {"type": "number"},
        "name": {"type": "string"},
        "urgent": {"type": "boolean"},
        "sizes": {"type": "array", "items": {"type": "integer"}},
    },
    "required": ["count"],
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*SCHEMA["properties"], "x"]), inner),
)


@pytest.mark.parametrize(
    ("sent", "arguments", "repairs"),
    [
        ('{"count": 2}', {"count": 2}, 0),
        ({"name": "12"}, {"name": "12"}, 0),
        ("", {}, 1),
        (None, {}, 1),
        ('```json\n{"count": 2}\n```', {"count": 2}, 1),
        (json.dumps('{"count": 2}'), {"count": 2}, 1),
        ({"count": "2", "price": " 1.5", "urgent": "true"}, {"count": 2, "price": 1.5, "urgent": True}, 3),
        ({"sizes": '["1", 2]'}, {"sizes": [1, 2]}, 2),
        ({"name": 7}, {"name": "7"}, 1),
        ({"count": 1, "name": None}, {"count": 1}, 1),
        # The intent is not plain in these, so they are left for the model to correct.
        ({"count": "2.5"}, {"count": "2.5"}, 0),
        ({"price": "1,234"}, {"price": "1,234"}, 0),
        ({"price": "NaN"}, {"price": "NaN"}, 0),
        ({"count": None}, {"count": None}, 0),
    ],
)
def test_repairs_only_what_is_plain(sent, arguments, repairs):
    repaired = repair(sent, SCHEMA)
    assert (repaired.arguments, len(repaired.repairs), repaired.problem) == (arguments, repairs, None)


def test_repairs_through_references_and_enums():
    sent = {"payee": '{"name": "A", "city": "B"}', "amount": "12.50", "priority": "null", "tags": '["x"]'}
    arguments = repair(sent, AWKWARD).arguments
    assert arguments == {"payee": {"name": "A", "city": "B"}, "amount": "12.50", "priority": None, "tags": ["x"]}
    assert problem_with(arguments, AWKWARD) is None


@pytest.mark.parametrize("sent", ['{"count": ', "[1]", "count=1", "[" * 100_000, '{"a":' * 40 + "1" + "}" * 40])
def test_what_cannot_be_read_is_a_problem(sent):
    repaired = repair(sent, SCHEMA)
    assert repaired.arguments == {}
    assert "the arguments" in repaired.problem


def test_the_problem_names_the_field():
    assert problem_with({"count": "two"}, SCHEMA) == "count: 'two' is not of type 'integer'"
    assert problem_with({}, SCHEMA) == "'count' is a required property"


@given(st.dictionaries(st.sampled_from([*SCHEMA["properties"], "x"]), JSON), JSON)
def test_an_unknown_field_is_never_hidden(arguments, value):
    for sent in (arguments | {"sudo": value}, f"```{json.dumps(arguments | {'sudo': value})}```"):
        assert repair(sent, SCHEMA).arguments["sudo"] == value
