"""One cell: its spec, an attempt, the verdict, and the figures."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from harness.contract.events import EVENTS
from harness.contract.exchange import Charge, Tokens
from harness.contract.outcomes import Fault, Outcome
from harness.contract.record import Record
from harness.contract.results import Attempt, Cell, Helper, Run
from harness.contract.spec import AgentSpec, Role, Spec
from harness.errors import UsageError
from harness.run.attempt import Host, Launch, Remains, attempt
from harness.run.images import agent_image_name, image_name
from harness.run.judge import Check, judge, refusals_of
from harness.run.plan import Planned
from harness.run.records import read_record
from harness.run.roster import Player
from harness.store.files import write_atomically
from harness.suite.apps import Apps
from harness.suite.load import where_it_broke
from harness.suite.solving import Solve


def launch_for(planned: Planned, run: Run, images: Mapping[str, str], apps: Apps) -> Launch:
    """Raises `Fault` if the task's own code does."""
    task, player = planned.task, planned.player
    try:
        script = task.script_for(run.seed, planned.trial)
        cast = player.cast(task_has_partner=any(say.to == "partner" for say in script.turns))
        script.model_dump_json()
        started = {name: apps.app(name) for name in script.apps}
    except UsageError as error:
        raise Fault("task-crash", str(error)) from None
    except Exception as error:
        raise Fault(
            "task-crash", f"The task's script raised an error at {where_it_broke(error, task.script)}"
        ) from None
    agent = player.row.agent
    spec = Spec(
        script=script,
        apps=started,
        agent=AgentSpec(image=images[agent_image_name(player.row)], command=list(agent.command)) if agent else None,
        models={role: member.seat(role) for role, member in cast.items()},
        max_steps=task.max_steps,
        max_seconds=task.minutes * 60 * player.row.time_scale,
    )
    return launch_with(spec, images[image_name(player.row)], cast, task.solve, inject_key=run.inject_key)


def launch_with(
    spec: Spec, image: str, cast: Mapping[Role, Player], solve: Solve | None, *, inject_key: bool
) -> Launch:
    tested = cast["tested"].forwarder
    real_key = tested.endpoint.key if inject_key and tested else None
    return Launch(spec, image, {role: member.upstream(solve) for role, member in cast.items()}, real_key)


async def measure(host: Host, launch: Launch, check: Check, folder: Path, cell: Cell) -> Cell:
    """`cell` with the verdict and figures of one more attempt, which is stored in `folder`."""
    remains = await attempt(host, launch, folder)
    record = _sound_record(launch.spec, remains, folder)
    outcome = judge(remains, record, check)
    charges = remains.gateway.charges
    tested = [charge for charge in charges if charge.role == "tested"]
    figures: dict[str, Any] = {
        "status": outcome.rule.status,
        "cause": outcome.cause,
        "reason": host.redactor.text(outcome.reason),
        "steps": remains.gateway.tool_calls if launch.spec.agent else len(record.calls),
        "repairs": sum(len(call.repairs) for call in record.calls),
        "tokens": _tokens(tested),
        "cost_usd": _cost(charge for charge in charges if charge.role != "partner"),
        "seconds": round(remains.seconds, 2),
        "refusals": refusals_of(remains, record),
        "image": launch.image,
        "agent_image": launch.spec.agent and launch.spec.agent.image,
        "helpers": [
            Helper(role=role, model=seat.name, tokens=_tokens(own), cost_usd=_cost(own))
            for role, seat in launch.spec.models.items()
            if role != "tested" and (own := [charge for charge in charges if charge.role == role])
        ],
        "attempts": [*cell.attempts, attempt_of(int(folder.name), outcome.cause, charges)],
    }
    return cell.model_copy(update=figures)


def attempt_of(number: int, cause: str, charges: list[Charge]) -> Attempt:
    spent = sum(charge.cost_usd or 0 for charge in charges)
    return Attempt(number=number, cause=cause, spent_usd=spent, unknown_cost=_cost(charges) is None)


def _sound_record(spec: Spec, remains: Remains, folder: Path) -> Record:
    record, problems = read_record(spec.script, remains.volume.files)
    for name, problem in problems.items():
        remains.fault = remains.fault or Outcome("bad-record", f"The cell's {name} is not valid: {problem}.")
        if (stored := folder / name).exists():
            # Set aside, so that whatever reads the folder later meets only what is valid.
            stored.rename(folder / f"{name}.rejected")
            if name == EVENTS:
                write_atomically(stored, "".join(event.model_dump_json() + "\n" for event in record.events))
    return record


def _tokens(charges: Iterable[Charge]) -> Tokens:
    return sum((charge.tokens for charge in charges), Tokens())


def _cost(charges: Iterable[Charge]) -> float | None:
    costs = [charge.cost_usd for charge in charges]
    return None if None in costs else round(sum(filter(None, costs)), 10)
