"""Finds misspelt tools before the run's cells start. A server's tools are known only once it runs."""

import logging
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from harness.attempt.attempt import RunContext, run_attempt
from harness.attempt.setup import planned_setup
from harness.attempt.verdict import decided_outcome
from harness.contract.outcomes import Fault
from harness.contract.record import Record, UnknownToolError
from harness.contract.tools import suggestion
from harness.errors import UsageError
from harness.locks import LOCK
from harness.plan.plan import Plan, PlannedCell
from harness.plan.resolver import variants_of
from harness.suite.variant import Variant

log = logging.getLogger(__name__)


async def require_tools(plan: Plan, context: RunContext, images: Mapping[str, str]) -> None:
    """Start each set of servers once, with `idle`, and raise `UsageError` if a task names a tool that it lacks."""
    to_run = {cell.task.id for cell in plan.cells() if not cell.unavailable}
    # An agent's own tools are known only from its requests, so its cells report a misspelt name.
    to_run -= {cell.task.id for cell in plan.cells() if cell.model.row.agent and not cell.unavailable}
    listings: dict[str, Record | None] = {}  # by the servers and tools that a task offers
    for task in plan.tasks:
        if task.origin.check_tools is None or task.id not in to_run:
            continue
        script = task.script_for(plan.seed, 1)
        offered = repr((script.apps, script.tools, list(script.functions)))
        # A server may offer other tools in another workspace, so only a task's own listing can stop the run.
        if offered in listings and not _unknown_tool(task.origin.check_tools, listings[offered]):
            continue
        (idle,) = await plan.resolver.resolve(["idle"])
        listings[offered] = await list_tools(PlannedCell(idle, task, 1), plan, context, images)
        if problem := _unknown_tool(task.origin.check_tools, listings[offered]):
            raise UsageError(problem)


async def warn_of_unused_descriptions(plan: Plan, context: RunContext, images: Mapping[str, str]) -> None:
    """Warn of each tool that a variant describes and no task offers. It may belong to a task that was left out."""
    for variant in variants_of(model for model in plan.models if not model.skipped):
        offered = await _offered_with(variant, plan, context, images)
        for name in variant.descriptions:
            if offered is not None and name not in offered:
                log.warning(
                    f"The variant {variant.name} describes {name!r}, which no task of this run starts with, "
                    f"so that description may change nothing. {suggestion(name, sorted(offered))}"
                )


async def _offered_with(
    variant: Variant, plan: Plan, context: RunContext, images: Mapping[str, str]
) -> set[str] | None:
    """List tools until all that the variant describes are found. Return `None` if a task's could not be listed."""
    offered: set[str] = set()
    listed = set()
    to_run = {cell.task.id for cell in plan.cells() if cell.model.variant is variant and not cell.unavailable}
    for task in plan.tasks:
        if offered >= variant.descriptions.keys():
            break
        if task.id not in to_run:
            continue
        try:
            script = task.script_for(plan.seed, 1)
        except Fault:
            return None
        if (key := repr((script.apps, script.tools, list(script.functions)))) in listed:
            continue
        listed.add(key)
        (idle,) = await plan.resolver.resolve([f"idle+{variant.name}"])
        listing = await list_tools(PlannedCell(idle, task, 1), plan, context, images)
        if listing is None or listing.tools is None:
            return None
        offered.update(name for tool in listing.tools for name in (tool.name, tool.original_name))
    return offered


def _unknown_tool(check_tools: Callable[[Record], None], listing: Record | None) -> str | None:
    try:
        if listing is not None:
            check_tools(listing)
    except UnknownToolError as error:
        return str(error)
    return None


async def list_tools(
    planned: PlannedCell, plan: Plan, context: RunContext, images: Mapping[str, str], folder: Path | None = None
) -> Record | None:
    """Return the record of a cell that only starts the task's servers. A fault is left for its own cells to report."""
    script = planned.task.script_for(plan.seed, 1)
    script = script.model_copy(update={"turns": script.turns[:1], "after": None, "after_in": {}, "keep": []})
    try:
        environment = await context.environment_of(planned.task)
        setup = planned_setup(
            planned,
            script,
            images,
            context.apps,
            context.suite_folder,
            inject_key=False,
            environment=environment,
            services=await context.services_of(planned.task),
            allow_hosts=plan.settings.allow_hosts,
        )
    except Fault:
        return None
    with tempfile.TemporaryDirectory() as temporary, context.backend.owning(plan.header.id, Path(temporary, LOCK)):
        observed = await run_attempt(context, setup, folder or Path(temporary, "1"))
    return None if decided_outcome(observed) else observed.record
