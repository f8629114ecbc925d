"""Loads a whole suite, which takes an engine if some of its tasks are listed by a command."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from harness.contract.results import Run
from harness.grants.runs import granted_to, stored_suite
from harness.plan.settings import Settings
from harness.store.layout import Output
from harness.suite import load
from harness.suite.load import Suite

if TYPE_CHECKING:
    from harness.backends import Connect


def load_suite(folder: str | Path | None = None) -> Suite:
    """Load the suite in that folder, a ready-made one, or the default one. Raises `HarnessError` for a mistake."""
    return suite_for(Settings(suite=Path(folder) if folder else None))


def suite_for(settings: Settings, connect: "Connect | None" = None) -> Suite:
    """Load a suite, and run its listings on `--image` or on its own image."""
    suite = load.load_suite(settings.suite, settings.models_file)
    if not suite.listings:
        return suite
    # Other suites need not wait for these imports.
    from harness import backends
    from harness.run.listings import with_listed_tasks
    from harness.run.loop import outside_any_loop

    backend, store = (
        connect(settings.runtime) if connect else backends.connect(settings.runtime, settings.sandbox_choice)
    )
    return outside_any_loop(lambda: with_listed_tasks(suite, backend, store, settings.image))


def stored_suite_for(run: Run, settings: Settings) -> Suite:
    output = Output(settings.out)
    folder, models_file = settings.suite or stored_suite(output, run), granted_to(output, run.id).models_file
    still_there = models_file if models_file and models_file.is_file() else None
    return suite_for(replace(settings, suite=folder, models_file=settings.models_file or still_there))
