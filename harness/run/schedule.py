"""Decides when each cell starts, whether it starts at all, and whether it is tried again."""

import asyncio
import contextlib
from collections.abc import Iterable, Sequence
from typing import Protocol

from harness.contract.outcomes import RULES, Fault, Outcome
from harness.contract.results import Cell
from harness.run.attempt import Host
from harness.run.cell import launch_for, measure
from harness.run.journal import Journal
from harness.run.plan import Planned
from harness.run.private import keep_verdict, withheld
from harness.run.scoring import scored
from harness.run.start import Start

MAX_ATTEMPTS = 2
NOT_REACHED = "The run stopped before this cell was done. Continue it with --resume."


class Progress(Protocol):
    def say(self, message: str) -> None: ...
    def planned(self, count: int) -> None: ...
    def started(self, cell_id: str) -> None: ...
    def finished(self, cell: Cell) -> None: ...


class Scheduler:
    def __init__(self, host: Host, start: Start, journal: Journal, jobs: int, progress: Progress) -> None:
        self.stopped: str | None = None  # why no more cells are started
        self._host = host
        self._start = start
        self._journal = journal
        self._slots = asyncio.Semaphore(jobs)
        self._progress = progress
        self._cells = journal.begin(start)  # each as it was last seen
        self._stopped_models: dict[str, Outcome] = {}
        self._begun_models: set[str] = set()

    def result(self, planned: Planned) -> Cell:
        """The cell as it stands, with every attempt that it has had."""
        not_reached = Outcome("run-stopped" if self.stopped else "interrupted", NOT_REACHED)
        cell = self._cells.get(planned.id) or planned.ended(planned.unavailable or not_reached)
        lost = self._journal.interrupted_attempts(cell, free=planned.player.free)
        return cell.model_copy(update={"attempts": cell.attempts + lost}) if lost else cell

    async def run(self, cells: Iterable[Planned]) -> None:
        waiting = [one for one in cells if not one.unavailable and _is_waiting(self._cells.get(one.id))]
        self._progress.planned(len(waiting))
        async with asyncio.TaskGroup() as tasks:
            # A local model has the computer's cores to share, so its cells go one at a time.
            tasks.create_task(self._feed([one for one in waiting if one.player.local], tasks, singly=True))
            tasks.create_task(self._feed([one for one in waiting if not one.player.local], tasks, singly=False))

    async def _feed(self, lane: Sequence[Planned], tasks: asyncio.TaskGroup, *, singly: bool) -> None:
        for planned in lane:
            forwarder = planned.player.forwarder
            if forwarder and planned.player.name in self._begun_models:
                await forwarder.key_accepted.wait()  # so that a rejected key is reported once
            self._begun_models.add(planned.player.name)
            await self._slots.acquire()
            if self.stopped:
                self._slots.release()
                return
            cell = tasks.create_task(self._run_cell(planned))
            if singly:
                await cell

    async def _run_cell(self, planned: Planned) -> None:
        try:
            if skip := self._reason_to_skip(planned):
                self._keep(planned.ended(skip).model_copy(update={"attempts": self.result(planned).attempts}))
            else:
                self._progress.started(planned.id)
                while _may_try_again(self._keep(await self._attempt(planned))):
                    if self.stopped or self._reason_to_skip(planned):
                        break
            self._progress.finished(self._cells[planned.id])
        finally:
            self._slots.release()
            if planned.player.forwarder:
                planned.player.forwarder.key_accepted.set()

    async def _attempt(self, planned: Planned) -> Cell:
        before = self.result(planned)
        try:
            launch = launch_for(planned, self._start.run, self._start.images, self._host.apps)
        except Fault as fault:
            return planned.ended(fault.outcome)
        number = max((attempt.number for attempt in before.attempts), default=0) + 1
        folder = self._journal.cell_folder(before) / str(number)
        cell = scored(await measure(self._host, launch, planned.task.check, folder, before), planned.task, folder)
        keep_verdict(cell, folder)
        return cell

    def _reason_to_skip(self, planned: Planned) -> Outcome | None:
        if not self._host.budget.allows_new_cell and not planned.player.free:
            return Outcome("budget-spent", self._host.budget.reason)
        return self._stopped_models.get(planned.player.name)

    def _keep(self, cell: Cell) -> Cell:
        self._cells[cell.id] = cell = withheld(cell)
        retry = RULES[cell.cause].retry
        if retry == "stop-model":
            self._stopped_models.setdefault(cell.model, Outcome("model-stopped", f"Not started; see {cell.id}."))
        elif retry == "stop-run":
            self.stopped = self.stopped or cell.reason
        # On a full disk the next cell's folder fails too, and stops the run with that reason.
        with contextlib.suppress(OSError):
            self._journal.add(cell)
        return cell


def _is_waiting(cell: Cell | None) -> bool:
    return cell is None or RULES[cell.cause].awaits_resume or _may_try_again(cell)


def _may_try_again(cell: Cell) -> bool:
    tries = sum(RULES[attempt.cause].retry == "cell" for attempt in cell.attempts)
    return RULES[cell.cause].retry == "cell" and tries < MAX_ATTEMPTS
