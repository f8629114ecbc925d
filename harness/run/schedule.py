"""Decides when each cell starts, whether it starts at all, and whether it is tried again or rerun."""

import asyncio
import contextlib
import copy
import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Protocol, TypeVar
from urllib.parse import urlsplit

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from harness.analysis.compact import Compactor
from harness.analysis.regressions.reruns import RERUN_SHARE, RerunChooser
from harness.attempt.attempt import RunContext, run_cell
from harness.attempt.setup import CellSetup, planned_setup
from harness.contract.outcomes import MAX_ATTEMPTS, RULES, Fault, Outcome
from harness.contract.results import Cell, Run
from harness.contract.spec import Script
from harness.errors import UsageError
from harness.gateway.markers import Markers
from harness.gateway.model.money import Budget
from harness.grants.runs import record_cell
from harness.plan.plan import Plan, PlannedCell
from harness.run.reuse import Recording, with_earlier_replies
from harness.run.window import Window
from harness.store.excerpts import with_excerpts
from harness.store.journal import Journal
from harness.store.private import withheld
from harness.suite.apps.remote_servers import RemoteServer
from harness.suite.guest import where_it_broke
from harness.suite.keys import refuse_keys

log = logging.getLogger(__name__)

T = TypeVar("T")
NOT_REACHED = "The run stopped before this cell was done. Continue it with --resume."
SLOW_CODE_SECONDS = 1.0  # after which a script or a check no longer keeps another cell from starting
TURN_POLL_SECONDS = 0.1


class Turns:
    """Lets one cell at a time use a remote server, since all cells share its state."""

    def __init__(self) -> None:
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def of(self, servers: Iterable[RemoteServer], before_waiting: Callable[[], None]) -> AsyncIterator[bool]:
        """Hold the turn of each server that is not `parallel`, and yield whether there was any such server."""
        # Two entries with one address are one server.
        addresses = {one.origin + urlsplit(one.url).path.rstrip("/") for one in servers if not one.parallel}
        async with AsyncExitStack() as held:
            for address in sorted(addresses):  # every cell takes them in one order, so none can deadlock
                if self._locks[address].locked():
                    before_waiting()
                await held.enter_async_context(self._locks[address])
                held.callback((await _turn_among_runs(address, before_waiting)).release)
            yield bool(addresses)


async def _turn_among_runs(address: str, before_waiting: Callable[[], None]) -> FileLock:
    """Wait until no other run of this user's is at a server. A run that dies gives up its turn."""
    lock = FileLock(user_state_path("conch-eval") / "turns" / hashlib.sha256(address.encode()).hexdigest())
    while True:
        try:
            lock.acquire(blocking=False)
        except Timeout:
            before_waiting()
            await asyncio.sleep(TURN_POLL_SECONDS)
            continue
        except OSError as error:  # a home that cannot be written, as in a pod
            log.debug(f"Only this run's cells take turns: {error}")
        return lock


class Progress(Protocol):
    def planned(self, count: int) -> None:
        """Note that this many more cells are to run."""

    def started(self, cell_id: str) -> None: ...

    def finished(self, cell: Cell) -> None: ...


class _Slot:
    """Holds one cell's place among those that run at once."""

    def __init__(self, limits: Sequence[asyncio.Semaphore]) -> None:
        self.removals = contextlib.AsyncExitStack()  # of its container, once that has stopped
        self._limits = limits
        self._held: list[asyncio.Semaphore] = []

    async def take(self) -> None:
        for limit in self._limits[len(self._held) :]:
            await limit.acquire()
            self._held.append(limit)

    async def exchange_for(self, limit: asyncio.Semaphore) -> bool:
        """Hold a place under this limit, in place of the others. Say whether it had to wait for that."""
        if limit in self._limits:
            return False
        must_wait = limit.locked()
        await limit.acquire()
        self.give_up()
        self._limits, self._held = [limit], [limit]
        return must_wait

    def give_up(self) -> None:
        while self._held:
            self._held.pop().release()

    async def remove_container(self) -> None:
        """Remove the stopped container, if there is one. One that stays is found by its label when the run ends."""
        with contextlib.suppress(Exception):  # the cell has its verdict, and the others must not lose theirs
            await self.removals.aclose()

    async def in_thread(self, function: Callable[..., T], *arguments: object) -> T:
        """Run the suite's code, and let another cell have the place if that is slow."""
        timer = asyncio.get_running_loop().call_later(SLOW_CODE_SECONDS, self.give_up)
        try:
            return await asyncio.to_thread(function, *arguments)
        finally:
            timer.cancel()


class Scheduler:
    def __init__(
        self,
        context: RunContext,
        plan: Plan,
        images: Mapping[str, str],
        journal: Journal,
        jobs: int,
        progress: Progress,
        recording: Recording | None = None,
    ) -> None:
        self.stopped: str | None = None  # why no more cells are started
        self._context = context
        self._plan = plan
        self._images = images
        self._journal = journal
        self._jobs = asyncio.Semaphore(jobs)
        self._user_stopped: Outcome | None = None
        self._one_local = asyncio.Semaphore(1)
        self._turns = Turns()
        self._windows: dict[str, Window] = defaultdict(Window)  # by row
        self._clean = Markers(context.redactor, {}).clean
        self._progress = progress
        self._recording = recording
        self._compactor = Compactor()  # every cell is held until the reports are written
        self._cells = journal.recover()  # each as it was last seen
        self._stopped_models: dict[str, Outcome] = {}
        self._begun_models: set[str] = set()

    def beside(
        self, context: RunContext, plan: Plan, images: Mapping[str, str], recording: Recording | None
    ) -> "Scheduler":
        """Return a scheduler for another version of the suite, which shares this one's places and journal."""
        other = copy.copy(self)
        other._context, other._plan, other._images, other._recording = context, plan, images, recording
        other._clean, other._begun_models = Markers(context.redactor, {}).clean, set()
        return other

    def result(self, planned: PlannedCell) -> Cell:
        """Return the cell as it stands, with every attempt that it has had."""
        not_reached = Outcome("run-stopped" if self.stopped else "interrupted", NOT_REACHED)
        cell = self._cells.get(planned.id) or planned.ended(planned.unavailable or not_reached)
        interrupted = self._journal.interrupted_attempts(cell, free=planned.model.free)
        return cell.model_copy(update={"attempts": cell.attempts + interrupted}) if interrupted else cell

    async def run(self, cells: Iterable[PlannedCell]) -> None:
        """Run those of the cells that have no lasting result yet."""
        waiting = [planned for planned in cells if not planned.unavailable and is_waiting(self._cells.get(planned.id))]
        self._progress.planned(len(waiting))
        local = [planned for planned in waiting if planned.local]
        others = [planned for planned in waiting if not planned.local]
        async with asyncio.TaskGroup() as tasks:
            # A local model has the computer's cores to share, so its cells go one at a time.
            tasks.create_task(self._start_each(local, [self._one_local, self._jobs], tasks))
            tasks.create_task(self._start_each(others, [self._jobs], tasks))

    async def _start_each(
        self, cells: Sequence[PlannedCell], limits: Sequence[asyncio.Semaphore], tasks: asyncio.TaskGroup
    ) -> None:
        for planned in cells:
            forwarder = planned.model.forwarder
            # A model's other cells wait until its first has had an answer or has ended, so that a rejected key is
            # sent only once.
            if forwarder and planned.model.name in self._begun_models and not self.stopped:
                await forwarder.key_accepted.wait()
            slot = _Slot(limits)
            await slot.take()
            if self.stopped:
                slot.give_up()
                return
            self._begun_models.add(planned.model.name)
            tasks.create_task(self._see_through(planned, slot))

    async def _see_through(self, planned: PlannedCell, slot: _Slot) -> None:
        """Skip the cell, or attempt it until it has a result that is not tried again."""
        try:
            skip = self._reason_not_to_start(planned)
            if skip:
                self._keep(self._blank(planned).with_outcome(skip))
            else:
                self._progress.started(planned.id)
                cell = await self._attempt(planned, slot)
                while _may_try_again(cell) and not self.stopped and not self._reason_not_to_start(planned):
                    await slot.remove_container()
                    cell = await self._attempt(planned, slot)
            self._progress.finished(self._cells[planned.id])
        finally:
            slot.give_up()
            if planned.model.forwarder:
                planned.model.forwarder.key_accepted.set()
            await slot.remove_container()  # the result is journalled, and the next cell is on its way

    async def _attempt(self, planned: PlannedCell, slot: _Slot) -> Cell:
        blank = self._blank(planned)
        try:
            trial = planned.values_trial or planned.trial
            script = await slot.in_thread(planned.task.script_for, self._plan.seed, trial)
            servers = planned.model.variant.change_script(script).apps if planned.model.variant else script.apps
            remote = filter(None, map(self._context.apps.remote, servers))
            async with self._turns.of(remote, slot.give_up) as took_turns:
                if took_turns and (late := self._reason_after_waiting(planned)):
                    raise Fault(*late)
                cell = await self._run_cell(planned, script, blank, slot)
        except Fault as fault:
            cell = blank.with_outcome(fault.outcome._replace(reason=self._clean(str(fault))))
        except UsageError as error:
            cell = blank.with_outcome(Outcome("task-crash", str(error)))
        except Exception as error:  # a bug of ours costs this cell, and not the others or the reports
            reason = self._clean(f"conch-eval failed at {where_it_broke(error)}")
            cell = blank.with_outcome(Outcome("harness-crash", reason))
        return self._keep(cell)

    async def _run_cell(self, planned: PlannedCell, script: Script, blank: Cell, slot: _Slot) -> Cell:
        apps, suite = self._context.apps, self._context.suite_folder
        setup = planned_setup(
            planned,
            script,
            self._images,
            apps,
            suite,
            inject_key=self._plan.settings.inject_key,
            allow_hosts=self._plan.settings.allow_hosts,
            environment=await self._context.environment_of(planned.task),
            services=await self._context.services_of(planned.task),
        )
        # Each trial has a script of its own.
        refuse_keys(self._plan.resolver.keys, f"The task {planned.task.id}", setup.spec)
        if self._recording:
            # A record is data, so its markers bring in only what this cell is sent anyway.
            local = [name for name, app in setup.spec.apps.items() if not app.remote]
            markers = Markers(
                self._context.redactor, apps.secrets_of(local, setup.spec.environment, setup.spec.services)
            )
            setup = await self._recording.serving(planned, setup, markers, partial(self._reason_to_skip, planned))
        window = self._window_for(planned, setup)
        if window and await slot.exchange_for(window) and (late := self._reason_after_waiting(planned)):
            raise Fault(*late)
        await slot.take()  # it gave its place up for a slow script, or to wait for its turn
        folder = self._journal.next_attempt_folder(blank)
        if blank.attempts and not planned.model.control and self._shares(setup):
            setup = await with_earlier_replies(setup, blank, folder, self._context.markers_for(setup.spec))
        cell = await run_cell(
            self._context, setup, planned.task, blank, folder, in_thread=slot.in_thread, removals=slot.removals
        )
        if window and (cell.measured or cell.cause == "silence"):
            window.note(cell.seconds, setup.spec.max_seconds)
        if setup.spec.apps or setup.spec.proxy or setup.spec.services:  # no other spec can ask for anything
            record_cell(self._plan.header.id, cell, folder)
        return cell

    def _shares(self, setup: CellSetup) -> bool:
        return self._context.pool is not None and self._context.pool.takes(setup)

    def _window_for(self, planned: PlannedCell, setup: CellSetup) -> Window | None:
        """A cell that shares a container needs no core of its own, so the default `jobs` do not bound it."""
        if self._plan.settings.jobs or planned.local or not self._shares(setup):
            return None
        return self._windows[planned.model.row.name]

    def _reason_after_waiting(self, planned: PlannedCell) -> Outcome | None:
        return self._reason_not_to_start(planned) or (Outcome("run-stopped", NOT_REACHED) if self.stopped else None)

    def _blank(self, planned: PlannedCell) -> Cell:
        """Return the cell with no figures. Its earlier attempts stay, since they were paid for."""
        return planned.ended(Outcome("interrupted")).model_copy(update={"attempts": self.result(planned).attempts})

    def _reason_not_to_start(self, planned: PlannedCell) -> Outcome | None:
        """A cell that has a record starts in any case, and is skipped only if it turns out to need its model."""
        skip = self._reason_to_skip(planned)
        return None if skip and self._recording and self._recording.folders_for(planned) else skip

    def _reason_to_skip(self, planned: PlannedCell) -> Outcome | None:
        if planned.model.unreachable:
            return planned.model.unreachable
        judge = self._context.judge if planned.task.needs_judge else None
        is_free = planned.model.free and all(one.free for one in (judge and judge.model, planned.user) if one)
        if not self._context.budget.allows_new_cell and not is_free:
            return Outcome("budget-spent", self._context.budget.reason)
        if judge and judge.stopped:
            return Outcome("model-stopped", f"Not started, since the judge cannot be asked. {judge.stopped.reason}")
        if planned.user and self._user_stopped:
            return self._user_stopped
        return self._stopped_models.get(planned.model.name)

    def _keep(self, cell: Cell) -> Cell:
        """Journal a result, and act on what its cause says of the other cells."""
        cell = with_excerpts(withheld(cell), self._plan.header)
        self._cells[cell.id] = self._compactor.compact(cell)
        retry = RULES[cell.cause].retry
        if retry == "stop-model":
            self._stopped_models.setdefault(cell.model, Outcome("model-stopped", f"Not started; see {cell.id}."))
        elif cell.cause == "user-unavailable" and not self._user_stopped:
            self._user_stopped = Outcome("model-stopped", f"Not started, since no user answers; see {cell.id}.")
        elif retry == "stop-run":
            self.stopped = self.stopped or cell.reason
        # On a full disk the next cell's folder fails too, and stops the run with that reason.
        with contextlib.suppress(OSError):
            self._journal.add(cell)
        return cell


def is_waiting(cell: Cell | None) -> bool:
    return cell is None or RULES[cell.cause].awaits_resume or _may_try_again(cell)


def _may_try_again(cell: Cell) -> bool:
    tries = sum(RULES[attempt.cause].retry == "cell" for attempt in cell.attempts)
    return RULES[cell.cause].retry == "cell" and tries < MAX_ATTEMPTS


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
