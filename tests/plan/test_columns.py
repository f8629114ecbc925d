"""How rows are crossed with variants, and how tasks are chosen."""

import json

import pytest

from harness.errors import UsageError
from harness.suite.load import load_suite
from tests.in_process import LOCKER, InProcessBackend, at_start, engine_lost, run_in_process, solve_locker
from tests.support import write_suite

VARIANTS = 'VARIANTS = [Variant("brief", system="Be brief."), Variant("Warm", temperature=0.9)]\n'


@pytest.fixture
def suite(tmp_path):
    suite = write_suite(tmp_path / "suite", 'Model("own", "mistral", ["fake"], temperature=0)', {"locker": LOCKER})
    with (suite / "models.py").open("a") as models:
        models.write(VARIANTS)
    return suite


def test_each_variant_meets_the_values_of_its_base(tmp_path, suite, provider):
    server = provider("mistral", solve_locker)
    run = run_in_process(tmp_path / "out", suite=suite, env=server.env, jobs=1)
    assert [(cell.model, cell.status) for cell in run.cells] == [
        ("own", "pass"),
        ("own+brief", "pass"),
        ("own+Warm", "pass"),
    ]
    base, brief, warm = (json.loads(request.content) for request in server.chats[1::2])
    assert brief["messages"][0] == {"role": "system", "content": "Be brief."}
    assert [request["temperature"] for request in (base, brief, warm)] == [0, 0, 0.9]
    assert base["messages"][-1]["content"] == brief["messages"][-1]["content"] == warm["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("models", "variants", "columns"),
    [
        (("reference",), ("base",), ["reference"]),
        (("reference",), ("BRIEF", "base"), ["reference", "reference+brief"]),
        (("reference+warm",), (), ["reference+Warm"]),
    ],
)
def test_variants_are_chosen_by_name(tmp_path, suite, models, variants, columns):
    run = run_in_process(tmp_path / "out", suite=suite, models=models, variants=variants)
    assert sorted(cell.model for cell in run.cells) == columns


def test_a_misspelt_variant_gets_a_suggestion(tmp_path, suite):
    with pytest.raises(UsageError, match="brief"):
        run_in_process(tmp_path / "out", suite=suite, models=("reference",), variants=("breif",))


def test_resume_refuses_an_edited_variant(tmp_path, suite):
    run_in_process(tmp_path / "out", suite=suite, models=("reference",), jobs=1, backend=at_start({2}, engine_lost))
    models = suite / "models.py"
    models.write_text(models.read_text().replace("Be brief.", "Be short."))
    with pytest.raises(UsageError, match=r"variant of reference\+brief has changed"):
        run_in_process(tmp_path / "out", suite=suite, resume=True, backend=InProcessBackend())


def test_tasks_are_chosen_by_id_tag_and_glob():
    suite = load_suite()
    assert len(suite.select(["core"])) == 11
    assert [task.id for task in suite.select(["ASK", "a[ps]?", "app-t*"])] == ["ask", "app-tool"]
    with pytest.raises(UsageError, match="matches 'z\\*'"):
        suite.select(["z*"])
    with pytest.raises(UsageError, match="core"):
        suite.select(["cor"])
