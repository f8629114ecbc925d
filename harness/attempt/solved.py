"""Sets up a task's own solution, which shows whether a check that met trouble can work at all."""

from dataclasses import replace

from harness.attempt.setup import CellSetup, live_setup
from harness.contract.roles import Role
from harness.plan.resolver import ResolvedModel
from harness.suite.model import Model
from harness.suite.task import Task


def solution_setup(setup: CellSetup, task: Task) -> CellSetup:
    """Return the same cell, as `reference` would play it."""
    row = Model("reference", "openrouter", ["reference"], context=1_000_000, base_url="control")
    reference = ResolvedModel(row, "reference")
    models: dict[Role, ResolvedModel] = {role: reference for role in setup.spec.models if role != "describer"}
    spec = setup.spec.model_copy(update={"agent": None, "models": {role: reference.for_cell(role) for role in models}})
    if spec.environment and task.environment and (solution := task.environment.solution):
        spec.max_seconds += solution.seconds
        spec.environment = replace(spec.environment, solution=solution, command_seconds=solution.seconds)
    return live_setup(spec, setup.image, models, task.solve, inject_key=False)
