"""Nothing else imports most of scripts/, so a renamed module would go unnoticed there."""

import runpy

import pytest

from tests.support import ROOT

# write_gguf.py imports nothing of ours, and needs packages that are not installed.
SCRIPTS = sorted(path for path in (ROOT / "scripts").glob("*.py") if path.name != "write_gguf.py")


@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: path.name)
def test_a_script_can_be_imported_and_prints_nothing_until_it_is_run(path, capsys, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)  # so that a script's own change to the path is undone
    runpy.run_path(str(path))
    assert capsys.readouterr().out == ""
