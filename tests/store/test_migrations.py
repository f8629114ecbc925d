import shutil

import pytest

from harness.contract.results import has_changed
from harness.store import journal, migrations
from harness.store.layout import load_run
from tests.in_process import IMAGE, run_in_process
from tests.support import ROOT

RELEASE = ROOT / "tests/released/e44d599"


@pytest.mark.parametrize(
    ("before", "changed"), [("3:a", False), ("3:b", True), ("2:b", False), ("b", False), ("", False), (None, False)]
)
def test_only_a_digest_of_the_same_scheme_shows_an_edit(before, changed):
    assert has_changed(before, "3:a") == changed


def test_an_older_run_says_whether_it_was_interrupted():
    runs = [load_run(RELEASE / "runs" / name / "latest.json") for name in ("interrupted", "nights")]
    assert [run.interrupted for run in runs] == [True, False]


def test_a_run_of_another_protocol_resumes_on_todays_image(tmp_path, provider, said, monkeypatch):
    for module in (journal, migrations):
        monkeypatch.setattr(module, "PROTOCOL", 99)
    out = shutil.copytree(RELEASE / "runs/interrupted", tmp_path / "out")
    before = load_run(out / "latest.json")
    run = run_in_process(out, suite=RELEASE / "shop", env=provider("deepseek").env, resume=True)
    assert (run.image, [cell.image for cell in run.cells]) == (IMAGE, [before.image, IMAGE])
    assert any("today's image" in line for line in said)
