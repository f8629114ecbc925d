"""Writes the reports that stand beside `latest.json`."""

from harness.contract.results import Run
from harness.report.html import render_html
from harness.report.markdown import render_markdown
from harness.report.summary import Summary
from harness.store.files import write_atomically
from harness.store.layout import Output


def write_reports(run: Run, output: Output) -> None:
    """Write `report.md` and `report.html` in the output folder."""
    summary = Summary(run)
    write_atomically(output.root / "report.md", render_markdown(summary, output))
    write_atomically(output.root / "report.html", render_html(summary, output))
