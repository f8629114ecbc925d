"""Finds what missed or erred last time, for `--failed`."""

from dataclasses import dataclass

from harness.contract.results import Run
from harness.errors import UsageError
from harness.plan.settings import Settings
from harness.store.last_run import last_run
from harness.store.layout import Output

Pair = tuple[str, str]  # a column's name in lower case, and a task's id


@dataclass(frozen=True)
class Misses:
    """Holds the cells that missed or erred when they were last run."""

    run: Run  # the last one
    columns: list[str]  # every column of the runs that were read, as they spelt it
    trials: int  # the most that those runs had
    by_pair: dict[Pair, set[int]]  # the trials that missed or erred

    def trials_to_run(self, column: str, task: str, trials: int) -> list[int]:
        """Return the pair's trials that missed, and if there are any, those that `trials` asks for beyond them."""
        missed = self.by_pair.get((column.lower(), task))
        if not missed:
            return []
        return [trial for trial in range(1, trials + 1) if trial in missed or trial > self.trials]


def find_misses(settings: Settings, suite_name: str | None) -> Misses:
    """Read the suite's last run. If that was made with `--failed`, the misses that it did not run still stand."""
    output = Output(settings.out)
    # Shards must all start from one plan, which only the whole run gives.
    last = last_run(output, settings.kind, suite_name, [None] if settings.shard else None)
    if last is None:
        what = "whole run" if settings.shard else "run"
        raise UsageError(
            f"No {what} of this suite is in {output.root}. Leave out --failed, or check --out and --suite."
        )
    statuses: dict[tuple[str, str, int], str] = {}
    columns: dict[str, str] = {}
    run, trials, unread = last, last.trials, set(output.run_ids())
    while True:
        trials = max(trials, run.trials)
        for model in run.models:
            columns.setdefault(model.name.lower(), model.name)
        for cell in run.cells:
            if cell.status != "skipped":
                statuses.setdefault((cell.model.lower(), cell.task, cell.trial), cell.status)
        if run.failed_in is None or run.failed_in not in unread:
            break
        unread.remove(run.failed_in)
        run = output.load(run.failed_in)

    by_pair: dict[Pair, set[int]] = {}
    for (column, task, trial), status in statuses.items():
        if status != "pass":
            by_pair.setdefault((column, task), set()).add(trial)
    return Misses(last, list(columns.values()), trials, by_pair)
