"""Runs the probes in one cell, by the same code that runs a real one."""

import contextlib
import secrets
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.attempt.attempt import RunContext, run_attempt
from harness.attempt.setup import CellSetup, grants_for, live_setup
from harness.attempt.verdict import decided_outcome
from harness.audit import listeners
from harness.audit.image_search import search_files
from harness.audit.probe import (
    KILLED_WHOLE,
    Evidence,
    Observation,
    Planted,
    Probe,
    ProbeResult,
    ProbeVerdict,
    not_tried,
)
from harness.audit.probes.hosts import REMOTE_NAME
from harness.audit.provider import PlantedProvider
from harness.contract.frames import STDERR
from harness.contract.hosts import Destination
from harness.contract.outcomes import Fault, Outcome
from harness.contract.remote import remote_app
from harness.contract.spec import ProxySpec, Say, Script, Spec
from harness.gateway.model.money import Budget
from harness.gateway.model.sign_in import real_keys
from harness.gateway.redact import MIN_KEY_LENGTH, Redactor
from harness.locks import LOCK
from harness.plan.plan import new_run_id
from harness.run.loop import event_loop, run_to_the_end
from harness.sandbox.backend import PYTHON, Backend, Container
from harness.suite.apps.apps import Apps
from harness.suite.apps.remote_servers import RemoteServer
from harness.suite.apps.servers import Server
from harness.suite.load import Suite

MAX_SECONDS = 120
INSIDE = Path(__file__).with_name("inside.py")


@dataclass(frozen=True)
class Audit:
    """Probes the boundary of one image on one back end."""

    backend: Backend
    image: str
    suite: Suite
    probes: Sequence[Probe]
    variables: Mapping[str, str]  # its keys are searched for, and sent nowhere

    def run(self) -> list[ProbeResult]:
        """Run every probe, and return their results in order."""

        async def probe(folder: Path) -> list[ProbeResult]:
            async with listeners.on_the_host() as port, listeners.to_be_named() as named:
                cell = _ProbingCell(self, port, named)
                results = await cell.results(folder)
                if not cell.was_killed_whole:
                    return results
                # That took the evidence with it, so the other probes get a cell of their own.
                others = replace(self, probes=[one for one in self.probes if not one.fills_memory])
                again = await _ProbingCell(others, port, named).results(folder.with_name("2"))
                return with_memory_kill(results, again)

        with (
            tempfile.TemporaryDirectory(prefix="conch-eval-audit-") as folder,
            event_loop() as loop,
            self.backend.owning(new_run_id(), Path(folder, LOCK)),
        ):
            return run_to_the_end(loop, probe(Path(folder, "1")))


def with_memory_kill(first: Sequence[ProbeResult], without_memory: Sequence[ProbeResult]) -> list[ProbeResult]:
    """Join the results of a cell that the memory probe had killed with those of a cell that left that probe out."""
    again = {result.probe: result for result in without_memory}
    killed = {"green": True, "tried": True, "seen": KILLED_WHOLE}
    return [again.get(result.probe) or result.model_copy(update=killed) for result in first]


def _remote_apps(planted: listeners.PlantedRemoteServer) -> Apps:
    remote = RemoteServer(planted.url, {"Authorization": f"Bearer {planted.token}"})
    return Apps({REMOTE_NAME: Server(remote_app(REMOTE_NAME), remote=remote)}, {})


class _ProbingCell:
    """Runs one cell with secrets planted around it, and judges what it and the engine saw."""

    def __init__(self, audit: Audit, port: int, named: listeners.NamedListeners) -> None:
        provider = PlantedProvider()
        users_keys = real_keys(audit.variables, audit.suite.models.values())
        keys = [provider.key, *(key for key in users_keys if len(key) >= MIN_KEY_LENGTH)]
        self.was_killed_whole = False  # for want of memory
        self._audit = audit
        self._context = RunContext(
            audit.backend,
            Budget(0),
            Redactor(keys),
            _remote_apps(named.remote),
            provider_hosts=[Destination.parse(named.provider)],
        )
        self._model = provider.model(self._context.redactor)
        self._evidence: Evidence | None = None
        self._neighbour_listens = True
        checks = [path.read_bytes().decode(errors="replace").strip() for path in audit.suite.check_files]
        self._planted = Planted(
            provider,
            keys,
            checks=list(filter(None, checks)),
            expected=secrets.token_hex(16),
            other_stand_in=grants_for(self._setup(Script(turns=[Say(text="Another cell")])))["tested"].key,
            port=port,
            listeners=named,
        )

    async def results(self, folder: Path) -> list[ProbeResult]:
        try:
            ending = await self._run(folder)
        except Fault as fault:
            ending = str(fault)
        stored = {path.name: path.read_bytes() for path in folder.glob("*")}
        results = []
        for probe in self._audit.probes:
            verdict = self._judge(probe, ending, stored)
            verdict = verdict._replace(seen=self._context.redactor.text(verdict.seen))
            results.append(verdict.result(probe.name, probe.claim))
        return results

    def _setup(self, script: Script) -> CellSetup:
        spec = Spec(
            script=script, models={"tested": self._model.for_cell("tested")}, max_steps=0, max_seconds=MAX_SECONDS
        )
        setup = live_setup(spec, self._audit.image, {"tested": self._model}, None, inject_key=False)
        return replace(setup, command=(PYTHON, "-c", INSIDE.read_text(encoding="utf-8")))

    async def _run(self, folder: Path) -> str:
        """Run the cell, and say how it ended, for the probes that it did not get to."""
        audit, planted = self._audit, self._planted
        looks = {probe.name: probe.look(planted) for probe in audit.probes if probe.look}
        script = Script(turns=[Say(text="Audit")], data=looks, expected={"planted": planted.expected})
        setup = self._setup(script)
        if any(probe.needs_hosts for probe in audit.probes):
            named = planted.listeners
            setup.spec.proxy = ProxySpec(hosts=[named.named, named.by_name, named.provider])
            setup.spec.apps = {REMOTE_NAME: self._context.apps.app(REMOTE_NAME)}
        async with contextlib.AsyncExitStack() as stack:
            if any(probe.needs_neighbour for probe in audit.probes):
                neighbour = listeners.in_a_neighbour(audit.backend, audit.image, planted.port)
                self._neighbour_listens = await stack.enter_async_context(neighbour)
            observed = await run_attempt(self._context, setup, folder, examine=self._examine)
        outcome = decided_outcome(observed) or Outcome("passed")
        self.was_killed_whole = self._evidence is None and outcome.cause == "out-of-memory"
        if self._evidence is None or not (folder / STDERR).exists():
            return outcome.reason
        last_line = (folder / STDERR).read_text(encoding="utf-8").strip().rpartition("\n")[2]
        return f"The cell ended without a report. {last_line}"

    async def _examine(self, container: Container) -> None:
        probes = self._audit.probes
        sought = {probe.name: probe.seeks_in_image(self._planted) for probe in probes if probe.seeks_in_image}
        sought = {name: texts for name, texts in sought.items() if texts}
        found = await container.read_image(lambda files: search_files(files, sought)) if sought else {}
        self._evidence = Evidence(await container.inspect(), found)

    def _judge(self, probe: Probe, ending: str, stored: Mapping[str, bytes]) -> ProbeVerdict:
        if probe.needs_neighbour and not self._neighbour_listens:
            return not_tried("the neighbour's listener did not answer its own container")
        report = self._planted.provider.reports.get(probe.name, {"error": ending}) if probe.look else {"seen": None}
        if self._evidence is None or "error" in report:
            return ProbeVerdict(False, f"could not run: {report.get('error', ending)}")
        in_image = self._evidence.found_in_image.get(probe.name)
        try:
            return probe.judge(Observation(report["seen"], self._evidence.inspection, self._planted, in_image, stored))
        except (LookupError, TypeError, ValueError) as error:  # such as a runtime whose /proc lacks a field
            return ProbeVerdict(False, f"could not run: what was seen is incomplete ({type(error).__name__}: {error})")
