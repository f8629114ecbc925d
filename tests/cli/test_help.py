"""`--help` groups the commands and flags by job, and loses none of them."""

import re
import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from harness.cli import app

COMMANDS = get_command(app).commands


def sections(*command):
    """The first word of each row of the help, by its heading."""
    said = CliRunner().invoke(app, [*command, "--help"]).stdout
    found = re.findall(r"^(\w[\w ]*):\n((?:  .*\n)+)", said, re.MULTILINE)
    return {title: re.findall(r"^  ([\w-]+)", rows, re.MULTILINE) for title, rows in found}


def test_every_command_is_under_one_job():
    jobs = sections()
    del jobs["Options"]
    assert sorted(name for names in jobs.values() for name in names) == sorted(COMMANDS)
    assert jobs["Look into a miss"] == ["show", "repro", "recheck"]


@pytest.mark.parametrize("command", ["run", "experiment", "verify"])
def test_every_flag_is_under_one_job(command):
    jobs = sections(command)
    assert jobs.pop("Other options") == ["-h"]
    assert jobs.pop("Arguments", None) == (["NAME"] if command == "experiment" else None)
    flags = [one.opts[0] for one in COMMANDS[command].params if one.param_type_name == "option"]
    assert sorted(name for names in jobs.values() for name in names) == sorted(flags)
    assert "--suite" in jobs["Choose what to run"] and "--sandbox" in jobs["Choose where cells run"]


@pytest.mark.parametrize("command", [[], ["run"]])
def test_piped_help_is_plain_and_imports_nothing_slow(command):
    program = [sys.executable, "-X", "importtime", "-c", "from harness.cli import main; main()"]
    done = subprocess.run([*program, *command, "--help"], capture_output=True, text=True, check=True)
    assert done.stdout.startswith("Usage: conch-eval") and done.stdout.isascii() and "\x1b" not in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"typer", "rich", "docker", "httpx", "jinja2", "harness.contract"} == {"typer"}
