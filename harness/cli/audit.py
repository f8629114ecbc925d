"""`audit`: the self-check of the boundary."""

from typing import Annotated

from typer import Exit, Option, echo

from harness.cli.options import EnvFile, Runtime, SuiteFolder, environment_with


def audit(
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of the table.")] = False,
    image: Annotated[str | None, Option(metavar="DIGEST|FILE", help="Audit this image, not today's.")] = None,
    runtime: Runtime = None,
    suite: SuiteFolder = None,
    env_file: EnvFile = None,
) -> None:
    """Start a cell as a run would, try to get out of it, and say what held. Exit 1 if a probe is red."""
    import json

    from harness.audit.audit import Audit
    from harness.audit.probes import PROBES
    from harness.audit.table import print_table
    from harness.cli.progress import TerminalProgress, plain_console
    from harness.images.build import Builder
    from harness.images.stored import given_images
    from harness.sandbox.docker.engine import DockerEngine
    from harness.suite.load import load_suite

    environment, loaded, say = environment_with(env_file), load_suite(suite), TerminalProgress().say
    engine = DockerEngine()
    engine.require_runtime(runtime)
    digest = given_images(engine, image)[""] if image else Builder(engine, say).build(loaded)
    runtime_used, version = runtime or engine.info.get("DefaultRuntime"), engine.info["ServerVersion"]
    say(f"Auditing {digest[:19]} on Docker {version} with {runtime_used}. Reading all of the image takes a while.")
    findings = Audit(engine, digest, loaded, PROBES, environment, runtime).run()
    green = all(finding.green for finding in findings)
    if as_json:
        about = {"green": green, "image": digest, "engine": version, "runtime": runtime_used}
        echo(json.dumps(about | {"probes": [finding.model_dump() for finding in findings]}, indent=1))
    else:
        print_table(findings, plain_console())
    raise Exit(int(not green))
