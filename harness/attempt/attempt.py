"""Runs one cell, from its spec to its stored verdict. Start reading at `run_cell`."""

import asyncio
import errno
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from harness.attempt.environment.images import EnvironmentImages
from harness.attempt.environment.limits import within_ceiling
from harness.attempt.environment.session import EnvironmentSession
from harness.attempt.records import store_events_so_far, store_files, valid_record
from harness.attempt.setup import CellSetup, container_for, grants_for, remote_upstreams, spec_to_send
from harness.attempt.supervise import AttemptResult, collect, serve
from harness.attempt.verdict import decided_outcome, refusals_of, with_findings
from harness.attempt.workspace import examine_workspace, without_keys
from harness.contract.environment import Environment
from harness.contract.events import ending
from harness.contract.exchange import EXCHANGES, Charge, Tokens
from harness.contract.hosts import CONNECTIONS, Destination
from harness.contract.outcomes import Fault, Outcome
from harness.contract.record import Record
from harness.contract.remote import REMOTE_MESSAGES
from harness.contract.results import Attempt, Cell, Helper
from harness.contract.spec import Spec
from harness.contract.workspace import WORKSPACE_RESULT
from harness.gateway.clock import Clock
from harness.gateway.hosts.destinations import AllowList
from harness.gateway.hosts.proxy import Proxy
from harness.gateway.mcp.sessions import RemoteRoutes
from harness.gateway.model.gateway import Gateway
from harness.gateway.model.money import Budget
from harness.gateway.redact import Redactor
from harness.grants.folders import is_data
from harness.paths import BUNDLED
from harness.sandbox.backend import Backend, Container
from harness.store.layout import SPEC
from harness.store.private import save_verdict
from harness.suite.apps.apps import Apps
from harness.suite.task import Task


@dataclass(frozen=True)
class RunContext:
    """Holds what all the cells of one run share."""

    backend: Backend
    budget: Budget
    redactor: Redactor
    apps: Apps = field(default_factory=lambda: Apps({}, {}))
    suite_folder: Path = BUNDLED
    provider_hosts: Collection[Destination] = ()  # which no cell reaches by the proxy
    environment_images: EnvironmentImages | None = None

    def secrets_of(self, spec: Spec) -> list[str]:
        """Return the secrets that a cell's servers and environment are given."""
        return self.apps.secrets_of(spec.apps) + self.apps.secrets_in(spec.environment)

    async def environment_of(self, task: Task) -> Environment | None:
        """Return a task's environment with the ids of its images, which may be built now. Raises `Fault`."""
        if task.environment is None or self.environment_images is None:
            return None
        return await self.environment_images.with_ids(task.environment)


async def run_cell(
    context: RunContext,
    setup: CellSetup,
    task: Task,
    cell: Cell,
    folder: Path,
    *,
    in_thread: Callable[..., Awaitable[Any]] = asyncio.to_thread,
    examine: Callable[[Container], Awaitable[None]] | None = None,
    removals: AsyncExitStack | None = None,
) -> Cell:
    """Run one attempt of a cell, store its files in `folder`, and return the cell with its verdict.

    A fault is a verdict too, so this raises none. `in_thread` runs the suite's own code, which may be slow. The audit
    passes `examine`, which is given the container between its end and its removal. The scheduler passes `removals`,
    which may take over the stopped container, so that the next cell need not wait while the engine removes it.
    """
    # Prepare: a gateway for this cell alone, with a grant for each model that takes part.
    spec = setup.spec
    if spec.environment and is_data(context.suite_folder):
        spec.environment = within_ceiling(spec.environment, context.backend.info)
    secrets = context.secrets_of(spec)
    redactor = context.redactor.including(secrets)
    grants = grants_for(setup, secrets)
    gateway = Gateway(list(grants.values()), Clock(spec.max_seconds), context.budget, redactor, folder / EXCHANGES)
    result = AttemptResult(gateway, show_events=partial(store_events_so_far, folder, redactor))
    # The host reaches the hosts and the remote servers that the task names, on the cell's behalf.
    if spec.proxy:
        allowed = AllowList(spec.proxy.hosts, context.provider_hosts)
        result.proxy = Proxy(
            allowed, redactor, folder / CONNECTIONS, lambda: gateway.tool_calls, locked=bool(spec.agent)
        )
    if upstreams := remote_upstreams(setup, context.apps):
        result.remote = RemoteRoutes(upstreams, redactor, folder / REMOTE_MESSAGES)
    message = spec_to_send(spec, grants, context.apps, result.proxy.key if result.proxy else None)
    record = Record(script=spec.script)
    try:
        folder.mkdir(parents=True)
        (folder / SPEC).write_text(spec.model_dump_json(indent=1), encoding="utf-8")
        try:
            # Start the container. It is removed however the block ends.
            async with AsyncExitStack() as removal:
                container = await removal.enter_async_context(context.backend.start(container_for(setup, grants)))
                # A task's environment starts beside it, and `after` runs there, when the driver says that it is time.
                if spec.environment and result.proxy:
                    result.environment = EnvironmentSession(
                        spec, container, gateway.clock, result.proxy, context.apps.fill, context.suite_folder
                    )
                # Serve its requests until it ends, or breaks a limit.
                await serve(container, spec, message, grants["tested"].key, result)
                # Collect how it ended, and the files in its volume.
                await collect(container, result)
                if examine:
                    await examine(container)
                if removals and not spec.script.needs_workspace:  # a container for `after` may need its room
                    removals.push_async_exit(removal.pop_all())
        except Fault as fault:
            result.fault = result.fault or fault.outcome
        # The files are untrusted. Keys are removed from them before anything reads or stores them.
        result.remove_keys(redactor)
        record = valid_record(spec.script, result)
        store_files(result, folder)
        # Take the kept files and the result of `after`. With no environment, it runs now, on a copy of the workspace.
        if (spec.script.needs_workspace or spec.environment) and _played_to_the_end(result, record):
            if result.environment:
                workspace = without_keys(result.environment.result, redactor)
            else:
                workspace = await examine_workspace(context.backend, setup, record, result.workspace, redactor)
            record.after, record.files = workspace.after, workspace.files
            (folder / WORKSPACE_RESULT).write_text(workspace.model_dump_json(), encoding="utf-8")
    except Fault as fault:
        result.fault = fault.outcome
    except OSError as error:
        result.fault = _cannot_write(folder, error)

    # Decide: a fault does, or else the task's check.
    failures = result.proxy.failures() if result.proxy else []
    cell = await in_thread(with_findings, cell, task, record, decided_outcome(result, record), failures)
    cell.reason = redactor.text(cell.reason)
    for checked in cell.checks:
        checked.reason = redactor.text(checked.reason)

    # Store: the caller journals the cell. A private one's reasons stay here, beside its record.
    cell = _with_figures(cell, setup, result, record, number=int(folder.name))
    save_verdict(cell, folder)
    return cell


def _played_to_the_end(result: AttemptResult, record: Record) -> bool:
    end = ending(record.events)
    return result.fault is None and end is not None and record.script.is_checked_after(end.name)


def _cannot_write(folder: Path, error: OSError) -> Outcome:
    fix = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Make it writable"
    return Outcome("disk-full", f"Cannot write to {folder}: {error.strerror}. {fix}, then use --resume.")


def _with_figures(cell: Cell, setup: CellSetup, result: AttemptResult, record: Record, number: int) -> Cell:
    spec, charges = setup.spec, result.gateway.charges
    helpers = []
    for role, model in spec.models.items():
        own = [charge for charge in charges if charge.role == role]
        if own and role != "tested":
            helpers.append(Helper(role=role, model=model.name, tokens=_tokens(own), cost_usd=_cost(own)))
    billed = [charge for charge in charges if charge.role != "partner"]
    reused_replies = sum(charge.reused for charge in charges)
    figures = {
        "steps": result.gateway.tool_calls if spec.agent else len(record.calls),
        "repairs": sum(len(call.repairs) for call in record.calls),
        "tokens": _tokens([charge for charge in charges if charge.role == "tested"]),
        "cost_usd": _cost(billed),
        "cost_estimated": any(charge.cost_estimated for charge in billed),
        "reused": 0 < reused_replies == result.gateway.admitted,
        "reused_replies": reused_replies,
        "saved_usd": _total([charge.saved_usd for charge in billed]),
        "seconds": round(result.seconds, 2),
        "refusals": refusals_of(result, record),
        "image": setup.image,
        "agent_image": spec.agent.image if spec.agent else None,
        "environment_image": str(spec.environment.image) if spec.environment else None,
        "helpers": helpers,
        "attempts": [*cell.attempts, Attempt.of(number, cell.cause, charges)],
    }
    return cell.model_copy(update=figures)


def _tokens(charges: Sequence[Charge]) -> Tokens:
    return sum((charge.tokens for charge in charges), Tokens())


def _cost(charges: Sequence[Charge]) -> float | None:
    return _total([charge.cost_usd for charge in charges])


def _total(dollars: Sequence[float | None]) -> float | None:
    return None if None in dollars else round(sum(usd or 0.0 for usd in dollars), 10)
