"""Finds the run that a user means by "last time"."""

from collections.abc import Container

from harness.contract.results import Run
from harness.store.layout import Output, load_run


def last_run(
    output: Output, kind: str, suite_name: str | None, shards: Container[tuple[int, int] | None] | None = None
) -> Run | None:
    """Return the suite's run that ended last. Raises `UsageError` if a later run file cannot be read.

    `kind` is `tasks` or an experiment's id. With `shards`, only those count, and `None` among them is a whole run.
    """
    # `latest.json` comes first because a resumed run ends last, though its id is older.
    for path in [output.latest, *map(output.run_file, reversed(output.run_ids()))]:
        if path.exists():
            run = load_run(path)
            is_same_suite = run.suite == kind and run.suite_name in (None, suite_name)
            if is_same_suite and (shards is None or run.shard in shards):
                return run
    return None
