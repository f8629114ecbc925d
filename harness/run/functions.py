"""Finds an app's missing function or library before the run's cells start, by importing it as they would."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from harness.attempt.attempt import RunContext, run_attempt
from harness.attempt.setup import planned_setup
from harness.attempt.verdict import decided_outcome, with_failed_connections
from harness.contract.outcomes import Fault
from harness.contract.spec import Say, Script
from harness.errors import UsageError
from harness.locks import LOCK
from harness.plan.plan import Plan, PlannedCell
from harness.plan.resolver import ResolvedModel


async def require_functions(plan: Plan, context: RunContext, images: Mapping[str, str]) -> None:
    """Raise `UsageError` if a function does not load. Any other fault is left for its own cells to report."""
    # An SDK may want its key as it is imported, and each provider's has another name.
    cells = {
        (agent.function, tuple(agent.hosts), cell.model.row.provider): cell
        for cell in plan.cells()
        if (agent := cell.model.row.agent) and agent.function and not cell.unavailable
    }
    for cell in cells.values():
        idle = ResolvedModel(cell.model.row, cell.model.model_id)  # with no way to its provider, so nothing is spent
        script = Script(turns=[Say(text="Hello")], tools=[])
        try:
            services = await context.services_of(cell.task)  # an app may connect to its database as it is imported
        except Fault:
            continue
        setup = planned_setup(
            PlannedCell(idle, cell.task, 1),
            script,
            images,
            context.apps,
            context.suite_folder,
            inject_key=False,
            services=services,
        )
        assert setup.spec.agent
        setup.spec.agent.command.append("--only-load")
        with tempfile.TemporaryDirectory() as folder, context.backend.owning(plan.header.id, Path(folder, LOCK)):
            observed = await run_attempt(context, setup, Path(folder, "1"))
        outcome = decided_outcome(observed)
        if outcome and outcome.cause == "agent-crash":
            reason = with_failed_connections(outcome, observed.failed_connections, observed.record).reason
            raise UsageError(f"The app of {cell.model.row.name} does not load. {reason}")
