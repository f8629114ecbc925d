"""Defines `audit`, the self-check of the boundary."""

import logging
from typing import Annotated

from typer import Exit, Option, echo

from harness.cli.options import (
    EnvFile,
    ModelsFile,
    Namespace,
    Registry,
    Runtime,
    Sandbox,
    SuiteFolder,
    environment_with,
)
from harness.sandbox.choice import choose_sandbox

log = logging.getLogger(__name__)


def audit(
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of the table.")] = False,
    image: Annotated[str | None, Option(metavar="DIGEST|FILE", help="Audit this image, not today's.")] = None,
    runtime: Runtime = None,
    suite: SuiteFolder = None,
    models_file: ModelsFile = None,
    env_file: EnvFile = None,
    sandbox: Sandbox = None,
    namespace: Namespace = None,
    registry: Registry = None,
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

    environment, loaded = environment_with(env_file), load_suite(suite, models_file)
    backend, store = connect(runtime, choose_sandbox(sandbox, namespace, registry))
    digest = store.given(image)[DEFAULT_IMAGE] if image else store.build(loaded)
    engine = backend.info
    log.info(
        f"Auditing {digest[:19]} on {engine.name} {engine.version} with {engine.runtime or 'its default runtime'}."
    )
    log.info("Reading all of the image takes a while.")
    results = Audit(backend, digest, loaded, PROBES, environment).run()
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
