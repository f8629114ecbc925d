import json
import shutil

import pytest

from harness.contract.events import Event
from harness.contract.frames import PROTOCOL
from harness.errors import UsageError
from harness.images.docker_store import DockerImageStore
from harness.run.replay_diff import first_difference
from tests.support import ROOT, conch_eval, latest, write_suite


def steps(*results):
    pairs = (
        [Event(kind="call", name="t", call_id=text), Event(kind="result", name="t", text=text)] for text in results
    )
    return [event for pair in pairs for event in pair]


def test_times_and_generated_ids_are_no_departure():
    before = steps("at 2026-01-02T03:04:05Z id 0b7e3f52-9c1d-4e55-8a0f-123456789abc, 0123456789abcdef01")
    after = steps("at 2026-05-06T07:08:09Z id ffffffff-9c1d-4e55-8a0f-123456789abc, fedcba9876543210fe")
    assert first_difference(before, after, timed_out=False) is None


def test_a_departure_names_its_step_and_shows_where_it_differs():
    found = first_difference(
        steps("a", "x" * 500 + "$1.00", "c"), steps("a", "x" * 500 + "$2.00", "d"), timed_out=False
    )
    assert (found.step, found.what, found.recorded[-5:], found.replayed[-5:]) == (
        2,
        "the result of t",
        "$1.00",
        "$2.00",
    )


def test_a_longer_replay_departs_unless_the_record_ran_out_of_time():
    assert first_difference(steps("a"), steps("a", "b"), timed_out=False).recorded == "nothing"
    assert first_difference(steps("a"), steps("a", "b"), timed_out=True) is None
    assert first_difference(steps("a", "b"), steps("a"), timed_out=True).replayed == "nothing"


@pytest.mark.container
def test_a_changed_page_is_found_and_a_missing_image_is_never_replaced(tmp_path, engine):
    suite = write_suite(tmp_path / "suite")
    (suite / "fixtures").unlink()
    page = shutil.copytree(ROOT / "fixtures", suite / "fixtures") / "site/catalogue.py"
    original = page.read_text()
    # An image that is this test's alone to remove.
    page.write_text(original.replace("Price: ", "<b>Sale!</b> Price: ") + f"# {tmp_path}\n")
    conch_eval("run", "--models", "reference", "--tasks", "deep-find", "--suite", suite, cwd=tmp_path)
    recorded = latest(tmp_path).image
    page.write_text(original)
    try:
        assert "No departure" in conch_eval("repro", "reference.deep-find.1", cwd=tmp_path).stdout
        today = conch_eval("repro", "reference.deep-find.1", "--image", "current", cwd=tmp_path).stdout
        assert "(not the recorded one)" in today
        assert "departs from the record at step 3, in the result of browser_click" in today
    finally:
        engine.api.remove_image(recorded)
    for command in (["repro", "reference.deep-find.1"], ["run", "--models", "idle", "--image", recorded]):
        missing = conch_eval(*command, cwd=tmp_path)
        assert (missing.returncode, f"The image {recorded} is not on this engine" in missing.stderr) == (3, True)
    (tmp_path / "notes.txt").write_text("not an archive")
    wrong = conch_eval("repro", "reference.deep-find.1", "--load", "notes.txt", cwd=tmp_path)
    assert (wrong.returncode, "is not an image archive" in wrong.stderr) == (2, True)


@pytest.mark.container
def test_an_image_survives_being_saved_removed_and_loaded(tmp_path, engine):

    def tiny_image(protocol):  # the real one is 800 MB, and nothing here depends on what is in it
        (tmp_path / "empty.tar").write_bytes(bytes(1024))
        label = f"LABEL conch-eval.protocol={protocol}"
        return json.loads(engine.api.import_image_from_file(str(tmp_path / "empty.tar"), changes=[label]))["status"]

    image, older = tiny_image(PROTOCOL), tiny_image(1)
    try:
        DockerImageStore(engine).save([image], tmp_path / "image.tar")
        engine.api.remove_image(image)
        assert DockerImageStore(engine).given(str(tmp_path / "image.tar")) == {"": image}
        with pytest.raises(UsageError, match="`--image current`, or install the version that made it"):
            DockerImageStore(engine).given(older)
    finally:
        engine.api.remove_image(image)
        engine.api.remove_image(older)
