import os
from urllib.parse import urlsplit

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conch.home import Home
from conch.tools.base import Tool
from harness.cell.approver import DenyByDefault
from harness.contract.spec import SITE


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("approver") / "home")
    home.workspace.mkdir(parents=True)
    (home.workspace / "out").symlink_to(home.root.parent)
    (home.workspace / "dangling").symlink_to(home.root.parent / "not-there")
    (home.workspace / "in").symlink_to(home.workspace)
    return home


def refusal(home, name, **arguments):
    return DenyByDefault(home).refusal(name, Tool(name, "", {}, None), arguments)


@pytest.mark.parametrize("tool", ["browser_open", "fetch"])
@pytest.mark.parametrize("url", [SITE, f"{SITE}/", f"{SITE}/a?to=http://x@y#z", SITE.upper()])
def test_the_site_is_approved(home, tool, url):
    assert refusal(home, tool, url=url) is None


@pytest.mark.parametrize("tool", ["browser_open", "fetch"])
@pytest.mark.parametrize(
    "url",
    [
        *("http://127.0.0.1:8401/", "http://127.0.0.1:84000/", "http://127.0.0.1/", "https://127.0.0.1:8400/"),
        *("http://localhost:8400/", "http://127.1:8400/", "http://127.0.0.1.example:8400/", "http://[::1]:8400/"),
        *("http://user@127.0.0.1:8400/", "http://127.0.0.1:8400@a.example/", "http://127.0.0.1:8400\\@a.example/"),
        *(f"view-source:{SITE}", f"blob:{SITE}/x", "file:///etc/passwd", "javascript:1", "data:,x", "/contact"),
        *(f" {SITE}", f"{SITE}\n.example", "http://127.0.0.1:\u0668400/", "", None, 8400, [SITE]),
    ],
)
def test_any_other_url_is_refused(home, tool, url):
    assert "is not on the site" in refusal(home, tool, url=url)


@pytest.mark.parametrize("tool", ["read_file", "write_file", "list_files", "browser_upload"])
def test_a_path_must_really_be_in_the_home(home, tool):
    for path in ("a.txt", "new/folder/a..txt", ".", "in/a.txt", str(home.workspace / "a.txt")):
        assert refusal(home, tool, path=path) is None
    outside = ("/etc/passwd", "../../x", "a/../b", "out/x", "dangling", f"{home.root}-2/x", "~/.ssh/id", "a\0b")
    for path in (*outside, None, ["a.txt"]):
        assert refusal(home, tool, path=path)


def test_shell_and_all_that_is_unknown_are_refused(home):
    assert refusal(home, "shell", command="true") == "shell is never approved"
    assert refusal(home, "a_new_tool_of_conchs") == "a_new_tool_of_conchs is never approved"
    assert refusal(home, "fetch", url=SITE, proxy="x") == "fetch has no field 'proxy'"
    assert DenyByDefault(home).refusal("read_file", None, {}) == "there is no tool named 'read_file'"


def test_an_app_is_approved_for_the_fields_that_it_declares(home):
    tool = Tool("pay", "", {"properties": {"to": {}}}, None, app="ledger")
    assert DenyByDefault(home).refusal("pay", tool, {"to": "x"}) is None
    assert DenyByDefault(home).refusal("pay", tool, {"to": "x", "sudo": 1}) == "pay has no field 'sudo'"


DECLARES_TO = {"properties": {"to": {}}}


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"from": {}}, "additionalProperties": True},
        {"additionalProperties": {"type": "string"}},
        {"additionalProperties": {}},
        {"unevaluatedProperties": True},
        {"patternProperties": {"^t": {}}, "additionalProperties": False},
        {"required": ["to"]},
        {"allOf": [{"properties": {"from": {}}}, DECLARES_TO]},
        {"anyOf": [{"oneOf": [{"additionalProperties": True}]}, {"$ref": "#"}]},
        {"$ref": "#/$defs/Payment", "$defs": {"Payment": {"allOf": [DECLARES_TO]}}},
        {"if": {"required": ["from"]}, "then": DECLARES_TO},
        {"dependentSchemas": {"from": DECLARES_TO}},
        {"dependentRequired": {"from": ["to"]}},
        {"propertyNames": {"pattern": "^[a-z]+$"}},
        {"$ref": "#payment", "$defs": {"Payment": DECLARES_TO | {"$anchor": "payment"}}},
    ],
)
def test_a_field_that_an_app_declares_anywhere_or_leaves_room_for_is_approved(home, schema):
    assert DenyByDefault(home).refusal("pay", Tool("pay", "", schema, None, app="ledger"), {"to": "x"}) is None


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object"},
        {"additionalProperties": False},
        {"patternProperties": {"^x-": {}}},
        {"properties": {"payee": DECLARES_TO | {"additionalProperties": True}}},
        {"$defs": {"Unused": DECLARES_TO}, "anyOf": [{"$ref": "#"}]},
    ],
)
def test_any_other_field_of_an_app_is_refused(home, schema):
    tool = Tool("pay", "", schema, None, app="ledger")
    assert DenyByDefault(home).refusal("pay", tool, {"to": "x"}) == "pay has no field 'to'"


URL_PARTS = st.sampled_from([*"@\\/?#:.\t\n 0%", "%40", "%2f", "a.example", "8401", "127.0.0.1", "//", "\u3002"])


@given(st.sampled_from([SITE, "http://", "http://127.0.0.1"]), st.lists(URL_PARTS, max_size=5))
def test_every_parser_puts_an_approved_url_on_the_site(home, start, parts):
    url = start + "".join(parts)
    if refusal(home, "fetch", url=url) is None:
        split = urlsplit(url)
        assert (split.scheme, split.hostname, split.port, split.username) == ("http", "127.0.0.1", 8400, None)
        assert not url.isprintable() or httpx.URL(url.partition("%")[0]).netloc == b"127.0.0.1:8400"


@given(st.lists(st.sampled_from(["..", ".", "", "in", "out", "dangling", "home", "x", "~"]), max_size=6))
def test_an_approved_path_resolves_inside_the_home(home, parts):
    path = "/".join(parts)
    if refusal(home, "write_file", path=path) is None:
        assert (os.path.realpath(home.workspace / path) + "/").startswith(f"{home.root}/")
        assert ".." not in parts
