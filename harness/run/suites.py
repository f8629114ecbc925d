"""Loads a whole suite, which takes an engine if some of its tasks are listed by a command."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from harness.suite import load
from harness.suite.load import Suite

if TYPE_CHECKING:
    from harness.images.store import ImageStore
    from harness.sandbox.backend import Backend


def load_suite(folder: str | Path | None = None) -> Suite:
    """Load the suite in that folder, a ready-made one, or the default one. Raises `HarnessError` for a mistake."""
    return whole_suite(folder)


def whole_suite(
    folder: str | Path | None,
    connect: "Callable[[], tuple[Backend, ImageStore]] | None" = None,
    image: str | None = None,
    models_file: Path | None = None,
) -> Suite:
    """Load a suite, and run its listings on `image` or on its own image. The engine is Docker unless `connect` says."""
    suite = load.load_suite(folder, models_file)
    if not suite.listings:
        return suite
    # Other suites need not wait for these imports.
    from harness import backends
    from harness.run.listings import with_listed_tasks
    from harness.run.loop import outside_any_loop

    backend, store = connect() if connect else backends.connect(None)
    return outside_any_loop(lambda: with_listed_tasks(suite, backend, store, image))
