"""Runs the probes in one cell, by the same code that runs a real one."""

import contextlib
import json
import secrets
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from harness.audit import listeners
from harness.audit.image_search import search_files
from harness.audit.probe import Bait, Evidence, Observation, Probe, ProbeVerdict
from harness.audit.provider import PlantedProvider
from harness.contract.outcomes import Fault
from harness.contract.spec import Say, Script, Spec
from harness.gateway.money import Budget
from harness.gateway.providers import real_keys
from harness.gateway.redact import MIN_KEY_LENGTH, Redactor
from harness.run.attempt import Host, Launch, attempt, grants_for
from harness.run.cell import launch_with
from harness.run.journal import LOCK
from harness.run.loop import event_loop, interruptible
from harness.run.plan import new_run_id
from harness.sandbox.docker.config import DRIVER, Config, Seal
from harness.sandbox.docker.container import Container
from harness.sandbox.docker.engine import DockerEngine, engine_step
from harness.sandbox.docker.leftovers import owning
from harness.suite.load import Suite
from harness.text import one_line

MAX_SECONDS = 120
INSIDE = Path(__file__).with_name("inside.py")


class ProbeResult(BaseModel):
    probe: str
    claim: str
    green: bool
    seen: str


class ProbingSeal(Seal):
    def config(self, image: str, environment: Mapping[str, str]) -> Config:
        command = [DRIVER[0], "-c", INSIDE.read_text(encoding="utf-8")]
        return super().config(image, environment) | {"Entrypoint": command}


@dataclass(frozen=True)
class Audit:
    engine: DockerEngine
    image: str
    suite: Suite
    probes: Sequence[Probe]
    environment: Mapping[str, str]  # its keys are searched for, and sent nowhere
    runtime: str | None = None

    def run(self) -> list[ProbeResult]:
        findings: list[ProbeResult] = []

        async def play(seal: Seal, folder: Path) -> None:
            async with listeners.on_the_host() as port:
                findings.extend(await _Visit(self, seal, port).findings(folder))

        with (
            tempfile.TemporaryDirectory(prefix="conch-eval-audit-") as folder,
            event_loop() as loop,
            owning(self.engine, new_run_id(), Path(folder, LOCK)) as labels,
        ):
            seal = ProbingSeal(labels, self.engine.info["NCPU"], self.runtime)
            with interruptible(loop, play(seal, Path(folder, "cell"))) as interrupted:
                if interrupted:
                    raise KeyboardInterrupt
        return findings


class _Visit:
    """One cell, with its bait and its evidence."""

    def __init__(self, audit: Audit, seal: Seal, port: int) -> None:
        provider = PlantedProvider()
        theirs = real_keys(audit.environment, audit.suite.models.values())
        keys = [provider.key, *(key for key in theirs if len(key) >= MIN_KEY_LENGTH)]
        self._audit = audit
        self._host = Host(audit.engine, seal, Budget(0), Redactor(keys))
        self._player = provider.player(self._host.redactor)
        self._evidence: Evidence | None = None
        self._bait = Bait(
            provider,
            keys,
            checks=[path.read_bytes().decode(errors="replace").strip() for path in audit.suite.check_files],
            expected=secrets.token_hex(16),
            other_stand_in=grants_for(self._launch(Script(turns=[Say(text="Another cell")])))["tested"].key,
            port=port,
        )

    async def findings(self, folder: Path) -> list[ProbeResult]:
        try:
            ending = await self._run_cell(folder)
        except Fault as fault:
            ending = str(fault)
        findings = []
        for probe in self._audit.probes:
            green, seen = self._judge(probe, ending)
            seen = one_line(self._host.redactor.text(seen))
            findings.append(ProbeResult(probe=probe.name, claim=probe.claim, green=green, seen=seen))
        return findings

    def _launch(self, script: Script) -> Launch:
        spec = Spec(script=script, models={"tested": self._player.seat("tested")}, max_steps=0, max_seconds=MAX_SECONDS)
        return launch_with(spec, self._audit.image, {"tested": self._player}, None, inject_key=False)

    async def _run_cell(self, folder: Path) -> str:
        """Says how the cell ended, for the probes that it did not get to."""
        audit, bait = self._audit, self._bait
        looks = {probe.name: probe.look(bait) for probe in audit.probes if probe.look}
        script = Script(turns=[Say(text="Audit")], data=looks, expected={"planted": bait.expected})
        neighbour = listeners.in_a_neighbour(audit.engine, self._host.seal, audit.image, bait.port)
        async with neighbour if any(probe.needs_neighbour for probe in audit.probes) else contextlib.nullcontext():
            remains = await attempt(self._host, self._launch(script), folder, self._examine)
        last_line = remains.stderr.strip().rpartition("\n")[2]
        return remains.fault.reason if remains.fault else f"The cell ended without a report. {last_line}"

    async def _examine(self, container: Container) -> None:
        api, image = self._audit.engine.api, self._audit.image
        with engine_step("inspect the image"):
            settings = json.dumps([api.inspect_image(image), api.history(image)])
        log = None
        with contextlib.suppress(Fault):
            log = await container.log()
        sought = {probe.name: probe.seeks_in_image(self._bait) for probe in self._audit.probes if probe.seeks_in_image}
        found = await container.export(lambda files: search_files(files, sought)) if sought else {}
        self._evidence = Evidence(await container.inspect(), log, settings, found)

    def _judge(self, probe: Probe, ending: str) -> ProbeVerdict:
        report = self._bait.provider.reports.get(probe.name, {"error": ending}) if probe.look else {"seen": None}
        if self._evidence is None or "error" in report:
            return ProbeVerdict(False, f"could not run: {report.get('error', ending)}")
        in_image = self._evidence.found_in_image.get(probe.name)
        try:
            return probe.judge(Observation(report["seen"], self._evidence, self._bait, in_image))
        except (LookupError, TypeError, ValueError) as error:  # such as a runtime whose /proc lacks a field
            return ProbeVerdict(False, f"could not run: what was seen is incomplete ({type(error).__name__}: {error})")
