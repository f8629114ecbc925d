"""Writes the reports that stand beside `latest.json`."""

import shlex
from contextlib import suppress

from harness.contract.results import Run
from harness.errors import SetupError
from harness.report.comment import render_comment
from harness.report.html import write_html
from harness.report.markdown import render_markdown
from harness.report.summary import Summary
from harness.store.layout import Output


class ReportNotWrittenError(SetupError):
    """Says that a report could not be written, and how to write it later from the stored run."""


def write_reports(run: Run, output: Output) -> list[str]:
    """Write `report.md` and `report.html` in the output folder, and return a line for each damaged cell folder.

    Raises `ReportNotWrittenError` if either cannot be written, after writing the other.
    """
    summary = Summary(run)
    damaged: list[str] = []
    problems = []
    for path in (output.root / "report.md", output.root / "report.html"):
        try:
            with output.replacing(path) as file:
                if path.suffix == ".md":
                    text = render_comment(summary, summary.edit) if summary.edit else render_markdown(summary, output)
                    file.write(text.encode())
                else:
                    damaged = write_html(summary, output, file)
        except OSError as error:
            with suppress(OSError):  # an earlier run's report must not pass for this one's
                path.unlink()
            problems.append(f"Cannot write {path}: {error.strerror or error}.")
    if problems:
        command = shlex.join(["conch-eval", "report", "--run", run.id, "--out", str(output.root)])
        raise ReportNotWrittenError(f"{' '.join(problems)} The run is stored. Once that is mended, run: {command}")
    return damaged
