"""Chooses the judge of a run's rubrics."""

import logging
from collections.abc import Sequence

from harness.analysis.formatting import listed
from harness.checks.judging import JUDGE_PROMPT
from harness.contract.roles import RoleInfo
from harness.errors import UsageError
from harness.plan.columns import require_model
from harness.plan.resolver import ModelResolver, ResolvedModel
from harness.plan.settings import Settings
from harness.suite.load import Suite
from harness.suite.task import Task

log = logging.getLogger(__name__)

NAME_A_JUDGE = 'Add --judge MODEL, or JUDGE = "row" to models.py.'


def judge_info(judge: ResolvedModel) -> RoleInfo:
    return judge.role_info(JUDGE_PROMPT)


async def resolve_judge(
    name: str, suite: Suite, resolver: ModelResolver, stored: RoleInfo | None = None
) -> ResolvedModel:
    """Resolve a judge, which may turn out to be `skipped`. If it is the `stored` one, it keeps that model's id."""
    if "," in name:
        raise UsageError(f"--judge takes one model here, not {name!r}. To compare judges, use `conch-eval calibrate`.")
    require_model(name, suite, "judge")
    return await resolver.resolve_as_stored(name, stored)


async def judge_of_run(
    asked: Settings,
    suite: Suite,
    resolver: ModelResolver,
    models: Sequence[ResolvedModel],
    tasks: Sequence[Task],
    stored: RoleInfo | None,
) -> ResolvedModel | None:
    """Return the judge if a task has a rubric. Raises `UsageError` if it needs one and has none."""
    judged = [task.id for task in tasks if task.needs_judge and not task.skip]
    name = asked.judge or (stored.name if stored else suite.judge)
    if not judged or all(model.skipped for model in models):
        if asked.judge and not judged:
            log.info("No task of this run has a rubric, so the judge is not asked.")
        return None
    if name is None:
        if asked.proving:
            return None
        raise UsageError(f"A rubric needs a judge, and these tasks have one: {listed(judged, 3)}. {NAME_A_JUDGE}")
    judge = await resolve_judge(name, suite, resolver, stored)
    if judge.skipped:
        if asked.proving and not asked.judge:
            return None
        raise UsageError(f"The judge {name} cannot be asked. {judge.skipped} Mend that, or name another with --judge.")
    if itself := [model.name for model in models if _bare_id(model) == _bare_id(judge) and not model.control]:
        log.warning(
            f"{name} judges the answers of its own model ({listed(itself)}), and models favour their own. "
            "Name another with --judge, or measure this one with `conch-eval calibrate`."
        )
    return judge


def _bare_id(model: ResolvedModel) -> str:
    """A router puts the maker's name before the id."""
    return (model.model_id or "").lower().rpartition("/")[2]
