"""What the viewer's tests share: a server on loopback, and a run that is still going."""

import contextlib
import threading

from playwright.sync_api import expect

from harness.contract.exchange import EXCHANGES, Exchange
from harness.locks import LOCK, holding
from harness.report.viewer.server import Viewer
from harness.store.files import append_line
from harness.store.journal import Journal, StoredPlan
from harness.store.layout import SPEC
from tests.runs import HOSTILE, night


@contextlib.contextmanager
def serving(output):
    with Viewer(output) as viewer:
        threading.Thread(target=viewer.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield viewer
        finally:
            viewer.shutdown()


def begin(output, run):
    """Stores the plan of a run, and returns its journal."""
    journal = Journal(output, run.id)
    journal.save_plan(StoredPlan(run=run.model_copy(update={"cells": []}), images={}, cells=len(run.cells)))
    return journal


def at_work(output, run):
    return holding(output.run_folder(run.id) / LOCK)


def start_attempt(output, run, cell, number=1, cost_usd=0.25):
    folder = output.attempt_folder(run.id, cell.id, number)
    folder.mkdir(parents=True)
    (folder / SPEC).write_text("{}")
    append_line(folder / EXCHANGES, Exchange(target="/v1/chat/completions", cost_usd=cost_usd))
    return folder


def run_with_answers():
    run = night({"a": {"sum": "PF", "tag": "PP", "own": "PP"}, "a+v2": {"sum": "PP", "tag": "PP", "own": "PP"}})
    for cell in run.cells:
        cell.question = f"Asked of {cell.task}" + " in other words" * (cell.id == "a+v2.tag.1")
        cell.answer = {"sum": f"Begins {'so ' * 99}midway(1) {'so ' * 99}ends", "tag": HOSTILE, "own": "Diary"}[
            cell.task
        ]
        cell.private = cell.task == "own"
        if cell.status == "fail":
            cell.answer, cell.reason = "Thirteen", 'number: Wanted 12 in the answer, got "Thirteen".'
    return run


def reads_the_answers(page, search):
    """The report's grid and the viewer's behave alike."""
    sums, tags, _ = page.locator("#matrix tbody tr").all()
    folded = f"Begins {'so ' * 41}… {'so ' * 25}ends"
    texts = ["Asked of sum", "number: Wanted 12 in the answer.", "Thirteen", folded]
    expect(sums.locator(".said")).to_have_text(texts, use_inner_text=True)
    sums.locator("summary").click()
    expect(sums).to_contain_text("midway", use_inner_text=True)
    expect(tags.locator(".other")).to_have_text(["Asked of tag in other words"])
    expect(tags).to_contain_text("<script>window.hacked = 1</script>")
    assert page.evaluate("window.hacked") is None and "Diary" not in page.content()

    page.fill(search, "MIDWAY(1) asked")
    expect(page.locator("#matrix tbody tr:visible")).to_have_count(1)
    expect(page.locator("#matrix .said mark:visible")).to_have_text(["Asked", "midway(1)", "midway(1)"])
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.uncheck("#with-text")
    expect(page.locator("#matrix .said:visible")).to_have_count(0)
