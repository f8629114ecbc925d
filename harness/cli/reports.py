"""Defines the commands that work on stored runs: `report`, `compare`, `merge`, `export` and `view`."""

import os
import shlex
import sys
import tempfile
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from harness.cli.env_file import variables_with
from harness.cli.runs import exit_status, upload
from harness.errors import UsageError, unknown
from harness.paths import DEFAULT_OUT
from harness.plan.settings import Settings
from harness.text import one_line

if TYPE_CHECKING:
    from harness.contract.results import Run

StoredRun = Annotated[str, Option("--run", metavar="ID", help="A run's id, a run file, or latest.")]


def report(settings: Settings, name: StoredRun = "latest") -> None:
    """Print a stored run's summary, and write its report.md and report.html again."""
    from harness.cli.progress import name_damaged_cells, plain_console
    from harness.report.publish import write_reports
    from harness.report.terminal import print_summary
    from harness.store.calibrations import apply_calibration
    from harness.store.layout import Output

    run, console = apply_calibration(_find_run(name, settings.out), Output(settings.out)), plain_console()
    print_summary(run, console)
    name_damaged_cells(write_reports(run, Output(settings.out)))
    console.print(f"\nReport: {settings.out / 'report.html'}")


def compare(
    settings: Settings,
    before: Annotated[str, Argument(metavar="A", help="The earlier run: a file, a run's id, or latest.")],
    after: Annotated[str, Argument(metavar="B", help="The later run.")],
) -> None:
    """Show what changed from run A to run B. Exits 1 when B fails a gate."""
    from harness.analysis.review import review
    from harness.cli.progress import plain_console
    from harness.grants.runs import stored_suite
    from harness.report.comparison import EarlierRun, require_comparable
    from harness.report.terminal import print_comparison
    from harness.store.calibrations import apply_calibration
    from harness.store.layout import Output
    from harness.suite.rules import load_rules

    # First, so that the cells of two large runs are never both held.
    earlier = EarlierRun.of(_find_run(before, settings.out))
    run = apply_calibration(_find_run(after, settings.out), Output(settings.out))
    require_comparable(earlier.baseline, run)
    run.review = None  # let go of the stored one before another is made
    rules = load_rules(settings.suite or stored_suite(Output(settings.out), run))
    run.review = review(run, earlier.baseline, rules)
    print_comparison(run, earlier, plain_console())
    if run.review.failed:
        raise Exit(1)


def merge(
    settings: Settings,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="One run file for each shard.")],
) -> None:
    """Join the shards of a run, and write its reports. Exits 1 when the whole fails a gate."""

    from harness.analysis.review import review
    from harness.cli.progress import plain_console
    from harness.grants.runs import stored_suite
    from harness.report.publish import write_reports
    from harness.report.terminal import print_summary
    from harness.store.baseline import store_merged
    from harness.store.calibrations import apply_calibration
    from harness.store.layout import Output, load_run
    from harness.store.merge import join_shards
    from harness.suite.rules import load_rules

    shards = [(path, load_run(path)) for path in files]
    run, output = join_shards(shards), Output(settings.out)
    run.corrected = {}  # a shard's are of its own cells
    apply_calibration(run, output)
    folder = settings.suite or stored_suite(output, run)
    reviewer = partial(review, rules=load_rules(folder), require=settings.require, strict=settings.strict)
    try:
        store_merged(output, run, shards, folder, reviewer)
    except OSError as error:
        raise UsageError(f"Cannot write to {settings.out}: {error.strerror or error}. Choose another --out.") from None
    console = plain_console()
    print_summary(run, console)
    write_reports(run, output)
    console.print(f"Report: {settings.out / 'report.html'}")
    raise Exit(exit_status(run))


def export(
    settings: Settings,
    kind: Annotated[str, Argument(metavar="FORMAT", help="csv, junit, atif, labels or langfuse.")],
    name: StoredRun = "latest",
    to: Annotated[Path | None, Option(help="Where to write, if not in the output folder.")] = None,
    sample: Annotated[int | None, Option(min=1, metavar="N", help="How many answers to label. Default: 100.")] = None,
) -> None:
    """Write a run as CSV, JUnit XML or ATIF trajectories, draw its answers to label, or upload it to Langfuse."""
    from harness.cli.progress import name_damaged_cells, plain_console
    from harness.export.formats import EXPORTS
    from harness.export.labels import write_labels
    from harness.grants.runs import require_own_files
    from harness.store.layout import Output

    kind = kind.strip().lower()
    formats = [*EXPORTS, "langfuse"]
    if kind not in formats:
        raise unknown("format", kind, formats)
    if sample and kind != "labels":
        raise UsageError(f"--sample is for `export labels`, and {kind} holds the whole run. Leave it out.")
    run = _find_run(name, settings.out)
    if kind == "langfuse":
        upload(run, settings.out, None, variables_with(settings.env_file))
        return
    if str(to) == "-":
        raise UsageError("--to takes a path, and cannot print the export. Name a file, or leave it out.")
    target = to or settings.out / EXPORTS[kind].place.format(run=run.id)
    if not to:
        require_own_files(Output(settings.out), target)
    damaged: list[str] = []
    write = partial(write_labels, sample=sample) if sample else EXPORTS[kind].write
    try:
        written = write(run, Output(settings.out), target, damaged.append)
    except OSError as error:
        raise UsageError(f"Cannot write {target}: {error.strerror}. Choose another place with --to.") from None
    finally:
        name_damaged_cells(damaged)
    plain_console().print(f"Wrote {written} to {target}")
    if kind == "labels":
        command = shlex.join(["conch-eval", "calibrate", str(target), *_calibrate_flags(run, settings.out)])
        plain_console().print(
            f"Write yes or no in each `label`: is the rubric true? Then run: {one_line(command, 900)}"
        )


def _calibrate_flags(run: "Run", out: Path) -> list[str]:
    from harness.grants.runs import granted_to
    from harness.store.layout import Output

    granted = granted_to(Output(out), run.id)
    flags = {
        "--judge": run.judge and run.judge.name,
        "--suite": run.own_suite and granted.suite and os.path.relpath(granted.suite),
        "--models-file": granted.models_file and os.path.relpath(granted.models_file),
        "--out": out != DEFAULT_OUT and out,
    }
    return [word for flag, value in flags.items() if value for word in (flag, str(value))]


def _find_run(name: str, out: Path) -> "Run":
    """Load a run that is given as `latest`, an output folder, a file or an id."""
    from harness.store.layout import Output, load_run

    if name == "latest":
        return Output(out).load()
    if Path(name).is_dir():
        return Output(Path(name)).load()
    is_path = Path(name).exists() or Path(name).name != name or name.lower().endswith(".json")
    return load_run(name) if is_path else Output(out).load(name)


def view(
    settings: Settings,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", show_default=False, help="Default: a free one.")] = 0,
    no_open: Annotated[bool, Option("--no-open", help="Only print the address.")] = False,
) -> None:
    """Watch a run as it goes, and read or compare earlier ones, in a browser."""
    import webbrowser

    from harness.cli.progress import plain_console
    from harness.report.viewer.server import Viewer
    from harness.store.layout import Output

    with (
        Viewer(Output(settings.out), port) as viewer,
        tempfile.TemporaryDirectory(prefix="conch-eval-view-") as private_folder,
        suppress(KeyboardInterrupt),  # Ctrl-C is how it is meant to end
    ):
        plain_console().print(f"Showing {one_line(str(settings.out))} at {viewer.url} until you press Ctrl-C.")
        if not no_open and _has_a_browser():
            # Other users can read a command's arguments, so the browser gets the token from a file.
            redirect = Path(private_folder, "open.html")
            redirect.write_text(f'<meta http-equiv="refresh" content="0; url={viewer.url}">')
            # In a thread, because some browsers' commands return only when their window closes.
            threading.Thread(target=webbrowser.open, args=(redirect.as_uri(),), daemon=True).start()
        viewer.serve_forever()


def _has_a_browser() -> bool:
    """With no desktop, Python would start a text browser, which takes over the terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
