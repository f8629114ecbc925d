"""`list`, `build`, `doctor` and `clean`: the commands for the suite and the engine, not for one run."""

import gc
import sys
from pathlib import Path
from typing import Annotated

from typer import Exit, Option, confirm, echo

from harness.cli.options import EnvFile, Models, Out, SuiteFolder, environment_with, names
from harness.errors import SetupError, UsageError
from harness.paths import DEFAULT_OUT


def list_suite(suite: SuiteFolder = None) -> None:
    """List the tasks, the experiments, the models and the controls."""
    gc.disable()  # nearly all that it makes is classes, which live to the end
    from harness.suite.load import load_experiments, load_suite

    loaded = load_suite(suite)
    sections = {
        "Tasks": {task.id: task.summary for task in loaded.tasks.values()},
        "Experiments": {one.id: one.summary for one in load_experiments(loaded.folder).values()},
        "Models": {row.name: f"{row.provider}: {', '.join(row.ids)}" for row in loaded.models.values()},
        "Controls": {"reference": "Solves each task from the wire alone", "idle": "Claims success and does nothing"},
    }
    for title, rows in sections.items():
        echo(f"{title}\n" + "".join(f"  {name:<18} {detail}\n" for name, detail in rows.items()))
    echo("Any other model: PROVIDER:MODEL-ID. `conch-eval doctor` says which can run here.")
    gc.freeze()  # or the exit looks through them all the same


def build(
    models: Models = None,
    save: Annotated[Path | None, Option(dir_okay=False, metavar="FILE", help="Also write an archive.")] = None,
    run_id: Annotated[str | None, Option("--run", metavar="ID|latest", help="Take a stored run's images.")] = None,
    out: Out = DEFAULT_OUT,
    suite: SuiteFolder = None,
) -> None:
    """Build the cell's image, and those that --models need, and print each digest."""
    from harness.cli.progress import TerminalProgress
    from harness.images.stored import find_any_image, save_images
    from harness.run.images import images_for
    from harness.run.names import expanded, row_for
    from harness.sandbox.docker.engine import DockerEngine
    from harness.store.layout import Output
    from harness.suite.load import load_suite

    loaded = load_suite(suite)
    rows = [row_for(name, loaded) for name in expanded(names("--models", models), loaded)]
    stored = Output(out).load(run_id) if run_id else None
    if stored and not stored.images:
        raise UsageError(f"Run {stored.id} started no cell, so it has no image.")
    engine = DockerEngine()
    with TerminalProgress() as progress:
        if stored:
            images = [find_any_image(engine, image) for image in stored.images]
        else:
            images = list(images_for(rows, loaded, engine, progress.say, {}).values())
        if save:
            progress.say(f"Saving to {save}")
            save_images(engine, images, save)
    echo("\n".join(images))


def doctor(suite: SuiteFolder = None, env_file: EnvFile = None) -> None:
    """Say whether cells can run here, and which models are available."""
    import asyncio

    from harness.run.roster import Player, Roster
    from harness.run.runner import default_jobs
    from harness.sandbox.docker.engine import DockerEngine
    from harness.suite.load import load_suite
    from harness.text import printable

    loaded, warnings = load_suite(suite), list[str]()

    async def find_players() -> list[Player]:
        roster = Roster(loaded, environment_with(env_file), warnings.append)
        try:
            return await roster.players([row.name for row in loaded.models.values()])
        finally:
            await roster.aclose()

    players, status = asyncio.run(find_players()), 0
    try:
        engine = DockerEngine()
        info = engine.info
        size = f"{info['NCPU']} cores, {info['MemTotal'] / 2**30:.0f} GiB"
        echo(f"Docker {info['ServerVersion']}: {size}, so {default_jobs(engine)} cells at once")
        limits = {"MemoryLimit": "memory", "PidsLimit": "processes"}
        warnings += [f"The engine cannot limit a cell's {name}." for key, name in limits.items() if not info.get(key)]
    except SetupError as error:
        echo(error)
        status = error.exit_status
    for player in players:
        state = f"skipped: {player.skipped}" if player.skipped else f"ready: {player.model_id}"
        echo(printable(f"  {player.name:<14} {state}"))
    for warning in warnings:
        echo(printable(f"Warning: {warning}"))
    raise Exit(status)


def clean(
    images: Annotated[bool, Option("--images", help="Remove old images without asking.")] = False,
    out: Out = DEFAULT_OUT,
) -> None:
    """Remove what dead runs left, and offer to remove old images. A live run is never touched."""
    from harness.images.stored import old_images, remove_image
    from harness.sandbox.docker.engine import DockerEngine
    from harness.sandbox.docker.leftovers import remove_abandoned
    from harness.store.layout import Output

    engine, output = DockerEngine(), Output(out)
    echo(f"Leftover containers and volumes removed: {remove_abandoned(engine)}")
    if not (old := old_images(engine)):
        return
    needed = {image: run.id for run in map(output.load, output.run_ids()) for image in run.images}
    echo("Old images:")
    for tag, image in old.items():
        echo(f"  {tag}" + (f"  Warning: repro needs it for run {needed[image]}" if image in needed else ""))
    if not (images or (sys.stdin.isatty() and confirm("Remove them?"))):
        echo("Kept. `conch-eval clean --images` removes them; `build --run ID --save FILE` archives a run's first.")
        return
    for tag in old:
        problem = remove_image(engine, tag)
        echo(f"Kept {tag}: {problem}" if problem else f"Removed {tag}")
