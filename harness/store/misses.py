"""Keeps which cells missed or erred when they were last run, for `--failed`."""

from pydantic import BaseModel

from harness.contract.results import Run


class Misses(BaseModel):
    run: Run  # the last that ran a cell, with only what `--failed` repeats of it
    columns: list[str] = []  # as the runs spelt them
    trials: int = 1  # the most that the runs had
    cells: dict[str, dict[str, dict[int, str]]] = {}  # by column in lower case, task and trial: the run that missed

    @property
    def by_pair(self) -> dict[tuple[str, str], dict[int, str]]:
        return {(column, task): trials for column, tasks in self.cells.items() for task, trials in tasks.items()}

    def trials_to_run(self, column: str, task: str, trials: int) -> list[int]:
        """Return the pair's trials that missed, and if there are any, those that `trials` asks for beyond them."""
        missed = self.cells.get(column.lower(), {}).get(task)
        if not missed:
            return []
        return [trial for trial in range(1, trials + 1) if trial in missed or trial > self.trials]


def misses_after(before: Misses | None, run: Run) -> Misses | None:
    """Add a run. Its own misses replace the earlier ones, but for those that it says nothing new of."""
    ran = {(cell.model.lower(), cell.task, cell.trial): cell for cell in run.cells if cell.status != "skipped"}
    if not ran:
        return before
    narrowed = bool(run.failed_in or run.shard)
    skipped = {(cell.model.lower(), cell.task) for cell in run.cells if cell.status == "skipped"}
    missed: dict[tuple[str, str, int], str] = {}
    for pair, trials in before.by_pair.items() if before else ():
        for trial, missed_in in trials.items():
            is_unanswered = (narrowed or pair in skipped) and (*pair, trial) not in ran
            if is_unanswered or missed_in > run.id:  # an older run that ends later clears no newer miss
                missed[*pair, trial] = missed_in
    columns = {model.name.lower(): model.name for model in run.models}
    most_trials = max([run.trials, *(trial for _, _, trial in missed)])
    if before:
        with_misses = {column for column, _, _ in missed}
        for name in before.columns:
            if narrowed or name.lower() in with_misses:
                columns.setdefault(name.lower(), name)
        most_trials = max(most_trials, before.trials) if narrowed else most_trials
    for key, cell in ran.items():
        if cell.status != "pass":
            missed.setdefault(key, run.id)

    last = Run(id=run.id, seed=run.seed, experiment=run.experiment)
    after = Misses(run=last, columns=list(columns.values()), trials=most_trials)
    for (column, task, trial), missed_in in missed.items():
        after.cells.setdefault(column, {}).setdefault(task, {})[trial] = missed_in
    return after
