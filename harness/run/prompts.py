"""Reads from a cell's first request what only a cell knows: Conch's own prompt and each tool's definition."""

import contextlib
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

from harness.analysis.prompt_changes import difference
from harness.attempt.attempt import RunContext
from harness.contract.exchange import EXCHANGES, Exchange
from harness.contract.results import Run
from harness.contract.sent import Sent, SentText, Slot
from harness.errors import UsageError
from harness.plan.plan import Plan, PlannedCell
from harness.report.requests import RequestSetup, request_setup
from harness.run.tool_names import list_tools
from harness.store.journal import Journal
from harness.store.layout import Output, load_spec
from harness.suite.digests import digest_of
from harness.text import one_line


def all_sent(run: Run, output: Output) -> dict[str, SentText]:
    """Return the run's texts, with those of one cell of each column and task. A private item's stay unread."""
    sent, done = Sent(run.sent), set[tuple[str, str]]()
    for cell in run.cells:
        if (cell.model, cell.task) in done or cell.private or not cell.measured:
            continue
        with contextlib.suppress(OSError, ValueError, UsageError):
            folder = output.cell_folder(run.id, cell)
            if folder and (setup := _first_setup(folder)):
                spec = load_spec(folder)
                script = spec.script
                # A server can describe itself by what it was given, and an agent can put anything in its prompt.
                seen = None if spec.agent else {"scene", "data", "files", "setup"} if spec.apps else {"scene"}
                drawn = script.model_dump_json(include=seen, exclude_defaults=True)
                values = "" if drawn == "{}" else digest_of(drawn)
                own = setup.system.replace(script.system, "", 1) if script.system else setup.system
                sent.add(Slot(cell.task, "instructions", cell.model, values), own, own)
                sent.add(Slot(cell.task, "tools", cell.model, values), setup.tools, setup.tools)
                done.add((cell.model, cell.task))
    return sent.stored()


async def require_same_descriptions(plan: Plan, context: RunContext, images: Mapping[str, str], output: Output) -> None:
    """Raise `UsageError` if a server describes a tool otherwise than it did before this run was resumed.

    The run's images hold all other servers as they were, so only those that are remote or take variables are asked.
    """
    done, asked = Journal(output, plan.header.id).recover(), set()
    for planned in plan.cells():
        cell, model = done.get(planned.id), planned.model
        if not (cell and cell.measured and cell.trial == 1) or model.row.agent:
            continue
        try:
            folder = output.require_cell_folder(plan.header.id, cell)
            names = tuple(load_spec(folder).apps)
            if names in asked or not (any(map(context.apps.remote, names)) or context.apps.secrets_of(names, None)):
                continue
            before = _descriptions(folder)
        except (OSError, ValueError, UsageError):  # its files are gone, so there is nothing to compare
            continue
        asked.add(names)
        (idle,) = await plan.resolver.resolve([f"idle@{model.row.provider}{model.name.removeprefix(model.row.name)}"])
        with tempfile.TemporaryDirectory() as temporary:
            listed = await list_tools(PlannedCell(idle, planned.task, 1), plan, context, images, Path(temporary, "1"))
            now = _descriptions(Path(temporary, "1")) if listed else {}
        for name, description in now.items():
            if before.get(name, description) != description:
                edits = "" if cell.private else f": {difference(before[name], description)}"
                problem = f"The description of the tool {one_line(name, 80)} has changed since run {plan.header.id}"
                raise UsageError(f"{problem}{edits}. Undo that, or start a new run.")


def _descriptions(folder: Path) -> dict[str, str]:
    setup = _first_setup(folder)
    tools = [json.loads(line) for line in setup.tools.split("\n") if line] if setup else []
    functions = [tool.get("function", tool) for tool in tools]
    return {str(function.get("name")): str(function.get("description")) for function in functions}


def _first_setup(folder: Path) -> RequestSetup | None:
    with (folder / EXCHANGES).open("rb") as lines:
        for line in lines:
            exchange = Exchange.model_validate_json(line)
            if exchange.role == "tested" and not exchange.probe and (setup := request_setup(exchange)):
                return setup
    return None
