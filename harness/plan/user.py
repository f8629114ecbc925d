"""Chooses the model that plays a run's simulated users."""

import logging
from collections.abc import Sequence

from harness.analysis.formatting import listed
from harness.contract.roles import RoleInfo
from harness.contract.user import GUIDELINES
from harness.errors import UsageError
from harness.plan.columns import require_model
from harness.plan.resolver import ModelResolver, ResolvedModel
from harness.plan.settings import Settings
from harness.suite.load import Suite
from harness.suite.task import Task

log = logging.getLogger(__name__)

NAME_A_USER = 'Add --user MODEL, or USER = "row" to models.py.'


def user_info(user: ResolvedModel) -> RoleInfo:
    return user.role_info(GUIDELINES)


async def resolve_user(
    name: str, suite: Suite, resolver: ModelResolver, stored: RoleInfo | None = None
) -> ResolvedModel:
    """Raises `UsageError` if it cannot be asked. If it is the `stored` one, it keeps that model's id."""
    if "," in name:
        raise UsageError(f"--user takes one model, not {name!r}.")
    require_model(name, suite, "play the user")
    user = await resolver.resolve_as_stored(name, stored)
    if user.provider.program:
        raise UsageError(f"{name} is a program, which cannot play the user. Name a model.")
    if user.skipped:
        raise UsageError(f"{name} cannot play the user. {user.skipped} Mend that, or name another with --user.")
    return user


async def user_of_run(
    asked: Settings,
    suite: Suite,
    resolver: ModelResolver,
    models: Sequence[ResolvedModel],
    tasks: Sequence[Task],
    stored: RoleInfo | None,
) -> ResolvedModel | None:
    """Return the user's model if some cell needs one. Raises `UsageError` if none is named."""
    columns = [model for model in models if not model.skipped]
    needing = [task.id for task in tasks if not task.skip and any(task.needs_user(one.control) for one in columns)]
    if not needing or (asked.proving and not asked.user):
        if asked.user and columns:
            log.info(f"No cell of this run needs a model to play the user, so {asked.user} is not asked.")
        return None
    name = asked.user or (stored.name if stored else suite.user)
    if name is None:
        raise UsageError(
            f"A simulated user needs a model, and these tasks have one: {listed(needing, 3)}. {NAME_A_USER}"
        )
    return await resolve_user(name, suite, resolver, stored)
