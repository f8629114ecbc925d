"""Runs two versions of a suite side by side, and again wherever they differ, until the edit has its verdict."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from harness.analysis.against import Weighing
from harness.attempt.attempt import RunContext
from harness.contract.results import Run
from harness.gateway.model.forward import Forwarder
from harness.gateway.model.money import Budget
from harness.images.environments import EnvironmentImages
from harness.images.store import ImageStore
from harness.plan.plan import Plan, PlannedCell
from harness.run.reach import server_of
from harness.run.reuse import Recording
from harness.run.schedule import Scheduler

Case = tuple[str, str]  # a column and a task


def old_context(context: RunContext, old: Plan, store: ImageStore) -> RunContext:
    """Give the old version its own servers and files. The back end, the budget and the judge stay today's."""
    resolver, folder = old.resolver, old.suite.folder
    return replace(
        context,
        redactor=resolver.redactor,
        apps=resolver.apps,
        suite_folder=folder,
        provider_hosts={*context.provider_hosts, *resolver.provider_hosts},
        environment_images=EnvironmentImages(store, folder),
        solutions={},
    )


def old_recording(old: Plan) -> Recording | None:
    """Offer the old version the replies that it had in the reused run, or else those of that run's only version."""
    if old.reused is None:
        return None
    run = old.reused.run
    if run.against:
        models = {cell.model.name: cell for cell in old.cells()}
        same = [cell.model.info for name, cell in models.items() if run.against.servers.get(name) == server_of(cell)]
        run = run.model_copy(update={"models": same, "cells": [cell for cell in run.reruns if cell.before]})
    return Recording(old.reused._replace(run=run), old)


def _share_provider(old: Forwarder | None, today: Forwarder | None) -> None:
    """A rate limit pauses both versions. Both start together, or the first to be answered would take every place."""
    if old and today and old.endpoint.url == today.endpoint.url:
        old.throttle = today.throttle
        if old.endpoint.key == today.endpoint.key:
            old.key_accepted = today.key_accepted


class PairedRounds:
    """Takes both versions through their rounds: the plan, then one rerun of each doubtful case until none is left."""

    def __init__(self, plan: Plan, scheduler: Scheduler, old: Plan, old_scheduler: Scheduler, budget: Budget) -> None:
        self._plan, self._old, self._budget = plan, old, budget
        self._schedulers = {False: scheduler, True: old_scheduler}  # by a cell's `before`
        today = {(cell.model.name, cell.task.id): cell for cell in plan.picked or ()}
        self._pairs = {}
        for cell in old.picked or ():
            now = today[cell.model.name, cell.task.id]
            self._pairs[cell.model.name, cell.task.id] = cell, now
            _share_provider(cell.model.forwarder, now.model.forwarder)
        self._reruns: list[PlannedCell] = []
        self._rerun_counts: Counter[Case] = Counter()

    def run_so_far(self) -> Run:
        cells = [self._schedulers[False].result(planned) for planned in self._plan.cells()]
        others = [self._schedulers[one.before].result(one) for one in (*self._old.cells(), *self._reruns)]
        return self._plan.header.model_copy(update={"cells": cells, "reruns": others})

    async def run(self) -> None:
        for case in self._pairs:  # a resumed run's reruns
            while begun := self._begun(self._next_reruns(case, None)):
                self._add_reruns(case, begun[0])
        for attempt in self.run_so_far().attempts:
            self._budget.charge(attempt.spent_usd, attempt.assumed_usd)
        cells = [*self._plan.cells(), *self._old.cells(), *self._reruns]
        while cells and not any(scheduler.stopped for scheduler in self._schedulers.values()):
            await self._run_both(cells)
            cells = []
            for model, task, values_trial in Weighing(self.run_so_far(), self._plan.rules).wanted():
                cells += self._add_reruns((model, task), values_trial)

    async def _run_both(self, cells: list[PlannedCell]) -> None:
        """The two take places in turn, so a budget that runs out, or a provider that drifts, treats them alike."""
        sides: dict[bool, list[PlannedCell]] = {False: [], True: []}
        for cell in cells:
            pair = self._pairs.get((cell.model.name, cell.task.id), ())
            if not any(one.unavailable for one in pair):  # neither is worth paying for without the other
                sides[cell.before].append(cell)
        async with asyncio.TaskGroup() as tasks:
            for before, scheduler in self._schedulers.items():
                tasks.create_task(scheduler.run(sides[before]))
        self._schedulers[False].stopped = self._schedulers[False].stopped or self._schedulers[True].stopped

    def _begun(self, cells: Iterable[PlannedCell]) -> list[int | None]:
        results = (self._schedulers[planned.before].result(planned) for planned in cells)
        return [cell.values_trial for cell in results if cell.attempts]

    def _next_reruns(self, case: Case, values_trial: int | None) -> list[PlannedCell]:
        trial = self._plan.trials + self._rerun_counts[case] + 1
        return [replace(cell, trial=trial, rerun=True, values_trial=values_trial) for cell in self._pairs[case]]

    def _add_reruns(self, case: Case, values_trial: int | None) -> list[PlannedCell]:
        reruns = self._next_reruns(case, values_trial)
        self._reruns += reruns
        self._rerun_counts[case] += 1
        return reruns
