"""Defines `show`, `repro` and `recheck`, the commands for the cells that a run stored."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from harness.cli import completion
from harness.cli.options import (
    AllowEnv,
    AllowHosts,
    EnvFile,
    ModelsFile,
    Namespace,
    Out,
    Registry,
    RunId,
    Runtime,
    Sandbox,
    SuiteFolder,
    environment_with,
    names,
)
from harness.paths import DEFAULT_OUT
from harness.plan.settings import Settings
from harness.sandbox.choice import choose_sandbox

CellId = Annotated[
    str, Argument(metavar="CELL", help="As in the report, such as claude.form.1", autocompletion=completion.cells)
]
Reveal = Annotated[bool, Option("--reveal", help="Print a private item's text too.")]


def show(
    name: CellId, run_id: RunId = None, out: Out = DEFAULT_OUT, suite: SuiteFolder = None, reveal: Reveal = False
) -> None:
    """Print a cell's transcript."""
    from harness.cli.progress import plain_console
    from harness.grants.runs import with_private_records
    from harness.report.transcript import print_transcript, read_transcript
    from harness.store.layout import Output
    from harness.store.private import revealed

    run, cell = Output(out).find_cell(name, run_id)
    output, console = with_private_records(out, run.id, suite), plain_console()
    folder = output.require_cell_folder(run.id, cell) if cell.attempts else None
    if cell.private and not reveal:
        print_transcript(cell, None, console)
    else:
        entries = read_transcript(folder) if folder else []
        print_transcript(revealed(cell, folder), entries, console)
    if folder:
        console.print(f"\nFiles: {folder}")


def repro(
    name: CellId,
    live: Annotated[bool, Option("--live", help="Ask the real model again.")] = False,
    image: Annotated[str | None, Option(metavar="current|DIGEST|FILE", help="Use another image.")] = None,
    load: Annotated[Path | None, Option(metavar="FILE", help="Load this image archive first.")] = None,
    run_id: RunId = None,
    out: Out = DEFAULT_OUT,
    suite: SuiteFolder = None,
    env_file: EnvFile = None,
    reveal: Reveal = False,
    sandbox: Sandbox = None,
    namespace: Namespace = None,
    registry: Registry = None,
    runtime: Runtime = None,
    allow_env: AllowEnv = None,
    allow_hosts: AllowHosts = None,
    models_file: ModelsFile = None,
    inject_key: Annotated[bool, Option("--inject-key", help="With --live, put the real key in the cell.")] = False,
) -> None:
    """Run a cell again from its image digest, replaying the model's replies. Exit 1 if the verdict differs."""
    from harness.cli.progress import plain_console
    from harness.run.repro import ReproRequest, reproduce
    from harness.store.private import withheld
    from harness.text import one_line

    settings = Settings(
        out=out,
        suite=suite,
        image=image,
        runtime=runtime,
        sandbox=choose_sandbox(sandbox, namespace, registry),
        allow_env=names("--allow-env", allow_env),
        allow_hosts=names("--allow-hosts", allow_hosts),
        models_file=models_file,
        inject_key=inject_key,
    )
    asked, console = ReproRequest.find(name, run_id, settings, live, load), plain_console()
    run, before = asked.run, asked.cell
    again = reproduce(asked, environment_with(env_file))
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


def recheck(run_id: RunId = None, out: Out = DEFAULT_OUT, suite: SuiteFolder = None) -> None:
    """Apply today's checks to a stored run, with no container. The run is left as it is."""
    from harness.cli.progress import plain_console
    from harness.grants.runs import stored_suite, with_private_records
    from harness.report.terminal import print_rates
    from harness.run import recheck as rechecking
    from harness.run.suites import whole_suite
    from harness.store.layout import Output
    from harness.store.private import withheld

    run = Output(out).load(run_id)
    output, console = with_private_records(out, run.id, suite), plain_console()
    today, changed, loaded = {}, 0, whole_suite(suite or stored_suite(output, run))
    stale = 0
    for cell, now in rechecking.recheck(output, run, loaded):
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
    others = len(run.all_cells) - checked - stale
    again = f" {stale} must be run again." if stale else ""
    console.print(f"Run {run.id}: {checked} checked again, {changed} changed, {others} not decided by a check.{again}")
