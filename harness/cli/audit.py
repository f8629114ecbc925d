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
    """Try to get out of a cell, and to get what data was not granted. Say what held, and exit 1 if a probe is red."""
    import json

    from harness.audit.audit import Audit
    from harness.audit.environment import audit_agent, audit_environment, audit_service, audit_shared
    from harness.audit.host import audit_host
    from harness.audit.probes import PROBES, agent, environment, grants, service, shared, viewer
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
    results += audit_environment(backend, digest, loaded, environment.PROBES)
    results += audit_service(backend, digest, loaded, service.PROBES)
    results += audit_agent(backend, digest, agent.PROBES)
    results += audit_shared(backend, digest, shared.PROBES)
    results += audit_host(store, (*grants.PROBES, *viewer.PROBES))
    green = not any(result.state == "red" for result in results)
    if as_json:
        about: dict[str, object] = {
            "green": green,
            "not_tried": [result.probe for result in results if not result.tried],
            "image": digest,
            "engine": engine.version,
            "runtime": engine.runtime,
        }
        about["warnings"] = engine.warnings
        echo(json.dumps(about | {"probes": [result.model_dump() for result in results]}, indent=1))
    else:
        for warning in engine.warnings:
            echo(f"Warning: {warning}")
        print_table(results, plain_console())
    raise Exit(int(not green))
