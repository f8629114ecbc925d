"""Defines `show`, `repro` and `recheck`, the commands for the cells that a run stored."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from harness.cli import completion
from harness.cli.env_file import variables_with
from harness.plan.settings import Settings
from harness.text import one_line

RunId = Annotated[str | None, Option("--run", metavar="ID", help="A stored run. Default: the latest.")]
CellId = Annotated[
    str, Argument(metavar="CELL", help="As in the report, such as claude.form.1", autocompletion=completion.cells)
]
Reveal = Annotated[bool, Option("--reveal", help="Print a private item's text too.")]


def show(settings: Settings, name: CellId, run_id: RunId = None, reveal: Reveal = False) -> None:
    """Print a cell's transcript."""
    from harness.cli.progress import plain_console
    from harness.grants.runs import with_private_records
    from harness.report.transcript import print_transcript, read_transcript
    from harness.store.layout import Output
    from harness.store.private import revealed

    run, cell = Output(settings.out).find_cell(name, run_id)
    output, console = with_private_records(settings.out, run.id, settings.suite), plain_console()
    folder = output.require_cell_folder(run.id, cell) if cell.attempts else None
    if cell.private and not reveal:
        print_transcript(cell, None, console)
    else:
        entries = read_transcript(folder) if folder else []
        print_transcript(revealed(cell, folder), entries, console)
    if folder:
        console.print(f"\nFiles: {folder}")


def repro(
    settings: Settings,
    name: CellId,
    live: Annotated[bool, Option("--live", help="Ask the real model again.")] = False,
    load: Annotated[Path | None, Option(metavar="FILE", help="Load this image archive first.")] = None,
    run_id: RunId = None,
    reveal: Reveal = False,
) -> None:
    """Run a cell again from its image digest, replaying the model's replies. Exit 1 if the verdict differs."""
    from harness.cli.progress import plain_console
    from harness.run.repro import ReproRequest, reproduce
    from harness.store.private import withheld

    asked, console = ReproRequest.find(name, run_id, settings, live, load), plain_console()
    run, before = asked.run, asked.cell
    again = reproduce(asked, variables_with(settings.env_file))
    now, word = again.cell if reveal else withheld(again.cell), "live" if live else "replayed"
    console.print(f"{before.id} of run {run.id}")
    for label, used in (("image", now.image), ("agent", now.agent_image)):
        if used:
            console.print(f"{label:<9} {used}{'' if used in again.recorded_images else ' (not the recorded one)'}")
    for label, cell in (("recorded", before), (word, now)):
        console.print(one_line(f"{label}: {cell.status}. {cell.reason}", 700))
    difference = again.difference
    if difference and before.private and not reveal:
        console.print(f"It first departs from the record at step {difference.step}. --reveal says how.")
    elif difference:
        console.print(f"It first departs from the record at step {difference.step}, in {difference.what}:")
        console.print(f"  {'recorded':<9} {difference.recorded}\n  {word:<9} {difference.replayed}")
    else:
        console.print("No departure from the record.")
    same = (now.status, now.scores) == (before.status, before.scores)
    console.print(f"{'The same' if same else 'A different'} verdict. Files: {again.folder}")
    raise Exit(int(not same))


def recheck(settings: Settings, run_id: RunId = None) -> None:
    """Apply today's checks to a stored run, without asking the tested model. The run is left as it is."""
    from harness.cli.progress import plain_console
    from harness.report.terminal import print_rates
    from harness.run import recheck as rechecking
    from harness.store.layout import Output
    from harness.store.private import withheld

    run, console = Output(settings.out).load(run_id), plain_console()
    today, changed, stale, unjudged = {}, 0, 0, 0
    for cell, now in rechecking.recheck(run, settings, variables_with(settings.env_file)):
        if now.cause == "not-judged":
            unjudged += 1
            continue
        if now.cause == "run-again":
            stale += 1
            console.print(f"{cell.id}: {withheld(now).reason}")
            continue
        today[cell.id] = now = withheld(now)
        if (now.status, now.scores) != (cell.status, cell.scores):
            changed += 1
            scores = ", with other scores" if now.status == cell.status else ""
            console.print(f"{cell.id}: was {cell.status}, now {now.status}{scores}. {now.reason}")
    print_rates(run.model_copy(update={"cells": [today.get(cell.id, cell) for cell in run.cells]}), console)
    checked = len(today)
    others = len(run.all_cells) - checked - stale - unjudged
    again = f" {stale} must be run again." if stale else ""
    if unjudged:
        again += f" No judge was asked about a rubric of {unjudged} whose checks by code pass. Add --judge."
    console.print(f"Run {run.id}: {checked} checked again, {changed} changed, {others} not decided by a check.{again}")
