"""What the viewer's tests share: a server on loopback, and a run that is still going."""

import contextlib
import threading

from harness.contract.exchange import EXCHANGES, Exchange
from harness.locks import LOCK, holding
from harness.report.viewer.server import Viewer
from harness.store.files import append_line
from harness.store.journal import Journal, StoredPlan
from harness.store.layout import SPEC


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
