"""Writes the reports that stand beside `latest.json`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from harness.contract.results import Run
from harness.report.html import render_html
from harness.report.markdown import render_markdown
from harness.report.summary import Summary
from harness.store.files import write_atomically
from harness.store.layout import Output


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Transcripts are many objects with no cycles. Looking through them took a third of a large report's time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_collector_paused()
def write_reports(run: Run, output: Output) -> None:
    summary = Summary(run)
    write_atomically(output.root / "report.md", render_markdown(summary, output))
    write_atomically(output.root / "report.html", render_html(summary, output))
