"""The run that a new one is compared with."""

from collections.abc import Iterator
from pathlib import Path

from harness.contract.results import Run
from harness.errors import UsageError
from harness.store.layout import Output, load_run


def earlier_runs(output: Output, run: Run) -> Iterator[Run]:
    """Read the stored runs of the same suite as `run`, newest first and one at a time."""
    return output.runs_of(run.suite)


def find_baseline(output: Output, path: Path | None, suite: str) -> Run | None:
    """The run file at `path`, else this suite's last run in the output folder. Shards count once merged."""
    if path is not None:
        run = load_run(path)
        if run.suite != suite:
            raise UsageError(f"{path} is a run of {run.suite!r}, not of {suite!r}. Give a baseline of the same suite.")
        return run
    if suite != "tasks":  # an experiment's review looks for a run in the same mode
        return None
    # `latest.json` comes first because a resumed run ends last, though its id is older.
    for file in [output.latest, *map(output.run_file, reversed(output.run_ids()))]:
        if file.exists():
            try:
                run = load_run(file)
            except UsageError as error:  # passing over it would silently forget a standing regression
                raise UsageError(f"{error} It would be the baseline: remove it, or pass --baseline FILE.") from None
            if run.suite == suite and run.shard is None:
                return run
    return None
