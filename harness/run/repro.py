"""Runs a stored cell again from its image and spec, on its recorded replies or on the live model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.contract.events import ending
from harness.contract.results import Cell, Run
from harness.contract.spec import Role, Spec
from harness.errors import SetupError, UsageError
from harness.gateway.money import Budget
from harness.gateway.providers import PROVIDERS
from harness.gateway.replay import Replay
from harness.images.build import Builder
from harness.images.stored import find_any_image, find_image, given_images, load_images
from harness.run.attempt import Host, Launch
from harness.run.cell import launch_with, measure
from harness.run.departure import Departure, first_departure
from harness.run.images import agent_image_name, images_for
from harness.run.items import stored_task
from harness.run.journal import LOCK
from harness.run.loop import event_loop, interruptible
from harness.run.names import row_for
from harness.run.plan import new_run_id
from harness.run.roster import Player, Roster
from harness.run.scoring import scored
from harness.run.settings import DEFAULT_MAX_USD
from harness.sandbox.docker.config import Seal
from harness.sandbox.docker.engine import DockerEngine
from harness.sandbox.docker.leftovers import owning
from harness.store.evidence import read_events, read_exchanges
from harness.store.layout import Output, load_spec
from harness.suite.load import Suite

CURRENT = "current"


@dataclass(frozen=True)
class Repro:
    output: Output
    run: Run
    cell: Cell
    suite: Suite
    live: bool = False
    image: str | None = None  # in place of the recorded one
    load: Path | None = None


@dataclass(frozen=True)
class Reproduced:
    cell: Cell
    departure: Departure | None
    folder: Path


def reproduce(repro: Repro, environment: Mapping[str, str], say: Callable[[str], None]) -> Reproduced:
    source = repro.output.require_cell_folder(repro.run.id, repro.cell)
    spec = load_spec(source)
    task = stored_task(repro.suite, repro.run, repro.cell, spec.script)
    recorded = read_events(source)
    timed_out = (end := ending(recorded)) is not None and end.name == "time-limit"
    engine = DockerEngine()
    engine.require_runtime(repro.run.runtime)
    image = _image(repro, engine, PROVIDERS[spec.models["tested"].provider].program, say)
    if spec.agent:
        spec.agent.image = _agent_image(repro, spec.agent.image, engine, image, say)
    roster = Roster(repro.suite, environment, say)
    run_id = new_run_id()
    root = repro.output.local if repro.cell.private and repro.output.local else repro.output.root
    folder = root / "repro" / run_id / "1"
    done: list[Cell] = []

    async def play(host: Host) -> None:
        try:
            if repro.live:
                cast = await _live_cast(spec, roster)
                launch = launch_with(spec, image, cast, task.solve, inject_key=repro.run.inject_key)
            else:
                exchanges = read_exchanges(source)
                replays = {role: Replay(exchanges, role, timed_out=timed_out) for role in spec.models}
                launch = Launch(spec, image, replays)
            done.append(scored(await measure(host, launch, task.check, folder, repro.cell), task, folder))
        finally:
            await roster.aclose()

    with event_loop() as loop, owning(engine, run_id, folder.parent / LOCK) as labels:
        seal = Seal(labels, engine.info["NCPU"], repro.run.runtime)
        host = Host(engine, seal, Budget(DEFAULT_MAX_USD), roster.redactor, roster.apps)
        with interruptible(loop, play(host)) as interrupted:
            if interrupted:
                raise KeyboardInterrupt
    departure = first_departure(recorded, read_events(folder), timed_out=timed_out)
    return Reproduced(done[0], departure, folder)


def _image(repro: Repro, engine: DockerEngine, program: str | None, say: Callable[[str], None]) -> str:
    if repro.load:
        say(f"Loading {repro.load}")
        load_images(engine, repro.load)
    if repro.image and repro.image.lower() == CURRENT:
        return Builder(engine, say).build(repro.suite, program)
    if repro.image:
        images = given_images(engine, repro.image)
        return images.get(program or "", images[""])
    wanted = repro.cell.image or ""
    pushed = repro.run.pushed_image if wanted == repro.run.image and not engine.image_id(wanted) else None
    if (found := find_image(engine, pushed or wanted)) != wanted:
        raise SetupError(f"{pushed} is the image {found}, not the recorded {wanted}. Load that one with --load FILE.")
    return found


def _agent_image(repro: Repro, recorded: str, engine: DockerEngine, image: str, say: Callable[[str], None]) -> str:
    if (repro.image or "").lower() != CURRENT:
        return find_any_image(engine, recorded)
    row = row_for(repro.cell.model, repro.suite)
    return images_for([row], repro.suite, engine, say, {"": image}).get(agent_image_name(row), recorded)


async def _live_cast(spec: Spec, roster: Roster) -> dict[Role, Player]:
    """The very models of the record, not whichever their rows would choose today."""
    names = {role: seat.row or seat.name for role, seat in spec.models.items()}
    players = await roster.players(
        list(names.values()), {names[role]: seat.model for role, seat in spec.models.items()}
    )
    for player in players:
        if player.skipped:
            raise UsageError(f"--live needs {player.name}: {player.skipped} Leave out --live to replay the record.")
    return dict(zip(names, players, strict=True))
