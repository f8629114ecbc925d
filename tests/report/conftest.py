import io
import os
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from harness.contract.events import Event
from harness.contract.results import Refusal
from harness.store.layout import Output
from tests.report.runs import HOSTILE, finish, make_run, night, store_events


@pytest.fixture(scope="module")
def browser():
    programs = ("chromium-headless-shell", "google-chrome", "chromium")
    program = next(filter(None, map(shutil.which, programs)), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Needs one of {', '.join(programs)} on PATH.")
    expect.set_options(timeout=20_000)  # for a busy machine: only a test that fails waits so long
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def output(tmp_path):
    return Output(tmp_path / "my results")


@pytest.fixture
def stored(output):
    """A run with a bit of everything, whose first cell is a regression with hostile text throughout."""
    baseline = night({"a": {"form": "PPPPP", "ask": "FFFFF"}, "reference": {"form": "PPPPP"}})
    results = {
        "a": {"form": "F", "ask": "P", "long": "P"},
        "b": {"form": "P", "ask": "E", "long": "P"},
        "keyless": {"form": "U", "ask": "U", "long": "U"},
        "reference": {"form": "P", "ask": "P", "long": "P"},
    }
    run = make_run(results)
    cell = run.cells[0]
    cell.reason, cell.refusals = HOSTILE, [Refusal(by="approver", tool="shell", reason=HOSTILE)]
    run.cells[3].cost_usd = None
    events = [
        Event(kind="user", text="Fill in the form."),
        Event(kind="reply", reasoning="I should look first."),
        Event(kind="call", name="browser_screenshot", call_id="1"),
        Event(kind="result", name="browser_screenshot", call_id="1", images=["1.png", "2.png", "../1.png", "link.png"]),
        Event(kind="reply", text=HOSTILE),
        Event(kind="call", name="shell", call_id="2", arguments={"command": HOSTILE}),
        Event(kind="refusal", name="shell", text="shell is never allowed"),
        Event(kind="result", name="shell", call_id="2", text=HOSTILE, failed=True),
        Event(kind="end", name="refused", text=HOSTILE),
    ]
    folder = store_events(output, run, cell, events)
    picture = io.BytesIO()
    Image.new("RGB", (320, 80), "teal").save(picture, "PNG")
    for path in (folder / "1.png", folder.parent / "1.png"):
        path.write_bytes(picture.getvalue())
    (folder / "2.png").write_text("<svg onload='window.hacked = 1'/>")
    (folder / "link.png").symlink_to(folder.parent / "1.png")
    output.save(baseline)
    output.save(finish(run, baseline, "F" * 12))
    return run
