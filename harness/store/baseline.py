"""Finds the stored runs that a new one is compared with."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.analysis.regressions.history import with_standing_regressions
from harness.contract.results import Run
from harness.errors import UsageError
from harness.store.layout import LaterFormatError, Output, load_run


def find_baseline(output: Output, path: Path | None, run: Run) -> Run | None:
    """Return the run file at `path`, or else the last run of the same suite in the output folder.

    A file that is named keeps the regressions that stand in the folder, so that using it once forgets none.
    """
    if path is None:
        return _last_run(output, run)
    baseline = load_run(path)
    if baseline.suite != run.suite:
        raise UsageError(
            f"{path} is a run of {baseline.suite!r}, not of {run.suite!r}. Give a baseline of the same suite."
        )
    with suppress(UsageError):  # naming a baseline is the way past a run file that cannot be read
        if last := _last_run(output, run):
            return with_standing_regressions(baseline, last)
    return baseline


def earlier_runs(output: Output, run: Run) -> Iterator[Run]:
    """Read the stored runs of the same suite as `run`, newest first and one at a time."""
    return (stored for stored in output.runs_of(run.suite) if _same_suite(stored, run))


def _last_run(output: Output, run: Run) -> Run | None:
    """Return the suite's last run that hands on a history. Shards count once they are merged."""
    if run.judged_by_rates:  # it has no history, and its review picks an earlier run in the same mode
        return None
    # `latest.json` comes first because a resumed run ends last, though its id is older.
    for path in [output.latest, *map(output.run_file, reversed(output.run_ids()))]:
        if not path.exists():
            continue
        try:
            stored = load_run(path)
        except LaterFormatError:
            raise
        except UsageError as error:  # passing over it would silently forget a standing regression
            raise UsageError(f"{error} It would be the baseline: remove it, or pass --baseline FILE.") from None
        if _same_suite(stored, run) and stored.shard is None:
            return stored
    return None


def _same_suite(stored: Run, run: Run) -> bool:
    """A suite is known by its folder's name. A run that gives no name, as older ones do not, belongs to any."""
    names = {stored.suite_name, run.suite_name} - {None}
    return stored.suite == run.suite and len(names) <= 1
