"""Defines `audit`, the self-check of the boundary."""

import logging
from typing import Annotated

from typer import Exit, Option, echo

from harness.cli.env_file import variables_with
from harness.plan.settings import Settings

log = logging.getLogger(__name__)


def audit(
    settings: Settings,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of the table.")] = False,
) -> None:
    """Start a cell as a run would, try to get out of it, and say what held. Exit 1 if a probe is red."""
    import json

    from harness.audit.audit import Audit
    from harness.audit.environment import audit_environment
    from harness.audit.probes import PROBES
    from harness.audit.probes.environment import PROBES as ENVIRONMENT_PROBES
    from harness.audit.table import print_table
    from harness.backends import connect
    from harness.cli.progress import plain_console
    from harness.images.store import DEFAULT_IMAGE
    from harness.suite.load import load_suite

    variables, loaded = variables_with(settings.env_file), load_suite(settings.suite, settings.models_file)
    backend, store = connect(settings.runtime, settings.sandbox_choice)
    digest = store.given(settings.image)[DEFAULT_IMAGE] if settings.image else store.build(loaded)
    engine = backend.info
    log.info(
        f"Auditing {digest[:19]} on {engine.name} {engine.version} with {engine.runtime or 'its default runtime'}."
    )
    log.info("Reading all of the image takes a while.")
    results = Audit(backend, digest, loaded, PROBES, variables).run()
    of_environment = audit_environment(backend, digest, loaded, ENVIRONMENT_PROBES)
    if not of_environment:
        log.info("This image cannot run a task that has an environment, so none was probed.")
    results += of_environment
    green = all(result.green for result in results)
    if as_json:
        about: dict[str, object] = {
            "green": green,
            "image": digest,
            "engine": engine.version,
            "runtime": engine.runtime,
        }
        about["warnings"] = engine.warnings
        echo(json.dumps(about | {"probes": [result.model_dump() for result in results]}, indent=1))
    else:
        print_table(results, plain_console())
        for warning in engine.warnings:
            echo(f"Warning: {warning}")
    raise Exit(int(not green))
