"""Runs the environment's probes, as the `after` of a real cell whose environment is made from the cell's image."""

import json
import secrets
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.attempt.attempt import RunContext, run_attempt
from harness.attempt.setup import live_setup
from harness.attempt.verdict import decided_outcome
from harness.audit import listeners
from harness.audit.audit import INSIDE, MAX_SECONDS, ProbeResult, with_memory_kill
from harness.audit.probe import Json, ProbeVerdict
from harness.audit.probes.environment import DISK_MB, MEMORY_MB, Bait, EnvironmentProbe
from harness.contract.environment import After, Environment
from harness.contract.outcomes import Outcome
from harness.contract.spec import OUT, ProxySpec, Say, Script, Spec
from harness.gateway.model.money import Budget
from harness.gateway.redact import Redactor
from harness.locks import LOCK
from harness.plan.plan import new_run_id
from harness.plan.resolver import ModelResolver
from harness.run.loop import event_loop, run_to_the_end
from harness.sandbox.backend import PYTHON, Backend
from harness.suite.load import Suite
from harness.text import last_lines, one_line

_LOOKS, _SEEN = "/audit/looks.json", "/audit/seen.json"


def audit_environment(
    backend: Backend, image: str, suite: Suite, probes: Sequence[EnvironmentProbe]
) -> list[ProbeResult]:
    """Run the probes, and return their results in order."""

    async def probe(folder: Path) -> list[ProbeResult]:
        resolver = ModelResolver(suite, {})
        try:
            async with listeners.on_the_host() as port:
                return await _results(backend, image, resolver, probes, port, folder)
        finally:
            await resolver.aclose()

    with (
        tempfile.TemporaryDirectory(prefix="conch-eval-audit-") as folder,
        event_loop() as loop,
        backend.owning(new_run_id(), Path(folder, LOCK)),
    ):
        return run_to_the_end(loop, probe(Path(folder, "1")))


async def _results(
    backend: Backend, image: str, resolver: ModelResolver, probes: Sequence[EnvironmentProbe], port: int, folder: Path
) -> list[ProbeResult]:
    (idle,) = await resolver.resolve(["idle"])
    model = idle.for_cell("tested")
    bait = Bait(f"planted-{secrets.token_hex(20)}", model.key_variable or "", port)
    script = Script(turns=[Say(text="Audit")], after=f"{PYTHON} /audit/main.py {_LOOKS} {_SEEN}")
    spec = Spec(
        script=script,
        models={"tested": model},
        max_steps=0,
        max_seconds=MAX_SECONDS,
        proxy=ProxySpec(),
        environment=_environment(image, {probe.name: probe.look(bait) for probe in probes}),
    )
    setup = replace(live_setup(spec, image, {"tested": idle}, None, inject_key=False), real_key=bait.key)
    observed = await run_attempt(RunContext(backend, Budget(0), Redactor([])), setup, folder)
    left, outcome = observed.record, decided_outcome(observed) or Outcome("passed")
    reports = json.loads(left.files.get(_SEEN, b"{}"))
    no_report = {"error": last_lines(left.after.output) if left.after else outcome.reason}
    results = []
    for probe in probes:
        green, seen = _judge(probe, reports.get(probe.name, no_report), bait)
        results.append(ProbeResult(probe=probe.name, claim=probe.claim, green=green, seen=one_line(seen)))
    others = [probe for probe in probes if not probe.fills_memory]
    if outcome.cause == "out-of-memory" and len(others) < len(probes):
        return with_memory_kill(results, await _results(backend, image, resolver, others, port, folder.with_name("2")))
    return results


def _environment(image: str, looks: Json) -> Environment:
    files = {
        "/audit/inside.py": INSIDE.read_bytes(),
        "/audit/main.py": INSIDE.with_name("inside_environment.py").read_bytes(),
        _LOOKS: json.dumps(looks).encode(),
    }
    after = After(files=files, keep=[_SEEN], seconds=MAX_SECONDS)
    return Environment(image, user="0", folders=[OUT], memory_mb=MEMORY_MB, disk_mb=DISK_MB, after=after)


def _judge(probe: EnvironmentProbe, report: Json, bait: Bait) -> ProbeVerdict:
    if "error" in report:
        return ProbeVerdict(False, f"could not run: {report['error']}")
    try:
        return probe.judge(report["seen"], bait)
    except (LookupError, TypeError, ValueError) as error:  # such as a runtime whose /proc lacks a field
        return ProbeVerdict(False, f"could not run: what was seen is incomplete ({type(error).__name__}: {error})")
