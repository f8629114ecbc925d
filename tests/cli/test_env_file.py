"""Reading the file that `--env-file` names."""

import json

import pytest

from harness.cli.env_file import variables_with
from harness.errors import UsageError
from harness.plan.resolver import ModelResolver
from harness.suite.load import load_suite
from tests.support import write_suite


def read(tmp_path, text):
    (tmp_path / "keys.env").write_bytes(text.encode())
    return variables_with(tmp_path / "keys.env")


@pytest.mark.parametrize("name", ["stock_token", "Stock_Token", "STOCK_TOKEN"])
def test_a_server_finds_a_variable_as_it_was_written(tmp_path, name):
    suite = write_suite(tmp_path / "suite")
    (suite / "mcp.json").unlink(missing_ok=True)
    entry = {"command": "python", "env": {"TOKEN": f"${{{name}}}", "KEY": "${mistral_api_key:-withheld}"}}
    (suite / "mcp.json").write_text(json.dumps({"mcpServers": {"stock": entry}}))
    environment = read(tmp_path, f"{name}=x\nmistral_api_key=a-models-key\n")
    assert environment["MISTRAL_API_KEY"] == "a-models-key"
    assert ModelResolver(load_suite(suite), environment).apps.env("stock") == {"TOKEN": "x", "KEY": "withheld"}


@pytest.mark.parametrize("text", ["token=small\nTOKEN=big\n", "TOKEN=big\ntoken=small\n"])
def test_names_that_differ_in_case_keep_their_own_values(tmp_path, text):
    assert read(tmp_path, text).items() >= {"token": "small", "TOKEN": "big"}.items()


@pytest.mark.parametrize("bad", ["bare", "two words", 'A="open'])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("before", [[], ["", ""], ["A=1", "", "  ", "\t"], ["# note", "", "A='x", "y'", ""]])
def test_a_bad_lines_number_counts_every_line_before_it(tmp_path, before, end, bad):
    with pytest.raises(UsageError, match=f"line {len(before) + 1}, is not"):
        read(tmp_path, end.join([*before, bad, "", "B=2"]))
