import tempfile

import pytest

from conch.person import BypassPermissions
from harness.cell.approver import DenyByDefault
from harness.cell.home import UnsafeStart, approver_for, throwaway_home


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path / "person"))
    for name in ("CONCH_HOME", "CONCH_EVAL_ALLOW_BYPASS"):
        monkeypatch.delenv(name, raising=False)


def test_the_home_is_new_and_never_used_twice(tmp_path):
    home = throwaway_home()
    assert (home.root.parent, list(home.root.iterdir())) == (tmp_path, [])
    with pytest.raises(UnsafeStart, match="already exists"):
        throwaway_home()


def test_an_inherited_home_stops_the_driver(monkeypatch, tmp_path):
    monkeypatch.setenv("CONCH_HOME", str(tmp_path / "theirs"))
    with pytest.raises(UnsafeStart, match="CONCH_HOME"):
        throwaway_home()


def test_a_link_to_the_real_home_stops_the_driver(tmp_path):
    (tmp_path / "person/.conch").mkdir(parents=True)
    (tmp_path / "conch-home").symlink_to(tmp_path / "person/.conch")
    with pytest.raises(UnsafeStart, match=r"~/\.conch"):
        throwaway_home()


def test_bypass_needs_its_variable(monkeypatch):
    home = throwaway_home()
    with pytest.raises(UnsafeStart, match="CONCH_EVAL_ALLOW_BYPASS=1"):
        approver_for("bypassPermissions", home)
    monkeypatch.setenv("CONCH_EVAL_ALLOW_BYPASS", "1")
    assert isinstance(approver_for("bypassPermissions", home), BypassPermissions)
    assert isinstance(approver_for("default", home), DenyByDefault)
