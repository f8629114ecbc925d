import pytest

from harness.contract.events import EVENTS, RECEIVED, STATE, Event, Received, State
from harness.contract.record import Record
from harness.contract.spec import Say, Script, Spec
from harness.store.files import append_line
from harness.store.layout import SPEC, load_record
from tests.runs import make_run, store_events

SCRIPT = Script(turns=[Say(text="Hello")])
FILES = {EVENTS: Event(kind="user"), RECEIVED: Received(fixture="site", action="GET /"), STATE: State(memories=["a"])}


@pytest.mark.parametrize("name", FILES)
def test_a_link_in_a_cells_folder_counts_as_absent(tmp_path, name):
    append_line(tmp_path / SPEC, Spec(script=SCRIPT, models={}, max_steps=1, max_seconds=1))
    append_line(tmp_path / name, FILES[name])
    assert load_record(tmp_path) != Record(script=SCRIPT)
    elsewhere = (tmp_path / name).rename(tmp_path / "elsewhere")
    (tmp_path / name).symlink_to(elsewhere)
    assert load_record(tmp_path) == Record(script=SCRIPT)


def test_a_cells_folder_that_leads_out_of_the_output_folder_counts_as_absent(output, tmp_path):
    run = make_run({"a": "P"})
    folder = store_events(output, run, run.cells[0], [])
    assert output.cell_folder(run.id, run.cells[0]) == folder
    folder.parent.symlink_to(folder.parent.rename(tmp_path / "elsewhere"))
    assert output.cell_folder(run.id, run.cells[0]) is None
