"""The planned cells, then as many reruns as it takes to tell a regression from noise."""

from harness.analysis.reruns import RERUN_SHARE, wanted_reruns
from harness.contract.results import Run
from harness.gateway.money import Budget
from harness.run.plan import Plan, Planned
from harness.run.schedule import Scheduler


class Execution:
    def __init__(
        self, plan: Plan, header: Run, scheduler: Scheduler, budget: Budget, baseline: Run | None, confirm: bool
    ) -> None:
        self._plan = plan
        self._header = header
        self._scheduler = scheduler
        self._budget = budget
        self._baseline = baseline
        self._confirm = confirm
        self._reruns: list[Planned] = []

    def so_far(self) -> Run:
        cells, reruns = ([*map(self._scheduler.result, some)] for some in (self._plan.cells(), self._reruns))
        made = [one for one in reruns if one.attempts or one.cause == "budget-spent"]
        return self._header.model_copy(update={"cells": cells, "reruns": made})

    async def run(self) -> None:
        self._reruns = self._earlier_reruns()
        self._budget.spent_usd = self.so_far().spent_usd
        self._budget.kept_usd = self._budget.limit_usd * RERUN_SHARE if self._confirm and self._baseline else 0
        await self._scheduler.run(self._plan.cells())
        self._budget.kept_usd = 0
        await self._scheduler.run(self._reruns)
        while self._confirm and not self._scheduler.stopped:
            wanted = [self._next_rerun(*pair) for pair in wanted_reruns(self.so_far(), self._baseline)]
            self._reruns += wanted
            await self._scheduler.run(wanted)
            if not any(self._scheduler.result(one).attempts for one in wanted):
                return

    def _next_rerun(self, model: str, task: str) -> Planned:
        before = sum(one.player.name == model and one.task.id == task for one in self._reruns)
        return self._plan.rerun(model, task, self._header.trials + before + 1)

    def _earlier_reruns(self) -> list[Planned]:
        """Those that a resumed run had begun."""
        found = []
        for first in (one for one in self._plan.cells() if one.trial == 1):
            trial = self._header.trials + 1
            while self._scheduler.result(rerun := self._plan.rerun(first.player.name, first.task.id, trial)).attempts:
                found.append(rerun)
                trial += 1
        return found
