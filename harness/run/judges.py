"""Gives a judge to a command that makes no run, such as `recheck` and `calibrate`."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness import backends
from harness.attempt.attempt import RunContext
from harness.attempt.judge import Judge
from harness.attempt.shared.pool import Pool
from harness.contract.judgements import JUDGE_FOLDER
from harness.contract.roles import RoleInfo
from harness.errors import UsageError
from harness.gateway.model.money import Budget
from harness.locks import LOCK
from harness.plan.images import image_name, images_for
from harness.plan.judge import resolve_judge
from harness.plan.plan import new_run_id
from harness.plan.resolver import ModelResolver
from harness.plan.settings import DEFAULT_MAX_USD, Settings
from harness.run.loop import event_loop, run_to_the_end
from harness.suite.load import Suite

AT_ONCE = 16


@contextmanager
def open_judges(
    names: Sequence[str],
    settings: Settings,
    suite: Suite,
    resolver: ModelResolver,
    folder: Path,
    stored: RoleInfo | None = None,
    connect: backends.Connect | None = None,
) -> Iterator[tuple[asyncio.Runner, list[Judge]]]:
    """Yield a loop and the judges, which share one budget. Raises `UsageError` for one that cannot be asked.

    The lock on their containers is kept in `folder`. The resolver is closed at the end.
    """
    with event_loop() as loop:
        try:
            models = [run_to_the_end(loop, resolve_judge(name, suite, resolver, stored)) for name in names]
            for model in models:
                if model.skipped:
                    raise UsageError(f"The judge {model.name} cannot be asked. {model.skipped}")
            backend, store = (
                connect(settings.runtime) if connect else backends.connect(settings.runtime, settings.sandbox_choice)
            )
            given = store.given(settings.image) if settings.image else {}
            images = images_for([model.row for model in models], suite, store, given)
            budget = Budget(DEFAULT_MAX_USD if settings.max_usd is None else settings.max_usd)
            pool = Pool(backend)
            context = RunContext(backend, budget, resolver.redactor, suite_folder=suite.folder, pool=pool)
            at_once, run_id = settings.jobs or AT_ONCE, new_run_id()
            with backend.owning(run_id, folder / JUDGE_FOLDER / run_id / LOCK):
                loop.run(pool.__aenter__())
                try:
                    yield loop, [context.judge_for(model, images[image_name(model.row)], at_once) for model in models]
                finally:
                    loop.run(pool.__aexit__())
        finally:
            loop.run(resolver.aclose())
