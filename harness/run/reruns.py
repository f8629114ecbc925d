"""Runs the planned cells, and then as many reruns as it takes to tell a regression from noise."""

from collections import Counter
from dataclasses import replace

from harness.analysis.regressions.reruns import RERUN_SHARE, RerunChooser
from harness.contract.results import Run
from harness.gateway.model.money import Budget
from harness.plan.plan import Plan, PlannedCell
from harness.run.schedule import Scheduler


class Rounds:
    """Takes a run through its rounds: first the plan, then one rerun of each doubtful pair until none is left."""

    def __init__(self, plan: Plan, scheduler: Scheduler, budget: Budget, baseline: Run | None) -> None:
        self._plan = plan
        self._scheduler = scheduler
        self._budget = budget
        self._baseline = baseline
        self._confirm = plan.settings.confirm and not plan.chosen
        self._first_trials = {(cell.model.name, cell.task.id): cell for cell in plan.cells() if cell.trial == 1}
        self._reruns: list[PlannedCell] = []
        self._rerun_counts: Counter[tuple[str, str]] = Counter()

    def run_so_far(self) -> Run:
        """Return the run with every cell as it stands."""
        cells = [self._scheduler.result(planned) for planned in self._plan.cells()]
        reruns = [self._scheduler.result(planned) for planned in self._reruns]
        made = [rerun for rerun in reruns if rerun.attempts or rerun.cause == "budget-spent"]
        return self._plan.header.model_copy(update={"cells": cells, "reruns": made})

    async def run(self) -> None:
        self._recover_reruns()
        for attempt in self.run_so_far().attempts:  # a resumed run's
            self._budget.charge(attempt.spent_usd, attempt.assumed_usd)
        self._budget.kept_usd = self._budget.limit_usd * RERUN_SHARE if self._confirm and self._baseline else 0
        await self._scheduler.run(self._plan.cells())
        self._budget.kept_usd = 0
        await self._scheduler.run(self._reruns)
        if not (self._confirm and self._baseline):
            return
        chooser = RerunChooser(self._plan.header, self._baseline)
        while not self._scheduler.stopped:
            wanted = []
            for model, task, values_trial in chooser.wanted(self.run_so_far()):
                wanted.append(self._add_rerun((model, task), values_trial))
            await self._scheduler.run(wanted)
            if not any(self._scheduler.result(planned).attempts for planned in wanted):
                return

    def _recover_reruns(self) -> None:
        """Find the reruns that a resumed run had begun."""
        for pair in self._first_trials:
            while (begun := self._scheduler.result(self._next_rerun(pair))).attempts:
                self._add_rerun(pair, begun.values_trial)

    def _next_rerun(self, pair: tuple[str, str]) -> PlannedCell:
        trial = self._plan.trials + self._rerun_counts[pair] + 1
        return replace(self._first_trials[pair], trial=trial, rerun=True)

    def _add_rerun(self, pair: tuple[str, str], values_trial: int | None) -> PlannedCell:
        rerun = replace(self._next_rerun(pair), values_trial=values_trial)
        self._reruns.append(rerun)
        self._rerun_counts[pair] += 1
        return rerun
